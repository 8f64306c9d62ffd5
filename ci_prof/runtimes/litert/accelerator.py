"""LiteRT's GPU accelerator: its library, and the runner's settings for it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import RELEASE_PATTERN
from ci_prof.records.cases import Precision
from ci_prof.runners import bundle, loading
from ci_prof.runtimes.litert import library
from ci_prof.runtimes.protocol import Delegate

GPU = Delegate("LiteRT GPU", uses_vulkan=True)
# native/litert.cpp describes these settings.
PLACING = MappingProxyType({"placing": "yes"})


def settings(precision: Precision) -> Mapping[str, str]:
    """Any other precision has a tolerance that is wide enough for fp16."""
    return {"gpu": "fp32" if precision == "fp32" else "fp16"}


def added_to(folder: Path) -> Path:
    """The bundle with the accelerator of its release's wheel, unless it has the user's."""
    own = bundle.open_bundle(folder)
    if any(map(_is_accelerator, own.digests)):
        return folder
    version, platform = own.facts.runtime_version, own.facts.platform
    if not re.fullmatch(RELEASE_PATTERN, version):
        raise InputError(
            "A LiteRT library of your own needs the GPU accelerator that was built with it. Name that library, or the "
            ".aar that holds it, under `litert.accelerator`."
        )
    found = {path.name: path for path in library.library_of(version, platform).parent.iterdir()}
    if not any(map(_is_accelerator, found)):
        raise InputError(f"The wheel of LiteRT {version} for {platform} has no GPU accelerator. Name another release.")
    return bundle.with_libraries(folder, {name: path for name, path in found.items() if _is_accelerator(name)})


def with_own(folder: Path, paths: Sequence[Path]) -> Path:
    """Each is an Android archive that holds an accelerator, or a library to put beside LiteRT's."""
    found: list[Path] = []
    for path in paths:
        files.checked_size(path, "GPU accelerator")
        found += loading.out_of_aar(path, library.ACCELERATOR) if loading.is_aar(path) else [path]
    if not any(_is_accelerator(path.name) for path in found):
        raise InputError(
            f"There is no GPU accelerator in {', '.join(path.name for path in paths)}. LiteRT looks for it by a name "
            "such as libLiteRtOpenClAccelerator.so. Name that library under `litert.accelerator`, or the .aar that "
            "holds it for 64-bit Arm."
        )
    return bundle.with_libraries(folder, {path.name: path for path in found})


def _is_accelerator(name: str) -> bool:
    return bool(re.fullmatch(library.ACCELERATOR, name))
