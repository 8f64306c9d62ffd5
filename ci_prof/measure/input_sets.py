"""The inputs that outputs are compared on, besides those that are timed."""

from collections.abc import Mapping, Sequence

import numpy as np

from ci_prof.measure.probe import Probe
from ci_prof.models import tensors
from ci_prof.models.tensors import Array
from ci_prof.records.artifacts import TensorFile

GENERATED_SETS = 4
# Fewer sets are made where they would take more room.
MOST_BYTES = 512 << 20

# One array for each tensor input, by the name that head has for it.
InputSet = Mapping[str, Array]


def timed(probe: Probe, head: Probe) -> InputSet:
    folder, named = probe.folders.model_folder, zip(names_in_head(probe, head), tensors_of(probe), strict=True)
    return {name: tensors.mapped(folder / tensor.file, tensor) for name, tensor in named}


def generated(base: Probe, head: Probe) -> list[InputSet]:
    """Numbers are signed, or spread over what a quantised input holds, and ids over the table that they index.

    Masks and lengths stay as they are.
    """
    limits, ranges, likes = _id_limits(base, head), _value_ranges(base, head), timed(base, head)
    size_bytes = sum(each.size_bytes for each in base.outputs or ()) + sum(each.nbytes for each in likes.values())
    count, rng = max(1, min(GENERATED_SETS, MOST_BYTES // max(1, size_bytes))), np.random.default_rng(0)

    def varied(name: str, like: Array) -> Sequence[Array]:
        shape = (count, *like.shape)
        if name in limits:
            ids = np.linspace(0, limits[name] - 1, count * like.size).round()
            return list(rng.permutation(ids).reshape(shape).astype(like.dtype))
        if name in ranges and like.dtype.kind == "f":
            return list(rng.uniform(*ranges[name], shape).astype(np.float32))
        if like.dtype.name in ("int8", "uint8"):
            return list(rng.integers(0, 256, shape, np.uint8).view(like.dtype))
        return list(rng.standard_normal(shape, np.float32)) if like.dtype.kind in "fc" else [like] * count

    columns = {name: varied(name, like) for name, like in likes.items()}
    return [{name: np.asarray(column[row]) for name, column in columns.items()} for row in range(count)]


def masked(base: Probe, head: Probe, varied: InputSet) -> list[InputSet]:
    """With each flag off, and the second half of each mask. Nothing for a model that has neither."""
    limits = _id_limits(base, head)
    flags = [n for n, each in varied.items() if n not in limits and each.dtype.kind in "biu" and (each == 1).all()]
    changed = {name: np.array(varied[name]) for name in flags}
    for array in map(np.atleast_1d, changed.values()):
        array[..., array.shape[-1] // 2 :] = 0
    return [{**varied, **changed}] if changed else []


def tensors_of(probe: Probe) -> list[TensorFile]:
    return [value for value in probe.side.artifact.inputs if isinstance(value, TensorFile)]


def names_of(probe: Probe) -> list[str]:
    """Format version 1 has none."""
    return [each.name for each in probe.result.model.inputs] or [str(place) for place in range(len(tensors_of(probe)))]


def names_in_head(probe: Probe, head: Probe) -> list[str]:
    """For each input of the probe's side, head's of that name. The others are matched in order."""
    own, heads = names_of(probe), names_of(head)
    others = (name for name in heads if name not in own)
    return [name if name in heads else next(others, name) for name in own]


def _value_ranges(base: Probe, head: Probe) -> dict[str, tuple[float, float]]:
    """The base's, where it has one: head must still take every value that the base took."""
    known = dict(zip(names_of(base), names_in_head(base, head), strict=True))
    return head.side.artifact.value_ranges | {known[name]: own for name, own in base.side.artifact.value_ranges.items()}


def _id_limits(base: Probe, head: Probe) -> dict[str, int]:
    """The base's, where it has one: head must still take every id that the base took."""
    known = dict(zip(names_of(base), names_in_head(base, head), strict=True))
    return head.side.artifact.id_limits | {known[name]: rows for name, rows in base.side.artifact.id_limits.items()}
