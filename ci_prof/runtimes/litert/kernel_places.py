"""Where KleidiAI's kernels lie in an Arm build of LiteRT.

The wheel's library is stripped. Its Python binding is built from the same code and keeps its symbols, so a kernel is
found by the instructions that it has there.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ci_prof.errors import InputError

Words = NDArray[np.uint32]
# A kernel that is written in assembly has both: the first is a few lines of C, which call the second.
_RUN, _ASSEMBLY = "kai_run_", "kai_kernel_"
_NOP = 0xD503201F


def listing(library: Path, with_symbols: Path) -> str:
    """As native/observer.cpp reads it. A kernel that is not found for certain is left out."""
    from elftools.common.exceptions import ELFError

    try:
        code, kernels = _code(library), _kernels(with_symbols)
    except ELFError as error:
        raise InputError(f"{library} is cut off, or is no library ({error}). Build or copy it again.") from None
    # Some kernels are the same under two names. Both libraries have those in one order.
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, own in kernels.items():
        alike[tuple(start + 4 * at for start, words in code.items() for at in _occurrences(own, words))].append(name)
    return "".join(
        f"{place + 4 * first} {name}\n"
        for places, names in alike.items()
        if len(places) == len(names)
        for place, name in zip(places, names, strict=True)
        if (first := _first_to_displace(kernels[name])) is not None
    )


def _code(library: Path) -> dict[int, Words]:
    """The executable segments, by their addresses."""
    from elftools.elf.constants import P_FLAGS
    from elftools.elf.elffile import ELFFile

    with library.open("rb") as stream:
        segments = (each for each in ELFFile(stream).iter_segments("PT_LOAD") if each["p_flags"] & P_FLAGS.PF_X)
        contents = {each["p_vaddr"]: each.data() for each in segments}
    return {start: np.frombuffer(content, "<u4", len(content) // 4) for start, content in contents.items()}


def _kernels(library: Path) -> dict[str, Words]:
    """The instructions of each, in the order of the library, under the name that ExecuTorch's observer gives it."""
    from elftools.elf.elffile import ELFFile

    with library.open("rb") as stream:
        symbols = (each for table in ELFFile(stream).iter_sections("SHT_SYMTAB") for each in table.iter_symbols())
        spans = {
            each.name: (each["st_value"], each["st_size"])
            for each in symbols
            if each.name.startswith((_RUN, _ASSEMBLY)) and each["st_size"] and "." not in each.name
        }
    for name in [name for name in spans if name.startswith(_RUN)]:
        spans[name] = spans.pop(name.replace(_RUN, _ASSEMBLY), spans[name])
    return {
        name: words[(address - start) // 4 :][: size // 4]
        for start, words in _code(library).items()
        for name, (address, size) in sorted(spans.items(), key=lambda each: each[1])
        if 0 <= address - start < words.nbytes
    }


def _occurrences(kernel: Words, code: Words) -> list[int]:
    starts = np.arange(len(code) - len(kernel) + 1)
    for at in _unmoved(kernel):
        starts = starts[code[starts + at] == kernel[at]]
    return [int(start) for start in starts]


def _unmoved(kernel: Words) -> Iterator[int]:
    """The places of the instructions that hold no address outside the kernel, and so are the same in any library."""
    with_a_page = set()
    for at, word in enumerate(kernel.tolist()):
        adds_or_accesses = word & 0x1F800000 == 0x11000000 or word & 0x3B000000 == 0x39000000
        if _takes_address(word):
            with_a_page.add(word & 31)
        # A linker may shorten a pair that makes an address, and then leaves a NOP.
        elif not (_is_far_branch(word) or word == _NOP or (adds_or_accesses and word >> 5 & 31 in with_a_page)):
            yield at


def _takes_address(word: int) -> bool:
    """ADR or ADRP."""
    return word & 0x1F000000 == 0x10000000


def _is_far_branch(word: int) -> bool:
    """B or BL."""
    return word & 0x7C000000 == 0x14000000


def _first_to_displace(kernel: Words) -> int | None:
    """The observer moves one instruction at the start. A kernel may begin by returning if it has no rows."""
    for at, word in enumerate(kernel[:2].tolist()):
        if word & 0x7C000000 == 0x34000000:  # CBZ or TBZ
            continue
        loads_literal = word & 0x3B000000 == 0x18000000
        return None if _takes_address(word) or _is_far_branch(word) or loads_literal or word == _NOP else at
    return None
