"""What the name of a KleidiAI micro-kernel says about it.

A matrix multiplication is named kai_run_matmul_clamp_DESTINATION_LEFT_RIGHT_TILE_ISA_INSTRUCTION. An operand is a data
type, and where it is packed, a `p` and the size of its blocks.
"""

import functools
import re
from dataclasses import dataclass
from typing import Literal

from ci_prof.records.cases import KernelVariant

# Where no kernel has a name, the instructions that an operator executed under emulation stand for one.
SME_INSTRUCTIONS, SME2_INSTRUCTIONS = "sme_instructions", "sme2_instructions"
_ISAS = ("sme2", "sme", "sve2", "sve", "neon")
_OPERAND = re.compile(r"(b?f\d+|x\d+|q[as]?[iu]?\d+(?:[cd]x|[cd]\d+)?)(?:p[a-z]*(\d+(?:v[ls])?)?)?")
_TILE = re.compile(r"\d+(v[ls])?(x\d+(v[ls])?)+")
# By the types of the left and right operands: activations and weights.
_VARIANTS: dict[tuple[str, ...], KernelVariant] = {
    ("f32", "f32"): "pf32_gemm",
    ("f16", "f16"): "pf16_gemm",
    ("qai8", "qsi8cx"): "pqs8_qc8w_gemm",
    ("qai8dx", "qsi8cx"): "qp8_f32_qc8w_gemm",
    ("qai8dx", "qsi4cx"): "qp8_f32_qc4w_gemm",
    ("qai8dx", "qsi4c32"): "qp8_f32_qb4w_gemm",
}


@dataclass(frozen=True)
class Kernel:
    """`isa` is "generic" for plain C. A tile is rows by columns; `vl` is the number of 32-bit lanes in a vector."""

    name: str
    isa: str
    role: Literal["compute", "pack"]
    data_types: tuple[str, ...]
    tile: str | None
    variant: KernelVariant | None


@functools.cache
def describe(name: str) -> Kernel:
    # XNNPACK's own names for these kernels end in neonsme2 or neonsme.
    words = name.replace("neonsme", "sme").split("_")
    isa = next((word for word in _ISAS if word in words), "generic")
    operands = [match for match in map(_OPERAND.match, words) if match]
    types = tuple(match[1] for match in operands)
    if "pack" in words:
        return Kernel(name, isa, "pack", types, None, None)
    tile = next(filter(_TILE.fullmatch, words), None)
    blocks = [match[2] for match in operands[1:3] if match[2]]
    return Kernel(name, isa, "compute", types, tile or "x".join(blocks) or None, _VARIANTS.get(types[1:3]))


def at_level(kernels: dict[str, int], isa: str) -> list[str]:
    return [name for name in kernels if describe(name).isa == isa]
