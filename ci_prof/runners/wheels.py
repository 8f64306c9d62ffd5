"""The runtimes' wheels on the package index, which hold their libraries for each platform."""

import sys
from pathlib import Path

from ci_prof import process, progress
from ci_prof.errors import BuildError

DOWNLOAD_TIMEOUT_S = 600
# These libraries do not link Python, so the wheel for any supported Python will do.
WHEEL_PYTHON = "3.11"
WHEEL_PLATFORMS = {
    "linux-x86_64": ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64"),
    "linux-aarch64": ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64"),
    "darwin-arm64": ("macosx_14_0_arm64",),
}


def installed_version(package: str) -> str | None:
    """That of this interpreter, found by name because importlib.metadata is slow to import."""
    found = (path for folder in sys.path for path in Path(folder).glob(f"{package.replace('-', '_')}-*.dist-info"))
    return next((path.stem.partition("-")[2] for path in found), None)


def download(package: str, version: str, target_platform: str, folder: Path) -> Path:
    progress.step(f"Downloading {package} {version} for {target_platform}")
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    wanted = ["--python-version", WHEEL_PYTHON, *(f"--platform={name}" for name in WHEEL_PLATFORMS[target_platform])]
    finished = process.run([*pip, *wanted, "--dest", folder, f"{package}=={version}"], timeout_s=DOWNLOAD_TIMEOUT_S)
    wheel = next(folder.glob(f"{package.replace('-', '_')}-*.whl"), None)
    if not finished.ok or wheel is None:
        raise BuildError(
            f"pip could not download {package} {version} for {target_platform}. Check that this version exists, "
            "and that pip is installed and reaches its index.",
            process.tail(finished.evidence, 4),
        )
    return wheel
