"""A C library for an Arm Linux bundle whose runtime needs a newer one than the compiler has.

A wheel's tag does not tell: LiteRT's says glibc 2.27, and its library needs 2.34.
"""

import re
from pathlib import Path

from ci_prof.errors import BuildError, InputError
from ci_prof.tools import conda

# Those that conda-forge has, by their second numbers.
RELEASES = (34, 39)


def newer_for(library: Path, libc: Path) -> Path | None:
    """The folder of the oldest one that will do. None if `libc` does."""
    needed = _highest_version(library)
    if needed <= _highest_version(libc):
        return None
    if (release := next((each for each in RELEASES if each >= needed), None)) is None:
        raise BuildError(
            f"{library.name} needs glibc 2.{needed}, and ci_prof has none newer than 2.{RELEASES[-1]}. Build it on an "
            "older system, or name a compiler that has that glibc in CI_PROF_CROSS_CXX."
        )
    return obtain(release)


def obtain(release: int) -> Path:
    remedy = "name a compiler that has it in CI_PROF_CROSS_CXX."
    prefix = conda.fetch(f"glibc 2.{release}", [f"sysroot_linux-aarch64 2.{release}.*"], remedy)
    return prefix / "aarch64-conda-linux-gnu/sysroot/lib64"


def _highest_version(library: Path) -> int:
    """Of the versions of glibc's symbols that it defines or needs."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with library.open("rb") as stream:
            names = ELFFile(stream).get_section_by_name(".dynstr")
            return max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", names.data() if names else b"")), default=0)
    except ELFError as error:
        raise InputError(f"{library} is cut off, or is no library ({error}). Build or copy it again.") from None
