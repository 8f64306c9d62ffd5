"""Where the installed parts of the rig are, and what a test does when one is missing."""

import os
import shlex
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
RIG = PROJECT / ".rig"
BIN = RIG / "bin"
WHEELHOUSE = RIG / "wheelhouse"
LOCKS = PROJECT / "action" / "locks"
# A cache of ci_prof's, with QEMU, the cross compiler, CMake and the Arm wheels.
ARM_CACHE = RIG / "arm"
# Debian's adb, adbd, mksh and toybox, unpacked.
ANDROID = RIG / "android"
# Debian's OpenSSH, unpacked.
OPENSSH = RIG / "openssh"
# Debian's Chromium, unpacked.
BROWSER = RIG / "browser"
OLDEST_LITERT = "2.2.0"
# LiteRT's wheel for Arm needs glibc 2.34.
LITERT_GLIBC = 34
MODELS = RIG / "models"
INSTALL_HINT = "run `python -m tests.rig.install`"


def require(condition: object, reason: str) -> None:
    """Skip the test unless `condition` holds. In CI it fails instead, since a skip there would pass unnoticed."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name: str) -> Path:
    path = BIN / name
    require(path.exists(), f"{name} is not installed: {INSTALL_HINT}")
    return path


def cached_compiler() -> str:
    """CXX for the tests, many of which compile the same sources."""
    return f"{shlex.quote(str(BIN / 'ccache'))} {os.environ.get('CXX', 'c++')}"


def libraries_in(unpacked: Path) -> str:
    """LD_LIBRARY_PATH for the programs of unpacked Debian packages."""
    ends = ("/android", "", "/pulseaudio")
    return ":".join(f"{unpacked}{top}/lib/x86_64-linux-gnu{end}" for top in ("/usr", "") for end in ends)


def offline_pip() -> dict[str, str]:
    """The environment in which pip can install ci_prof's core with no network."""
    require(WHEELHOUSE.is_dir(), f"there is no wheelhouse: {INSTALL_HINT}")
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELHOUSE), "PIP_CONFIG_FILE": os.devnull}
