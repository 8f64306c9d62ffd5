"""What a .pte says about itself: its inputs, outputs, operators and memory plan. Needs no torch."""

import contextlib
import mmap
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flatbuffers import number_types

from ci_prof import files
from ci_prof.errors import InputError, suggest
from ci_prof.models.flatbuffer import DAMAGE, Table
from ci_prof.models.tensors import DTYPE_OF_SCALAR_TYPE, TensorSpec
from ci_prof.records.artifacts import Scalar

IDENTIFIER = b"ET12"

# The slots of the tables of ExecuTorch's program.fbs, and of the graph that XNNPACK's backend stores.
_PLANS, _INLINE_BLOBS, _SEGMENTS = 1, 3, 4
_PLAN_NAME, VALUES, _INPUTS, _OUTPUTS, _CHAINS, _OPERATORS, DELEGATES, _BUFFER_SIZES = 0, 2, 3, 4, 5, 6, 7, 8
_INSTRUCTIONS = 2
_CALLED, _ARGUMENTS = 0, 1
_OPERATOR_NAME, _OVERLOAD = 0, 1
_BACKEND, _BLOB = 0, 1
_BLOB_PLACE, _BLOB_INDEX = 0, 1
_SEGMENT_OFFSET = _BLOB_DATA = 0
SCALAR_TYPE, SIZES, DIM_ORDER, DYNAMISM = 0, 2, 3, 8
_SCALAR_VALUE = 0
GRAPH_NODES = 1
_NODE_KIND, _DEBUG_HANDLE = 0, 2

# Members of the schema's unions.
_NULL, _INT, _BOOL, _DOUBLE, TENSOR, _STRING = 1, 2, 3, 4, 5, 6
_KERNEL_CALL, _DELEGATE_CALL, _JUMP = 1, 2, 4
_IN_A_SEGMENT, _SEGMENTS_AT = 1, 24
XNNPACK = "XnnpackBackend"
# The members of XNNPACK's XNodeUnion that run as one operator, by the name that it has in a trace.
_XNNPACK_KINDS = {
    1: "Add", 2: "Fully Connected", 3: "Softmax", 4: "Sigmoid", 5: "Transpose", 7: "Convolution", 8: "Divide",
    9: "Resize Bilinear", 10: "Constant Pad", 11: "Average Pooling", 12: "Minimum", 13: "Convolution",
    14: "Max Pooling", 15: "Multiply", 16: "Subtract", 24: "HardSwish", 25: "LeakyReLU", 26: "Maximum", 31: "PReLU",
    35: "Slice", 37: "Batch Matrix Multiply", 39: "Deconvolution", 42: "GELU", 43: "TanH",
}  # fmt: skip
# The other members, which XNNPACK may fuse, drop or name otherwise.
_OTHER_XNNPACK_KINDS = {
    6: "Clamp", 17: "Floor", 18: "Convert", 19: "Global Average Pooling", 20: "Reshape", 21: "ArgMax Pooling",
    22: "Square Root", 23: "Ceiling", 27: "Negate", 28: "Square", 29: "ELU", 30: "Abs", 32: "Concatenate",
    33: "Concatenate", 34: "Concatenate", 36: "Attention", 38: "Concatenate", 40: "Reciprocal Square Root", 41: "Log",
    44: "Exp", 45: "Sine", 46: "Copy", 47: "Cosine",
}  # fmt: skip
# Their result has the values of their first argument.
_PASSING = ("copy", "view", "clone")
# An operator of any other library is the user's, and may do anything.
_KNOWN_LIBRARIES = {"aten", "dim_order_ops", "executorch_prim", "llama", "quantized_decomposed"}
_FOLLOWING_VALUES = {"_local_scalar_dense", "nonzero", "masked_select", "topk", "sort", "repeat_interleave"}
# The memory that these touch depends on indices. The others make indices of numbers.
_LOOKUPS = ("embedding", "index", "gather", "scatter", "grid_sampler")
_CHOOSING = {"argmax", "argmin", "max", "min"}

# Each node's kind and debug handle, in the order of the graph.
Partition = tuple[tuple[str, int], ...]


class ProgramStep(NamedTuple):
    """A call to a kernel, which has one operator and no `backend`, or to a delegate. Only XNNPACK's can be read."""

    instruction: int
    backend: str | None
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Method:
    """A scalar input is fixed at export, so it comes with its value."""

    inputs: tuple[TensorSpec | Scalar, ...]
    outputs: tuple[TensorSpec | Scalar, ...]
    planned_memory_bytes: int
    delegate_calls: int
    portable_operators: dict[str, int]
    # For each input that picks rows of an embedding, by its place, how many rows there are.
    id_limits: dict[int, int]

    @property
    def stateful(self) -> bool:
        """A buffer is written back by an operator that works in place."""
        return any(name.split(".")[0].endswith("_") or "cache" in name for name in self.portable_operators)


def read_method(path: Path, name: str, shown_as: str) -> Method:
    with opened(path, name, shown_as) as (_, plan):
        return _method(plan, shown_as)


def method_names(path: Path, shown_as: str) -> list[str]:
    """In the program's order."""
    with _program(path, shown_as) as program:
        return [plan.text(_PLAN_NAME) for plan in program.tables(_PLANS)]


def read_constant(path: Path, name: str) -> int | None:
    """What a method such as get_max_seq_len returns, if the program has it."""
    with contextlib.suppress(InputError):
        for output in read_method(path, name, "").outputs:
            return output.value if isinstance(output, Scalar) and isinstance(output.value, int) else None
    return None


def follows_values(path: Path) -> bool:
    with _program(path, path.name) as program:
        return any(map(_follows_values, program.tables(_PLANS)))


def read_partitions(path: Path, name: str) -> dict[int, Partition]:
    """By the instruction that calls each. Another backend's has no nodes that can be read."""
    with opened(path, name, path.name) as (program, plan):
        calls = (
            instruction.union() for chain in plan.tables(_CHAINS)[:1] for instruction in chain.tables(_INSTRUCTIONS)
        )
        delegates = plan.tables(DELEGATES)
        called = {
            index: delegates[call.number(_CALLED)] for index, (kind, call) in enumerate(calls) if kind == _DELEGATE_CALL
        }
        return {index: _xnnpack_nodes(xnnpack_graph(program, each)) for index, each in called.items()}


def read_steps(path: Path, name: str) -> list[ProgramStep]:
    """In their order, and without the primitives."""
    with opened(path, name, path.name) as (program, plan):
        operators, delegates, found = plan.tables(_OPERATORS), plan.tables(DELEGATES), []
        calls = (each.union() for chain in plan.tables(_CHAINS) for each in chain.tables(_INSTRUCTIONS))
        for index, (kind, call) in enumerate(calls):
            if kind == _DELEGATE_CALL:
                delegate = delegates[call.number(_CALLED)]
                found.append(ProgramStep(index, delegate.text(_BACKEND), _xnnpack_operators(program, delegate)))
            elif kind == _KERNEL_CALL and (traced := _as_in_a_trace(operators[call.number(_CALLED)])):
                found.append(ProgramStep(index, None, (traced,)))
        return found


def _as_in_a_trace(operator: Table) -> str | None:
    """None for a primitive, such as a view or arithmetic on sizes, which touches no data."""
    name = operator.text(_OPERATOR_NAME)
    return None if _is_primitive(name) else f"{name.split('::')[-1]}.{operator.text(_OVERLOAD)}"


def _xnnpack_operators(program: Table, delegate: Table) -> tuple[str, ...]:
    """Nothing where its data cannot be read. Whether such a model works is for the runtime to say."""
    with contextlib.suppress(*DAMAGE):
        graph, kinds = xnnpack_graph(program, delegate), _XNNPACK_KINDS | _OTHER_XNNPACK_KINDS
        nodes = graph.tables(GRAPH_NODES) if graph else ()
        return tuple(kinds.get(node.number(_NODE_KIND, number_types.Uint8Flags), "Operator") for node in nodes)
    return ()


def calls_of(plan: Table) -> Iterator[tuple[int, str | Table, tuple[int, ...]]]:
    """Each call's instruction, its operator's bare name or its delegate, and the values that it is passed."""
    delegates = plan.tables(DELEGATES)
    names = [each.text(_OPERATOR_NAME).rpartition("::")[2] for each in plan.tables(_OPERATORS)]
    steps = (step.union() for chain in plan.tables(_CHAINS)[:1] for step in chain.tables(_INSTRUCTIONS))
    for index, (kind, call) in enumerate(steps):
        if kind in (_KERNEL_CALL, _DELEGATE_CALL):
            called = call.number(_CALLED)
            yield index, names[called] if kind == _KERNEL_CALL else delegates[called], call.numbers(_ARGUMENTS, "i")


@contextlib.contextmanager
def opened(path: Path, name: str, shown_as: str) -> Iterator[tuple[Table, Table]]:
    """The program, and its method of that name."""
    with _program(path, shown_as) as program:
        plans = {plan.text(_PLAN_NAME): plan for plan in program.tables(_PLANS)}
        if name not in plans:
            raise InputError(f"The model {shown_as} has no method '{name}'. {suggest(name, plans)}")
        yield program, plans[name]


@contextlib.contextmanager
def _program(path: Path, shown_as: str) -> Iterator[Table]:
    size = files.checked_size(path, "model")
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        _check_header(data[:64], size, shown_as)
        try:
            yield Table.root(data, 0)
        except DAMAGE:
            raise InputError(f"The model {shown_as} is cut off or damaged. Export or copy it again.") from None


def xnnpack_graph(program: Table, delegate: Table) -> Table | None:
    """None for another backend."""
    if delegate.text(_BACKEND) != XNNPACK:
        return None
    data, stored = program.data, delegate.table(_BLOB)
    if stored.number(_BLOB_PLACE, number_types.Int8Flags) == _IN_A_SEGMENT:
        segment = program.tables(_SEGMENTS)[stored.number(_BLOB_INDEX)]
        start = struct.unpack_from("<Q", data, _SEGMENTS_AT)[0] + segment.number(
            _SEGMENT_OFFSET, number_types.Uint64Flags
        )
    else:
        start = program.tables(_INLINE_BLOBS)[stored.number(_BLOB_INDEX)].start_of(_BLOB_DATA)
    if data[start + 4 : start + 8] == b"XH00":
        start += struct.unpack_from("<I", data, start + 10)[0]
    return Table.root(data, start)


def _xnnpack_nodes(graph: Table | None) -> Partition:
    nodes = graph.tables(GRAPH_NODES) if graph else ()
    return tuple(
        (_XNNPACK_KINDS.get(node.number(_NODE_KIND, number_types.Uint8Flags), ""), node.number(_DEBUG_HANDLE))
        for node in nodes
    )


def check_data_file(path: Path) -> None:
    size = files.checked_size(path, "data file")
    with path.open("rb") as stream:
        header = stream.read(48).ljust(48, b"\0")
    if header[4:6] != b"FT":
        raise InputError(f"{path} is not an ExecuTorch .ptd file. {_what_instead(header, '.ptd')}")
    _check_length(size, max(len(header), sum(struct.unpack_from("<QQ", header, 32))), f"data file {path}")


def _check_header(header: bytes, size: int, shown_as: str) -> None:
    if header[4:6] == IDENTIFIER[:2] and header[6:8].isdigit() and header[4:8] != IDENTIFIER:
        age, remedy = ("old", "Export it again") if header[4:8] < IDENTIFIER else ("new", "Upgrade ci_prof")
        raise InputError(f"The model {shown_as} has the format {header[4:8].decode()}, which is too {age}. {remedy}.")
    if header[4:8] != IDENTIFIER:
        raise InputError(f"{shown_as} is not an ExecuTorch program. {_what_instead(header, '.pte')}")
    if header[8:12] == b"eh00":
        length, program, segments_at, segments = struct.unpack_from("<IQQQ", header.ljust(64, b"\0"), 12)
        # Headers from before ExecuTorch 1.0 end before the size of the segments.
        _check_length(size, max(program, segments_at + (segments if length >= 32 else 0)), f"model {shown_as}")


def _check_length(size: int, expected: int, subject: str) -> None:
    if size < expected:
        raise InputError(f"The {subject} is cut off: it has {size:,} of {expected:,} bytes. Export or copy it again.")


def _what_instead(header: bytes, wanted: str) -> str:
    if header[8:12] == b"ED00":
        return "It is a trace; read it with `ci_prof analyze`."
    if header[4:8] == b"ORTM":
        return "It is a model for ONNX Runtime; give it the ending .ort, and in a config the key `onnx`."
    if header[4:8] == b"TFL3":
        return "It is a model for LiteRT; give it the ending .tflite, and in a config the key `tflite`."
    if header.startswith(b"PK"):
        return f"It is a zip archive, perhaps a PyTorch checkpoint; export it to a {wanted} first."
    return f"Name a {wanted} file that ExecuTorch wrote."


def _method(plan: Table, shown_as: str) -> Method:
    values, operators = plan.tables(VALUES), plan.tables(_OPERATORS)
    calls = [instruction.union() for chain in plan.tables(_CHAINS) for instruction in chain.tables(_INSTRUCTIONS)]
    kernel_calls = [call for kind, call in calls if kind == _KERNEL_CALL]
    kernels = [operators[call.number(_CALLED)] for call in kernel_calls]
    portable = Counter(filter(None, map(_as_in_a_trace, kernels)))
    return Method(
        inputs=tuple(_value(values[index], shown_as) for index in plan.numbers(_INPUTS, "i")),
        outputs=tuple(_value(values[index], shown_as) for index in plan.numbers(_OUTPUTS, "i")),
        planned_memory_bytes=sum(plan.numbers(_BUFFER_SIZES, "Q")),
        delegate_calls=sum(kind == _DELEGATE_CALL for kind, _ in calls),
        portable_operators=dict(sorted(portable.items())),
        id_limits=_id_limits(plan, zip((each.text(_OPERATOR_NAME) for each in kernels), kernel_calls, strict=True)),
    )


def _follows_values(plan: Table) -> bool:
    """By a jump, an operator whose work depends on its values, or a lookup beside an operator that makes indices."""
    values = plan.tables(VALUES)
    steps = [step.union() for chain in plan.tables(_CHAINS) for step in chain.tables(_INSTRUCTIONS)]
    operators = [each.text(_OPERATOR_NAME).partition("::") for each in plan.tables(_OPERATORS)]
    if any(kind == _JUMP for kind, _ in steps):
        return True
    if any(library not in _KNOWN_LIBRARIES or name in _FOLLOWING_VALUES for library, _, name in operators):
        return True

    def dtype(index: int) -> str:
        kind, member = values[index].union()
        code = member.number(SCALAR_TYPE, number_types.Int8Flags) if kind == TENSOR else -1
        return DTYPE_OF_SCALAR_TYPE.get(code, "")

    def makes_indices(call: Table) -> bool:
        first, *others = call.numbers(_ARGUMENTS, "i") or (0,)
        is_conversion = bool(others) and dtype(others[-1]) in ("int32", "int64")
        return "float" in dtype(first) and (is_conversion or operators[call.number(_CALLED)][2] in _CHOOSING)

    looks_up = any(name.startswith(_LOOKUPS) for _, _, name in operators)
    return looks_up and any(makes_indices(call) for kind, call in steps if kind == _KERNEL_CALL)


def _id_limits(plan: Table, calls: Iterable[tuple[str, Table]]) -> dict[int, int]:
    values, limits = plan.tables(VALUES), dict[int, int]()
    origins = {value: place for place, value in enumerate(plan.numbers(_INPUTS, "i"))}
    for name, call in calls:
        first, *others = call.numbers(_ARGUMENTS, "i") or (-1,)
        if "embedding" in name:
            rows = values[first].union()[1].numbers(SIZES, "i")[0]
            for place in (origins[value] for value in others if value in origins and rows > 0):
                limits[place] = min(rows, limits.get(place, rows))
        elif first in origins and others and any(word in name for word in _PASSING):
            origins[others[-1]] = origins[first]
    return limits


def _is_primitive(name: str) -> bool:
    return name.startswith(("executorch_prim::", "aten::sym_", "aten::_local_scalar_dense"))


def _value(value: Table, shown_as: str) -> TensorSpec | Scalar:
    kind, member = value.union()
    if kind == TENSOR and (dtype := DTYPE_OF_SCALAR_TYPE.get(member.number(SCALAR_TYPE, number_types.Int8Flags))):
        shape, dim_order = member.numbers(SIZES, "i"), member.numbers(DIM_ORDER, "B")
        if min(shape, default=0) < 0 or sorted(dim_order) != list(range(len(shape))):
            raise ValueError("impossible tensor")
        return TensorSpec(dtype, shape, dim_order, dynamic=member.number(DYNAMISM, number_types.Int8Flags) != 0)
    flags = {_INT: number_types.Int64Flags, _BOOL: number_types.BoolFlags, _DOUBLE: number_types.Float64Flags}
    if kind in flags:
        return Scalar(value=member.number(_SCALAR_VALUE, flags[kind]))
    if kind in (_STRING, _NULL):
        return Scalar(value=member.text(_SCALAR_VALUE) if kind == _STRING else None)
    raise InputError(
        f"The model {shown_as} takes or returns a list, or a tensor of a packed type. ci_prof passes plain tensors "
        "and scalars; export a method that uses those."
    )
