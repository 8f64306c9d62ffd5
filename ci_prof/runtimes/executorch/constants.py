"""What a .pte's tensors tell: how large its weights are, which calls read them, and which copies change nothing."""

import contextlib
import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from flatbuffers import number_types

from ci_prof.errors import InputError
from ci_prof.models.flatbuffer import Table
from ci_prof.records.artifacts import WeightSizes
from ci_prof.records.results import Trait
from ci_prof.runtimes.executorch import pte
from ci_prof.traces.categories import categorise, role

# The slots of a tensor in program.fbs, and of the table that has its place in a .ptd.
_DATA_INDEX, _ALLOCATION, _EXTRA, _EXTERNAL_NAME, _LOCATION = 5, 6, 9, 1, 2
# Those of XNNPACK's graph, of an entry in its list of constants, of a tensor and of a transpose.
_GRAPH_VALUES, _CONSTANTS, _CONSTANT_SIZE = 2, 8, 1
_CONSTANT_INDEX, _EXTERNAL_ID, _EXTERNAL_FLAGS, _ID = 3, 4, 5, 6
_TO_TRANSPOSE, _TRANSPOSED = 2, 3
# Members of its unions.
_QUANTISED_VALUE, _TRANSPOSE = 2, 5
# By the numbers of ScalarType. The others have one byte or less.
_ELEMENT_BYTES = {2: 2, 3: 4, 4: 8, 5: 2, 6: 4, 7: 8, 15: 2}
# With a result of the same type, shape and layout, these give their input back.
_COPIES = {
    "clone", "_clone_dim_order", "alias_copy", "detach_copy", "expand_copy", "repeat", "_to_copy", "_to_dim_order_copy",
    "slice_copy",
}  # fmt: skip
_REARRANGING = {*_COPIES, "permute_copy", "t_copy", "transpose_copy", "view_copy", "et_view", "unsqueeze_copy"}


class Marked(NamedTuple):
    operator: str
    trait: Trait


class _Form(NamedTuple):
    scalar_type: int
    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]
    is_dynamic: bool


def weight_sizes(path: Path, method: str) -> WeightSizes | None:
    """None if a delegate's data cannot be read. Whether such a model works is for the runtime to say."""
    with contextlib.suppress(InputError), pte.opened(path, method, path.name) as (program, plan):
        tensors = filter(None, map(_tensor, plan.tables(pte.VALUES)))
        in_place = {place: _size_bytes(tensor) for tensor in tensors if (place := _constant_place(tensor))}
        graphs = filter(None, (pte.xnnpack_graph(program, each) for each in plan.tables(pte.DELEGATES)))
        constants = (each for graph in graphs for each in graph.tables(_CONSTANTS))
        packed = sum(each.number(_CONSTANT_SIZE, number_types.Uint64Flags) for each in constants)
        return WeightSizes(in_place_bytes=sum(in_place.values()), packed_bytes=packed)
    return None


def marked_calls(path: Path, method: str) -> dict[int, Marked]:
    """The calls outside the delegate that have a trait, by their instruction."""
    found = {}
    with contextlib.suppress(InputError), pte.opened(path, method, path.name) as (program, plan):
        tensors = {at: tensor for at, tensor in enumerate(map(_tensor, plan.tables(pte.VALUES))) if tensor}
        constant = {at for at, tensor in tensors.items() if _constant_place(tensor)}
        for instruction, name, arguments in pte.calls_of(plan):
            if isinstance(name, Table):
                if graph := pte.xnnpack_graph(program, name):
                    constant.update(_transposed_weights(graph, arguments, constant))
                continue
            *inputs, result = [each for each in arguments if each in tensors] or [-1]
            if not inputs:
                continue
            if trait := _trait(name, [tensors[each] for each in (inputs[0], result)], [e in constant for e in inputs]):
                found[instruction] = Marked(name, trait)
            if inputs[0] in constant and (name in _REARRANGING or name.startswith("dequantize")):
                constant.add(result)
    return found


def convolving(path: Path, method: str) -> set[int]:
    """The instructions that call a partition with a convolution."""
    with contextlib.suppress(InputError):
        partitions = pte.read_partitions(path, method).items()
        return {at for at, nodes in partitions if any(categorise(kind) == "Convolution" for kind, _ in nodes)}
    return set()


def _transposed_weights(graph: Table, arguments: Sequence[int], constant: Collection[int]) -> list[int]:
    """The values that a partition gives, and that are only a constant transposed, as for tied weights."""
    values = (value.union() for value in graph.tables(_GRAPH_VALUES))
    tensors = [member.table(0) if kind == _QUANTISED_VALUE else member for kind, member in values]
    passed = {
        each.number(_ID): arguments[each.number(_EXTERNAL_ID)] for each in tensors if each.number(_EXTERNAL_FLAGS)
    }
    fixed = {each.number(_ID) for each in tensors if each.number(_CONSTANT_INDEX)}
    fixed |= {own for own, value in passed.items() if value in constant}
    nodes = (node.union() for node in graph.tables(pte.GRAPH_NODES))
    results = [
        own.number(_TRANSPOSED) for kind, own in nodes if kind == _TRANSPOSE and own.number(_TO_TRANSPOSE) in fixed
    ]
    return [passed[own] for own in results if own in passed]


def _trait(name: str, ends: Sequence[Table], are_constant: Sequence[bool]) -> Trait | None:
    """`ends` are the call's first input and its result."""
    if name in _COPIES:
        before, after = map(_form, ends)
        # The sizes of a dynamic tensor are only its bounds, and a slice may end anywhere within them.
        return "idle-copy" if before == after and not (before.is_dynamic and name == "slice_copy") else None
    if name.startswith("dequantize"):
        return "dequantising" if are_constant[0] else None
    # The first input of addmm is its bias.
    factors = are_constant[1:3] if name in ("addmm", "baddbmm") else are_constant[:2]
    return "float-weights" if role(name) == "matrix" and any(factors) else None


def _tensor(value: Table) -> Table | None:
    kind, member = value.union()
    return member if kind == pte.TENSOR else None


def _constant_place(tensor: Table) -> int | str:
    """Its number among the program's constants or its name in a .ptd, and else nothing."""
    if tensor.has(_ALLOCATION):
        return 0
    if tensor.has(_EXTRA) and tensor.table(_EXTRA).number(_LOCATION, number_types.Int8Flags):
        return tensor.table(_EXTRA).text(_EXTERNAL_NAME)
    return int(tensor.number(_DATA_INDEX, number_types.Uint32Flags))


def _form(tensor: Table) -> _Form:
    scalar_type, dynamism = (tensor.number(slot, number_types.Int8Flags) for slot in (pte.SCALAR_TYPE, pte.DYNAMISM))
    return _Form(scalar_type, tensor.numbers(pte.SIZES, "i"), tensor.numbers(pte.DIM_ORDER, "B"), bool(dynamism))


def _size_bytes(tensor: Table) -> int:
    form = _form(tensor)
    return abs(math.prod(form.sizes)) * _ELEMENT_BYTES.get(form.scalar_type, 1)
