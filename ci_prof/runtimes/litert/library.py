"""LiteRT's library, from a wheel or from the user."""

import re
from pathlib import Path

from ci_prof import cache, files, temporary
from ci_prof.errors import BuildError, InputError
from ci_prof.records.artifacts import RELEASE_PATTERN
from ci_prof.runners import wheels
from ci_prof.runners.loading import LibraryRunner, extract_all
from ci_prof.runtimes.litert import kernel_places
from ci_prof.tools.compiler import CROSS_PLATFORM

PACKAGE = "ai-edge-litert"
DEFAULT_VERSION = "2.4.1"
# native/api.h knows the ABI from this release on, and checks that of each library as it starts.
FIRST_RELEASE = (2, 2)
RUNNER = LibraryRunner("litert", "LiteRT", "libLiteRt", Path(__file__).with_name("native"))
ACCELERATOR = r"libLiteRt\w+Accelerator\.(so|dylib)"
_WITH_SYMBOLS = "libpywrap_litert_common.so"
_KERNELS = "kernels.txt"


def version_for(installed: str | None) -> str:
    """The installed release, unless it is a build of the user's own, which has no wheel to fetch."""
    return installed if installed and re.fullmatch(r"\d+\.\d+\.\d+", installed) else DEFAULT_VERSION


def library_of(version: str, platform: str) -> Path:
    """The wheel's GPU accelerator lies beside it."""
    if not re.fullmatch(RELEASE_PATTERN, version) or tuple(map(int, version.split(".")[:2])) < FIRST_RELEASE:
        raise InputError(
            f"LiteRT {version} has an ABI that ci_prof does not know: it runs 2.2.0 and later. Name such a release "
            "under `litert`, or with --litert."
        )
    if platform not in wheels.WHEEL_PLATFORMS:
        raise BuildError(f"LiteRT has no wheel for {platform}. Name a `library` under `litert`.")
    name = RUNNER.file_name(platform)
    wanted = "|".join([re.escape(name), ACCELERATOR, *[re.escape(_WITH_SYMBOLS)] * (platform == CROSS_PLATFORM)])

    def fill(folder: Path) -> None:
        with temporary.folder("download") as downloads:
            wheel = wheels.download(PACKAGE, version, platform, downloads)
            extract_all(wheel, "ai_edge_litert/", wanted, folder)
        if not (folder / name).exists():
            raise BuildError(f"{wheel.name} holds no {name}. Choose another release of LiteRT.")

    return cache.ensure(cache.entry("sdks", files.digest_value([PACKAGE, version, platform, wanted])), fill) / name


def from_release(version: str, platform: str, *, own_libc: bool) -> Path:
    return _around(library_of(version, platform), version, platform, own_libc)


def from_library(path: Path, *, own_libc: bool) -> Path:
    return _around(*RUNNER.own(path), own_libc)


def _around(library: Path, version: str, platform: str, own_libc: bool) -> Path:
    beside = [kernels_of(library)] if platform == CROSS_PLATFORM else []
    return RUNNER.bundle(library, version, platform, own_libc=own_libc, beside=beside)


def kernels_of(library: Path) -> Path:
    """The cached list for the observer. The names come from the Python binding beside the library, or from itself."""
    with_symbols = next(library.parent.glob(_WITH_SYMBOLS), library)
    key = [files.digest_file(each) for each in (library, with_symbols, Path(kernel_places.__file__))]

    def fill(folder: Path) -> None:
        files.write_text(folder / _KERNELS, kernel_places.listing(library, with_symbols))

    return cache.ensure(cache.entry("sdks", files.digest_value(key)), fill) / _KERNELS
