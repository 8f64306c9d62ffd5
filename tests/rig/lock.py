"""`make lock`: pins what the action installs to the versions of this environment, which the tests have run on.

It writes the files in action/locks, but for torch.txt, with the hash of each file that a supported machine would take.
"""

import functools
import re
import tomllib
from dataclasses import dataclass
from importlib import metadata

import requests
from packaging import tags, utils
from packaging.requirements import Requirement
from packaging.version import Version

from tests.rig.tools import LOCKS, PROJECT

INDEX = "https://pypi.org/simple"
HEADER = "# Written by `make lock`.\n"
# These have no wheel for some machines, and need nothing but the builders.
BUILT_FROM_SOURCES = {"adbutils", "antlr4-python3-runtime"}
BUILDERS = ["pbr", "setuptools"]


@dataclass(frozen=True)
class Machine:
    minor: int
    system: str
    processor: str

    @property
    def markers(self) -> dict[str, str]:
        return {
            "python_version": f"3.{self.minor}",
            "python_full_version": f"3.{self.minor}.7",
            "sys_platform": self.system,
            "platform_system": self.system.title(),
            "platform_machine": self.processor,
        }

    @functools.cached_property
    def wheel_tags(self) -> set[tags.Tag]:
        if self.system == "darwin":
            platforms = list(tags.mac_platforms((26, 0), self.processor))
        else:
            kinds = ["manylinux1", "manylinux2014", *(f"manylinux_2_{glibc}" for glibc in range(5, 44))]
            platforms = [f"{kind}_{self.processor}" for kind in kinds]
        version, abi = (3, self.minor), f"cp3{self.minor}"
        return {*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, abi, platforms)}


# action/install.sh names the same machines.
PLATFORMS = [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64")]
MACHINES = [Machine(minor, *platform) for minor in range(11, 15) for platform in PLATFORMS]


def roots() -> dict[str, list[str]]:
    """What each lock is for, in the order of their installation."""
    whole = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    return {
        "build": [*whole["build-system"]["requires"], *BUILDERS],
        "core": whole["project"]["dependencies"],
        "export": whole["project"]["optional-dependencies"]["export"],
    }


def needed(requirements: list[str], machine: Machine) -> set[str]:
    seen: set[tuple[str, str]] = set()
    waiting = [(text, "") for text in requirements]
    while waiting:
        text, asker_extra = waiting.pop()
        wanted = Requirement(text)
        if wanted.marker and not wanted.marker.evaluate(machine.markers | {"extra": asker_extra}):
            continue
        name = utils.canonicalize_name(wanted.name)
        if name not in installed() or not wanted.specifier.contains(installed()[name].version, prereleases=True):
            raise SystemExit(f"{machine} needs {wanted}. Add it to the `dev` extra, so that it is installed here too.")
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(own, extra) for own in installed()[name].requires or ()]
    return {name for name, _ in seen}


@functools.cache
def installed() -> dict[str, metadata.Distribution]:
    return {utils.canonicalize_name(each.name): each for each in metadata.distributions()}


def hashes(name: str, version: Version, users: list[Machine]) -> list[str]:
    """Of the wheels that those machines can take, and of the sources if one of them has no wheel."""
    listed = requests.get(f"{INDEX}/{name}/", headers={"Accept": "application/vnd.pypi.simple.v1+json"}, timeout=60)
    listed.raise_for_status()
    files = {each["filename"]: each["hashes"]["sha256"] for each in listed.json()["files"]}
    wheels = {file: utils.parse_wheel_filename(file)[3] for file in files if re.search(rf"-{version}-.*\.whl$", file)}
    taken = [[files[file] for file, own in wheels.items() if own & machine.wheel_tags] for machine in users]
    if not all(taken):
        if name not in BUILT_FROM_SOURCES:
            raise SystemExit(f"{name} {version} has no wheel for {users[taken.index([])]}. Install a version that has.")
        taken.append([digest for file, digest in files.items() if file.endswith(f"-{version}.tar.gz")])
    return sorted({digest for own in taken for digest in own})


def marker(users: list[Machine]) -> str:
    """Where a package is needed on some platforms and with some Pythons, it is installed for each pair of them."""
    clauses = []
    for variables in (("sys_platform", "platform_machine"), ("python_version",)):
        own, every = (
            {tuple(each.markers[name] for name in variables) for each in group} for group in (users, MACHINES)
        )
        choices = (
            " and ".join(f"{name} == '{value}'" for name, value in zip(variables, values, strict=True))
            for values in sorted(own)
        )
        clauses += [f"({' or '.join(choices)})"] if own != every else []
    return f" ; {' and '.join(clauses)}" if clauses else ""


def locked(names: dict[Machine, set[str]]) -> str:
    lines = []
    for name in sorted(set().union(*names.values())):
        users, version = [each for each in names if name in names[each]], Version(installed()[name].version)
        digests = " ".join(f"--hash=sha256:{digest}" for digest in hashes(name, version, users))
        lines.append(f"{name}=={version}{marker(users)} {digests}\n")
    return "".join([HEADER, *lines])


def main() -> None:
    earlier: dict[Machine, set[str]] = {machine: {"torch"} for machine in MACHINES}
    for name, requirements in roots().items():
        further = {machine: needed(requirements, machine) - earlier[machine] for machine in MACHINES}
        (LOCKS / f"{name}.txt").write_text(locked(further))
        earlier |= {machine: earlier[machine] | own for machine, own in further.items()}


if __name__ == "__main__":
    main()
