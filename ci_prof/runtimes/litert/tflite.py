"""Reads a .tflite file: its graphs and signatures, without its weights."""

import contextlib
import mmap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flatbuffers import number_types

from ci_prof import files
from ci_prof.errors import InputError, suggest
from ci_prof.models.flatbuffer import DAMAGE, Table
from ci_prof.runtimes.litert.operator_names import BY_CODE

FILE = "model.tflite"
IDENTIFIER = b"TFL3"
MAX_TENSORS = 1_000_000
# What a model without signatures is called by, and the signature that converters write by default.
UNSIGNED, _USUAL = "forward", "serving_default"
_DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 5: "string", 6: "bool", 7: "int16", 8: "complex64",
    9: "int8", 10: "float64", 11: "complex128", 12: "uint64", 15: "uint32", 16: "uint16", 18: "bfloat16",
}  # fmt: skip
# The slots of the schema's tables: Model, SubGraph, Tensor, QuantizationParameters, Operator, OperatorCode, Buffer,
# SignatureDef and TensorMap.
_CODES, SUBGRAPHS, _BUFFERS, SIGNATURES, _EXTERNAL_BUFFERS = 1, 2, 4, 7, 9
_TENSORS, _INPUTS, OUTPUTS, _OPERATORS = 0, 1, 2, 3
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTISATION, _IS_VARIABLE, _SHAPE_SIGNATURE = 0, 1, 2, 3, 4, 5, 7
_SCALE, _ZERO_POINT = 2, 3
_CODE_INDEX, _READS, _WRITES = 0, 1, 2
_SHORT_CODE, _CUSTOM_NAME, _CODE = 0, 1, 3
_DATA, _OFFSET, _SIZE = 0, 1, 2
_TAKES, GIVES, _KEY, _SUBGRAPH = 0, 1, 2, 4
PORT_NAME, PORT_TENSOR = 0, 1


class Quantisation(NamedTuple):
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Tensor:
    """The sizes of its `free` axes are only those that it was converted with. A constant has `stored_bytes`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    free: frozenset[int]
    # Of 8 or 16 bits, with one scale for the whole tensor. native/port.h has the same rule.
    quantisation: Quantisation | None
    stored_bytes: int
    is_variable: bool


class Operator(NamedTuple):
    """An optional input that is absent is None."""

    name: str
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Subgraph:
    tensors: Sequence[Tensor]
    operators: Sequence[Operator]


@dataclass(frozen=True)
class Signature:
    """`inputs` and `outputs` have the number of each tensor, by its name in the signature."""

    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class TfliteModel:
    shown_as: str
    subgraphs: Sequence[Subgraph]
    signatures: dict[str, Signature]

    def signature(self, method: str) -> Signature:
        """Unless one is asked for, the only one, or else the usual one."""
        unasked = [_USUAL, *(self.signatures if len(self.signatures) == 1 else ())] if method == UNSIGNED else []
        if key := next((key for key in (method, *unasked) if key in self.signatures), None):
            return self.signatures[key]
        if method == UNSIGNED:
            raise InputError(
                f"{self.shown_as} has the signatures {', '.join(self.signatures)}. Choose one with `method`, or "
                "with --method."
            )
        raise InputError(f"{self.shown_as} has no signature '{method}'. {suggest(method, self.signatures)}")


@contextlib.contextmanager
def opened(path: Path, shown_as: str) -> Iterator[Table]:
    files.checked_size(path, "model")
    with path.open("rb") as stream:
        if (header := stream.read(8))[4:] != IDENTIFIER:
            remedy = "Convert or copy it again."
            if b"PK" in (header[:2], header[2:4]):
                remedy = "It is a zip archive, as a MediaPipe .task is; unpack it, and name a model in it."
            raise InputError(f"{shown_as} is not a .tflite model. {remedy}")
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                yield Table.root(data, 0)
            except DAMAGE:
                raise InputError(f"The model {shown_as} is cut off or damaged. Convert or copy it again.") from None


def load(path: Path, shown_as: str | None = None) -> TfliteModel:
    shown_as = shown_as or path.name
    with opened(path, shown_as) as root:
        tables = root.tables(SUBGRAPHS)
        if root.tables(_EXTERNAL_BUFFERS):
            raise InputError(f"{shown_as} keeps its weights in other files. Convert it with the weights inside.")
        if sum(each.length(slot) for each in tables for slot in (_TENSORS, _OPERATORS)) > MAX_TENSORS:
            raise InputError(f"{shown_as} has more than {MAX_TENSORS:,} tensors and operators. Measure a part of it.")
        sizes, names = list(map(_stored_bytes, root.tables(_BUFFERS))), list(map(_operator_name, root.tables(_CODES)))
        subgraphs = [_subgraph(each, sizes, names) for each in tables]
        signatures = [_signature(each, subgraphs) for each in root.tables(SIGNATURES)]
        signatures = signatures or [_unsigned(tables[0], subgraphs[0])]
        return TfliteModel(shown_as, subgraphs, {each.key: each for each in signatures})


def _stored_bytes(buffer: Table) -> int:
    """The weights of a large model lie after the FlatBuffer."""
    offset, size = (buffer.number(slot, number_types.Uint64Flags) for slot in (_OFFSET, _SIZE))
    span = slice(offset, offset + size) if offset > 1 else buffer.span(_DATA)
    if span.stop > len(buffer.data):
        raise ValueError("it is cut off")
    return int(span.stop - span.start)


def _operator_name(table: Table) -> str:
    code = max(table.number(_SHORT_CODE, number_types.Int8Flags), table.number(_CODE))
    name = BY_CODE.get(code, f"OPERATOR_{code}")
    return table.text(_CUSTOM_NAME) if name == "CUSTOM" else name


def _subgraph(table: Table, sizes: Sequence[int], names: Sequence[str]) -> Subgraph:
    tensors = [_tensor(each, sizes) for each in table.tables(_TENSORS)]
    numbers = range(len(tensors))
    operators = [
        Operator(
            names[each.number(_CODE_INDEX, number_types.Uint32Flags)],
            tuple(None if number < 0 else numbers[number] for number in each.numbers(_READS, "i")),
            tuple(numbers[number] for number in each.numbers(_WRITES, "i") if number >= 0),
        )
        for each in table.tables(_OPERATORS)
    ]
    return Subgraph(tensors, operators)


def _tensor(table: Table, sizes: Sequence[int]) -> Tensor:
    dtype, shape = _DTYPES.get(table.number(_TYPE, number_types.Int8Flags), ""), table.numbers(_SHAPE, "i")
    free = {axis for own in (shape, table.numbers(_SHAPE_SIGNATURE, "i")) for axis, size in enumerate(own) if size < 0}
    quantisation = None
    if dtype in ("int8", "uint8", "int16") and table.has(_QUANTISATION):
        about = table.table(_QUANTISATION)
        scales, zero_points = about.numbers(_SCALE, "f"), about.numbers(_ZERO_POINT, "q")
        if len(scales) == len(zero_points) == 1 and scales[0] > 0:
            quantisation = Quantisation(scales[0], zero_points[0])
    buffer = table.number(_BUFFER, number_types.Uint32Flags)
    return Tensor(
        name=table.text(_NAME),
        dtype=dtype,
        shape=tuple(1 if size < 0 else size for size in shape),
        free=frozenset(axis for axis in free if axis < len(shape)),
        quantisation=quantisation,
        stored_bytes=sizes[buffer] if buffer else 0,
        is_variable=bool(table.number(_IS_VARIABLE, number_types.BoolFlags)),
    )


def _signature(table: Table, subgraphs: Sequence[Subgraph]) -> Signature:
    index = table.number(_SUBGRAPH, number_types.Uint32Flags)
    numbers = range(len(subgraphs[index].tensors))
    inputs, outputs = (
        _by_name([(each.text(PORT_NAME), numbers[each.number(PORT_TENSOR)]) for each in table.tables(slot)])
        for slot in (_TAKES, GIVES)
    )
    return Signature(table.text(_KEY) or UNSIGNED, index, inputs, outputs)


def _unsigned(table: Table, subgraph: Subgraph) -> Signature:
    inputs, outputs = (
        _by_name([(subgraph.tensors[number].name, number) for number in table.numbers(slot, "I")])
        for slot in (_INPUTS, OUTPUTS)
    )
    return Signature(UNSIGNED, 0, inputs, outputs)


def _by_name(ports: Sequence[tuple[str, int]]) -> dict[str, int]:
    """A name that is empty or shared gets the place after it, as native/litert.cpp does."""
    counts = Counter(name for name, _ in ports)
    return {name if name and counts[name] == 1 else f"{name}#{at}": number for at, (name, number) in enumerate(ports)}
