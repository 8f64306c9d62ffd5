"""`python -m tests.rig.install`: fetch what the tests need into .rig/, and check each part. It needs no root."""

import asyncio
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ci_prof import files, seals
from ci_prof.runtimes.executorch import sdk
from ci_prof.runtimes.litert import library as litert_library
from ci_prof.runtimes.onnxruntime import library, providers
from ci_prof.tools import cmake, compiler, glibc, qemu
from ci_prof.tools.host import host_platform
from tests.rig import debs, zig
from tests.rig.tools import (
    ANDROID,
    ARM_CACHE,
    BIN,
    BROWSER,
    LITERT_GLIBC,
    LOCKS,
    MODELS,
    OLDEST_LITERT,
    OPENSSH,
    PROJECT,
    RIG,
    WHEELHOUSE,
    libraries_in,
)

PROGRAMS = {"act": ">=0.2.87,<0.3", "actionlint": ">=1.7.12,<2", "ccache": "*", "git-lfs": "*"}
# The Clang of NDK r27, by the package of each program.
NDK_PROGRAMS = {"clang-18": "clang-18", "ld.lld": "lld 18.*"}
MAKE_MODELS = Path(__file__).with_name("make_models.py")
CORE_LOCKS = [LOCKS / "build.txt", LOCKS / "core.txt"]
TIMEOUT_S = 900


@dataclass(frozen=True)
class Part:
    """`install` and `check` are given `wanted`. `check` raises unless the part works."""

    name: str
    wanted: list[str]
    folder: Path
    install: Callable[[list[str]], object]
    check: Callable[[list[str]], object]


def succeed(*argv: str | Path, **variables: str) -> None:
    done = subprocess.run(argv, env=os.environ | variables, capture_output=True, text=True, timeout=TIMEOUT_S)
    if done.returncode:
        raise RuntimeError(f"{argv[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")


def conda_part(name: str, specs: dict[str, str]) -> Part:
    """`specs` has the package of each program."""
    prefix = RIG / name

    def install(wanted: list[str]) -> None:
        import rattler

        async def fetch() -> None:
            records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, prefix, show_progress=False)

        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(fetch())
        BIN.mkdir(exist_ok=True)
        for program in specs:
            (BIN / program).unlink(missing_ok=True)
            (BIN / program).symlink_to(Path("..", name, "bin", program))

    def check(_: list[str]) -> None:
        for program in specs:
            succeed(BIN / program, "--version")

    return Part(name, list(specs.values()), prefix, install, check)


def fill_wheelhouse(_: list[str]) -> None:
    shutil.rmtree(WHEELHOUSE, ignore_errors=True)
    locks = (f"--requirement={lock}" for lock in CORE_LOCKS)
    succeed(sys.executable, "-m", "pip", "download", "--no-deps", "--require-hashes", "--dest", WHEELHOUSE, *locks)


def check_wheelhouse(_: list[str]) -> None:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    requirements = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    offline = ["--dry-run", "--ignore-installed", "--no-index", "--find-links", WHEELHOUSE]
    succeed(sys.executable, "-m", "pip", "--isolated", "install", *offline, *requirements, PIP_CONFIG_FILE=os.devnull)


def export_models(_: list[str]) -> None:
    shutil.rmtree(MODELS, ignore_errors=True)
    MODELS.mkdir()
    succeed(sys.executable, MAKE_MODELS, MODELS)


def check_models(_: list[str]) -> None:
    from ci_prof.runtimes.executorch import pte

    programs = list(MODELS.glob("*.pte"))
    if not (programs and all(pte.method_names(path, path.name) for path in programs)):
        raise RuntimeError(f"{MODELS} holds no whole models")


def fetch_for_arm(_: list[str]) -> None:
    """As ci_prof does for a user, so this also tests that it can."""
    qemu.obtain()
    compiler.obtain(compiler.CROSS_PLATFORM)
    cmake.obtain(cmake.Versions())
    for name in (compiler.CROSS_PLATFORM, zig.PLATFORM):
        sdk.obtain(sdk.DEFAULT_VERSION, name)
    for name in {compiler.CROSS_PLATFORM, zig.PLATFORM, host_platform()}:
        library.library_of(library.DEFAULT_VERSION, name)
    litert_library.kernels_of(litert_library.library_of(litert_library.DEFAULT_VERSION, compiler.CROSS_PLATFORM))
    litert_library.library_of(litert_library.DEFAULT_VERSION, host_platform())
    litert_library.library_of(OLDEST_LITERT, host_platform())
    glibc.obtain(LITERT_GLIBC)


def fetch_provider(_: list[str]) -> None:
    providers.webgpu_library(host_platform())


def check_for_arm(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        source, program = Path(name, "main.cpp"), Path(name, "main")
        source.write_text("int main() {}")
        compiler.find_cross().compile([source, "-static", f"-o{program}"])
        succeed(qemu.find().path, program)
    tools = cmake.obtain(cmake.Versions())
    succeed(tools.cmake, "--version")
    succeed(tools.ninja, "--version")


def debian_part(name: str, packages: list[str], suite: str, folder: Path, programs: list[str]) -> Part:
    def check(_: list[str]) -> None:
        # The loader lists what a program needs and runs none of it, so adbd is never started here.
        for program in programs:
            succeed("/lib64/ld-linux-x86-64.so.2", "--list", folder / program, LD_LIBRARY_PATH=libraries_in(folder))

    return Part(name, packages, folder, lambda wanted: debs.unpack(wanted, folder, suite), check)


def ensure(part: Part, rig: Path = RIG) -> None:
    """Install, unless the same things were installed for the same platform and are still there."""
    stamp = rig / f"{part.name}.stamp"
    key = "\n".join([sysconfig.get_platform(), sys.implementation.cache_tag, "checked", *part.wanted])
    if stamp.exists() and stamp.read_text() == key and part.folder.exists():
        return
    print(f"Installing the test rig's {part.name} into {rig}", file=sys.stderr)
    rig.mkdir(exist_ok=True)
    stamp.unlink(missing_ok=True)
    try:
        part.install(part.wanted)
    except Exception as error:  # noqa: BLE001 (py-rattler's errors have no common base)
        sys.exit(f"Could not install the {part.name}: {error}\nCheck the network connection, and run this again.")
    try:
        part.check(part.wanted)
    except Exception as error:  # noqa: BLE001
        sys.exit(f"The {part.name} in {part.folder} does not work after its installation: {error}")
    stamp.write_text(key)


def parts() -> list[Part]:
    recipe = [files.digest_file(MAKE_MODELS), *map(metadata.version, ("torch", "executorch"))]
    found = [
        conda_part("programs", {name: f"{name} {versions}" for name, versions in PROGRAMS.items()}),
        Part("wheelhouse", list(map(files.digest_file, CORE_LOCKS)), WHEELHOUSE, fill_wheelhouse, check_wheelhouse),
        Part("models", recipe, MODELS, export_models, check_models),
    ]
    if sys.platform != "linux":
        return found
    for_arm = [*qemu.PACKAGES, *compiler.CROSS_PACKAGES, *cmake.Versions().requirements, str(ARM_CACHE)]
    for_arm += [
        sdk.DEFAULT_VERSION,
        library.DEFAULT_VERSION,
        litert_library.DEFAULT_VERSION,
        OLDEST_LITERT,
        str(LITERT_GLIBC),
        seals.SEAL_FILE,
    ]
    found += [
        Part("emulator", for_arm, ARM_CACHE, fetch_for_arm, check_for_arm),
        Part("provider", [providers.WEBGPU_VERSION, *for_arm], ARM_CACHE, fetch_provider, fetch_provider),
        conda_part("ndk", NDK_PROGRAMS),
        Part("zig", [metadata.version("ziglang"), str(zig.CACHE)], zig.CACHE, zig.link_a_sample, zig.link_a_sample),
    ]
    if platform.machine() == "x86_64" and platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
        on_a_phone = [f"usr/lib/android-sdk/platform-tools/{name}" for name in ("adb", "adbd")]
        on_a_phone += ["bin/mksh", "bin/toybox"]
        found += [
            debian_part("phone", ["adb", "adbd", "mksh", "toybox"], "bookworm-backports", ANDROID, on_a_phone),
            debian_part(
                "sshd", ["openssh-server", "openssh-client"], "bookworm", OPENSSH, ["usr/sbin/sshd", "usr/bin/ssh"]
            ),
            debian_part(
                "browser", ["chromium", "fonts-dejavu-core"], "bookworm", BROWSER, ["usr/lib/chromium/chromium"]
            ),
        ]
    return found


if __name__ == "__main__":
    os.environ["CI_PROF_CACHE"] = str(ARM_CACHE)
    for each in parts():
        ensure(each)
