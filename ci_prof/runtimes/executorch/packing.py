"""Packs a .pte with its weights, inputs, reference outputs and sources."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.models import feeds, tensors
from ci_prof.models.artifact import Inputs, ModelFiles, Parts, described, seal, sources_of
from ci_prof.models.feeds import Feed, Feeder
from ci_prof.models.tensors import Array, TensorSpec
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import (
    ModelArtifact,
    TensorFile,
)
from ci_prof.records.sources import SOURCES_FILE
from ci_prof.runtimes.executorch import constants, delegates, origins, pte, scripts, source_map

MODEL_FILE = "model.pte"
ETRECORD_FILE = "model.etrecord"


def pack(model: ModelFiles, use: Use, folder: Path, root: Path | None = None) -> ModelArtifact:
    """`root` is the checkout that the model's source files are named from."""
    method_name = use.method
    method = pte.read_method(model.path, method_name, model.shown_as)
    shutil.copyfile(model.path, folder / MODEL_FILE)
    data_files = tuple(f"data{index}.ptd" for index in range(len(model.data)))
    for source, name in zip(model.data, data_files, strict=True):
        pte.check_data_file(source)
        shutil.copyfile(source, folder / name)
    notes = [*model.notes, *_pack_sources(model, method_name, folder, root)]
    if use.llm or use.scenario:
        script = scripts.write(model.path, model.shown_as, use, model.inputs, folder)
        # The model's own outputs are those of one call from a fresh state.
        reference = (
            _pack_reference(model, method, script.steps, folder)
            if model.outputs and use.llm and model.origins
            else None
        )
        parts = Parts(MODEL_FILE, data_files, script.inputs, None, reference, not script.generated, steps=script.steps)
        shapes = described(script.first_step, script.open_sizes)
    else:
        inputs, spare_inputs = _pack_inputs(model, method, use, folder)
        reference = _pack_reference(model, method, 1, folder) if model.outputs else None
        parts = Parts(MODEL_FILE, data_files, inputs, spare_inputs, reference, bool(model.inputs) and not model.made_up)
        limits = {str(place): rows for place, rows in method.id_limits.items()}
        parts = parts._replace(id_limits=limits, stateful=method.stateful)
        open_sizes = [getattr(value, "dynamic", False) and not use.shapes for value in method.inputs]
        shapes = described(inputs, open_sizes, given=bool(model.inputs))
    facts = {key: getattr(method, key) for key in ("planned_memory_bytes", "delegate_calls", "portable_operators")}
    if backends := tuple(sorted({*model.backends, *delegates.backends_in(model.path, _called(use))})):
        placement = delegates.placement(model.path, _called(use), backends, sources_of(folder))
        facts |= {"backends": backends, "placement": placement}
    else:
        # Another delegate's weights lie in data that only it can read.
        facts["weights"] = constants.weight_sizes(model.path, method_name)
    return seal(folder, method_name, "executorch", parts, facts | {"inputs": shapes}, notes)


def _called(use: Use) -> list[str]:
    """The methods that the runner will load."""
    in_scenario = [call.method for call in use.scenario.calls] if use.scenario else []
    return list(dict.fromkeys([use.method, *in_scenario]))


def feeder(model: ModelFiles, use: Use) -> Feeder:
    if use.llm:
        return scripts.llm_feeder(model.path, model.shown_as, use.llm, use)
    takes = pte.read_method(model.path, use.method, model.shown_as).inputs
    specs = [value for value in takes if isinstance(value, TensorSpec)]
    return lambda arrays: [Feed(use.method, takes, feeds.bound(arrays, specs))]


def _pack_sources(model: ModelFiles, method: str, folder: Path, root: Path | None) -> list[str]:
    """Returns why there are none, if the model came with some."""
    if model.etrecord:
        files.checked_size(model.etrecord, "ETRecord")
        shutil.copyfile(model.etrecord, folder / ETRECORD_FILE)
    if not (model.origins or model.etrecord):
        return []
    try:
        graph = (
            origins.from_worker(model.origins)
            if model.origins
            else origins.from_etrecord(folder / ETRECORD_FILE, method)
        )
        source_map.build(graph, pte.read_partitions(model.path, method), root).save(folder / SOURCES_FILE)
    except InputError as error:
        return [f"Operators cannot be traced to their source. {error.message}"]
    return []


def _pack_inputs(model: ModelFiles, method: pte.Method, use: Use, folder: Path) -> tuple[Inputs, Inputs | None]:
    specs = [value for value in method.inputs if isinstance(value, TensorSpec)]
    if use.shapes:
        specs = _sized(specs, use.shapes, model.shown_as)

    def written(prefix: str, arrays: list[Array]) -> Inputs:
        remaining = iter(arrays)
        return tuple(
            tensors.write(folder / f"{prefix}{index}.bin", next(remaining), value.dtype, value.dim_order)
            if isinstance(value, TensorSpec)
            else value
            for index, value in enumerate(method.inputs)
        )

    def generated(whole_value: int) -> list[Array]:
        return [tensors.generate(spec, use.seed, index, whole_value) for index, spec in enumerate(specs)]

    if model.inputs:
        return written(
            "input", tensors.read_users_files(model.inputs, specs, "input", f"The model {model.shown_as}")
        ), None
    if model.outputs and specs:
        raise InputError(f"The model {model.shown_as} has reference outputs but no inputs that give them. Add those.")
    has_integers = any("int" in spec.dtype for spec in specs)
    return written("input", generated(1)), written("spare", generated(0)) if has_integers else None


def _sized(specs: Sequence[TensorSpec], shapes: Sequence[tuple[int, ...]], shown_as: str) -> list[TensorSpec]:
    if len(specs) != len(shapes) or not all(spec.admits(shape) for spec, shape in zip(specs, shapes, strict=True)):
        takes = ", ".join(f"{'up to ' * spec.dynamic}{list(spec.shape)}" for spec in specs)
        wanted = ", ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"The model {shown_as} takes {takes}, and `dims` asks for {wanted}. Fix those, or the export.")
    return [replace(spec, shape=shape) for spec, shape in zip(specs, shapes, strict=True)]


def _pack_reference(model: ModelFiles, method: pte.Method, steps: int, folder: Path) -> tuple[TensorFile, ...]:
    specs = [value for value in method.outputs if isinstance(value, TensorSpec)]
    arrays = tensors.read_users_files(model.outputs, specs * steps, "output", f"The model {model.shown_as}")
    # In their own precision, which may be higher than the model's.
    return tuple(tensors.write(folder / f"reference{i}.bin", array, array.dtype.name) for i, array in enumerate(arrays))
