"""Packs an ONNX model with its external data, inputs and reference outputs."""

from collections.abc import Sequence
from pathlib import Path

from ci_prof.models import feeds, tensors
from ci_prof.models.artifact import Inputs, ModelFiles, Parts, described, seal
from ci_prof.models.feeds import Feed, Feeder
from ci_prof.models.tensors import Array
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ModelArtifact
from ci_prof.runtimes.onnxruntime import graphs, onnx_model, ort_format, value_files


def pack(model: ModelFiles, use: Use, folder: Path) -> ModelArtifact:
    graph = onnx_model.load(model.path, model.shown_as)
    values, notes = onnx_model.fed(graph), list(model.notes)
    data_files = onnx_model.copy(graph, model.path, {name: use.locate(name) for name in model.fetched}, folder)
    unset = onnx_model.free_dimensions(graph, model.sizes)
    specs = [onnx_model.spec(value, model.sizes) for value in values]
    # Sizes that the config names win over those of a test data set.
    given = model.inputs or ([] if model.sizes else value_files.beside(model.path, "input"))
    expected = model.outputs or (value_files.beside(model.path, "output") if given and not model.inputs else [])

    def written(prefix: str, arrays: Sequence[Array]) -> Inputs:
        pairs = enumerate(zip(arrays, specs, strict=True))
        return tuple(
            tensors.write(folder / f"{prefix}{index}.bin", array, spec.dtype) for index, (array, spec) in pairs
        )

    def generated(whole_value: int) -> list[Array]:
        return [tensors.generate(spec, use.seed, index, whole_value) for index, spec in enumerate(specs)]

    arrays = value_files.inputs(given, values) if given else generated(1)
    for index, (array, value) in enumerate(zip(arrays, values, strict=True)):
        onnx_model.write_for_perf_test(array, value, folder / f"input_{index}.pb")
    if unset and not given:
        notes.append(f"The free dimensions {', '.join(unset)} are 1. Give them sizes under `args`, or with --dim.")
    if not given and (unnamed := onnx_model.with_unnamed_dimensions(graph)):
        notes.append(f"The free dimensions of {', '.join(unnamed)} that have no name are 1. Give the model inputs.")
    if not given and (unranked := [value.name for value, spec in zip(values, specs, strict=True) if not spec.ranked]):
        notes.append(f"The model gives no shape for {', '.join(unranked)}, so a scalar is fed. Give the model inputs.")
    outputs = value_files.outputs(expected, graph.graph.output) if expected else {}
    reference = tuple(
        tensors.write(folder / f"reference{i}.bin", array, array.dtype.name) for i, array in enumerate(outputs.values())
    )
    spare = written("spare", generated(0)) if not given and any("int" in spec.dtype for spec in specs) else None
    inputs = written("input", arrays)
    settings = {**model.settings, **(ort_format.SETTINGS if ort_format.is_ort(model.path) else {})}
    parts = Parts(onnx_model.FILE, tuple(data_files), inputs, spare, reference or None, bool(given), settings)
    parts = parts._replace(reference_names=tuple(outputs), id_limits=graphs.id_limits(graph))
    open_sizes = [onnx_model.is_open(value, model.sizes) for value in values]
    shapes = described(inputs, open_sizes, [value.name for value in values], given=bool(given))
    weights = None if ort_format.is_ort(model.path) or model.backends else graphs.weight_sizes(graph)
    figures = {"inputs": shapes, "weights": weights, "backends": model.backends}
    return seal(folder, "forward", "onnxruntime", parts, figures, notes)


def feeder(model: ModelFiles) -> Feeder:
    values = onnx_model.fed(onnx_model.load(model.path, model.shown_as))
    specs, names = [onnx_model.spec(value, {}) for value in values], [value.name for value in values]
    return lambda arrays: [Feed("forward", specs, feeds.bound(arrays, specs, names))]
