"""ONNX Runtime's library, from a wheel or from the user."""

import mmap
import re
from pathlib import Path
from typing import Literal

from ci_prof import cache, files, temporary
from ci_prof.errors import BuildError
from ci_prof.runners import wheels
from ci_prof.runners.loading import LibraryRunner, extract

DEFAULT_VERSION = "1.32.0"
RUNNER = LibraryRunner("onnxruntime", "ONNX Runtime", "libonnxruntime", Path(__file__).with_name("native"))
DISABLE_KLEIDIAI = "mlas.disable_kleidiai"
_IN_A_WHEEL = r"onnxruntime/capi/libonnxruntime\.(so[\d.]*|[\d.]*dylib)"


def version_for(installed: str | None) -> str:
    """The installed release, unless it is a build of the user's own, which has no wheel to fetch."""
    return installed if installed and re.fullmatch(r"\d+\.\d+\.\d+", installed) else DEFAULT_VERSION


def library_of(version: str, platform: str) -> Path:
    if platform not in wheels.WHEEL_PLATFORMS:
        raise BuildError(
            f"ONNX Runtime has no wheel for {platform}. Name a `library` or a `checkout` under `onnxruntime`."
        )
    return from_wheel("onnxruntime", version, platform, _IN_A_WHEEL, RUNNER.file_name(platform))


def from_wheel(package: str, version: str, platform: str, member: str, name: str) -> Path:
    """The cached copy of one library, under that name."""

    def fill(folder: Path) -> None:
        with temporary.folder("download") as downloads:
            wheel = wheels.download(package, version, platform, downloads)
            if not extract(wheel, member, folder / name):
                raise BuildError(f"{wheel.name} holds no library for C programs. Choose a newer ONNX Runtime.")

    return cache.ensure(cache.entry("sdks", files.digest_value([package, version, platform])), fill) / name


def from_release(version: str, platform: str, *, own_libc: bool) -> Path:
    library = library_of(version, platform)
    return RUNNER.bundle(library, version, platform, own_libc=own_libc, kleidiai=kleidiai_in(library))


def from_library(path: Path, *, own_libc: bool) -> Path:
    own = RUNNER.own(path)
    return RUNNER.bundle(*own, own_libc=own_libc, kleidiai=kleidiai_in(own.library))


def kleidiai_in(library: Path) -> Literal["switchable", "fixed"]:
    """A release before 1.25 takes the session key like any other that it does not know, and ignores it."""
    with library.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return "switchable" if content.find(DISABLE_KLEIDIAI.encode()) >= 0 else "fixed"
