"""`python -m tests.rig.install`: fetch what the tests need into .rig/. It needs no root."""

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
from importlib import metadata
from pathlib import Path

from ci_prof import files
from ci_prof.runners import onnxruntime, sdk
from ci_prof.tools import compiler, qemu
from ci_prof.tools.host import host_platform
from tests.rig.tools import ANDROID, ARM_CACHE, BIN, BROWSER, MODELS, PROJECT, RIG, WHEELHOUSE

PROGRAMS = {
    "act": ">=0.2.87,<0.3",
    "actionlint": ">=1.7.12,<2",
    "cmake": ">=3.24",
    "ninja": "*",
    "ccache": "*",
    "git-lfs": "*",
}
CONDA_PREFIX = RIG / "conda"
MAKE_MODELS = Path(__file__).with_name("make_models.py")
PIP_TIMEOUT_S = 900


def install_programs(specs: list[str]) -> None:
    import rattler

    async def fetch() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, CONDA_PREFIX, show_progress=False)

    shutil.rmtree(CONDA_PREFIX, ignore_errors=True)
    asyncio.run(fetch())
    BIN.mkdir(exist_ok=True)
    for name in PROGRAMS:
        (BIN / name).unlink(missing_ok=True)
        (BIN / name).symlink_to(Path("..", CONDA_PREFIX.name, "bin", name))


def fill_wheelhouse(requirements: list[str]) -> None:
    shutil.rmtree(WHEELHOUSE, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--wheel-dir", WHEELHOUSE, *requirements], check=True, timeout=PIP_TIMEOUT_S)


def export_models(_: list[str]) -> None:
    shutil.rmtree(MODELS, ignore_errors=True)
    MODELS.mkdir()
    made = subprocess.run([sys.executable, MAKE_MODELS, MODELS], capture_output=True, text=True, check=False)
    if made.returncode:
        sys.exit(f"Could not export the tests' models:\n{made.stderr}")


def fetch_for_arm(_: list[str]) -> None:
    """As ci_prof does for a user, so this also tests that it can."""
    os.environ["CI_PROF_CACHE"] = str(ARM_CACHE)
    qemu.obtain()
    compiler.obtain(compiler.CROSS_PLATFORM)
    sdk.obtain(sdk.DEFAULT_VERSION, compiler.CROSS_PLATFORM)
    for name in {compiler.CROSS_PLATFORM, host_platform()}:
        onnxruntime.library_of(onnxruntime.DEFAULT_VERSION, name)


def unpack_debs(packages: list[str], folder: Path, suite: str) -> None:
    """With what this machine lacks of their needs. Installing adbd would start a root shell that anyone could reach."""
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirror = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()[0]
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as name:
        apt = Path(name)
        for part in ("lists", "archives"):
            (apt / part / "partial").mkdir(parents=True)
        keys = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        (apt / "sources.list").write_text(
            "".join(f"deb {keys} {mirror} bookworm{ending} main\n" for ending in ("", "-backports"))
        )
        own = {"Etc::SourceList": apt / "sources.list", "Etc::SourceParts": "-", "State::Lists": apt / "lists"}
        own |= {"Cache": apt, "Cache::Archives": apt / "archives"}
        apt_get = ["apt-get", "-qq", "-oDebug::NoLocking=1", *(f"-oDir::{key}={value}" for key, value in own.items())]
        download = ["install", "--download-only", "--reinstall", "--no-install-recommends", "-t", suite]
        for arguments in (["update"], [*download, *packages]):
            subprocess.run([*apt_get, *arguments], check=True, timeout=PIP_TIMEOUT_S)
        for package in apt.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def ensure(name: str, wanted: list[str], results: list[Path], install: Callable[[list[str]], None]) -> None:
    """Install, unless the same things were installed for the same platform and are still there."""
    stamp = RIG / f"{name}.stamp"
    key = "\n".join([sysconfig.get_platform(), sys.implementation.cache_tag, *wanted])
    if stamp.exists() and stamp.read_text() == key and all(path.exists() for path in results):
        return
    print(f"Installing the test rig's {name} into {RIG}", file=sys.stderr)
    RIG.mkdir(exist_ok=True)
    stamp.unlink(missing_ok=True)
    try:
        install(wanted)
    except Exception as error:  # noqa: BLE001 (py-rattler's errors have no common base)
        sys.exit(f"Could not install the {name}: {error}\nCheck the network connection, and run this again.")
    stamp.write_text(key)


def main() -> None:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    specs = [f"{name} {versions}" for name, versions in PROGRAMS.items()]
    requirements = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    ensure("programs", specs, [BIN / name for name in PROGRAMS], install_programs)
    ensure("wheelhouse", requirements, [WHEELHOUSE], fill_wheelhouse)
    recipe = [files.digest_file(MAKE_MODELS), *map(metadata.version, ("torch", "executorch"))]
    ensure("models", recipe, [MODELS], export_models)
    if sys.platform == "linux":
        for_arm = [
            *qemu.PACKAGES,
            *compiler.CROSS_PACKAGES,
            sdk.DEFAULT_VERSION,
            onnxruntime.DEFAULT_VERSION,
            str(ARM_CACHE),
        ]
        ensure("emulator", for_arm, [ARM_CACHE], fetch_for_arm)
        if platform.machine() == "x86_64" and platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm":
            ensure(
                "phone",
                ["adb", "adbd", "mksh", "toybox"],
                [ANDROID],
                lambda names: unpack_debs(names, ANDROID, "bookworm-backports"),
            )
            ensure(
                "browser",
                ["chromium", "fonts-dejavu-core"],
                [BROWSER],
                lambda names: unpack_debs(names, BROWSER, "bookworm"),
            )


if __name__ == "__main__":
    main()
