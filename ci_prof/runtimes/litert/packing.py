"""Packs one signature of a .tflite model with its inputs and reference outputs."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof.models import feeds, tensors
from ci_prof.models.artifact import ModelFiles, Parts, described, seal
from ci_prof.models.feeds import Feed, Feeder
from ci_prof.models.tensors import Array
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ModelArtifact, TensorFile
from ci_prof.runtimes.litert import graphs, ports, tflite
from ci_prof.runtimes.litert.ports import Port
from ci_prof.runtimes.litert.tflite import Signature, TfliteModel
from ci_prof.units import listed


def pack(model: ModelFiles, use: Use, folder: Path) -> ModelArtifact:
    whole = tflite.load(model.path, model.shown_as)
    signature = whole.signature(use.method)
    inputs, outputs = _ports(whole, signature)
    ports.check_sizes(inputs, model.sizes)
    shutil.copyfile(model.path, folder / tflite.FILE)

    def written(prefix: str, own: Sequence[Port], arrays: Sequence[Array]) -> tuple[TensorFile, ...]:
        pairs = enumerate(zip(own, arrays, strict=True))
        return tuple(tensors.write(folder / f"{prefix}{at}.bin", array, port.spec.dtype) for at, (port, array) in pairs)

    def generated(whole_value: int) -> list[Array]:
        return [port.generated(model.sizes, use.seed, at, whole_value) for at, port in enumerate(inputs)]

    given = bool(model.inputs)
    fed = written("input", inputs, ports.read_all(inputs, model.inputs, "input") if given else generated(1))
    has_spare = not given and any("int" in port.spec.dtype for port in inputs)
    expected = ports.read_all(outputs, model.outputs, "output") if model.outputs else None
    parts = Parts(
        model_file=tflite.FILE,
        data_files=(),
        inputs=fed,
        spare_inputs=written("spare", inputs, generated(0)) if has_spare else None,
        reference=written("reference", outputs, expected) if expected else None,
        given=given,
        settings={"xnnpack": "off"} if model.backend == "portable" else {},
        reference_names=tuple(signature.outputs) if expected else (),
        id_limits=graphs.id_limits(whole, signature),
        value_ranges={port.name: port.value_range for port in inputs if port.value_range},
        stateful=graphs.is_stateful(whole),
    )
    notes = list(model.notes)
    if use.method != signature.key and (others := [key for key in whole.signatures if key != signature.key]):
        notes.append(
            f"Only its signature {signature.key} is checked, and not {listed(others)}. Name those that you want under "
            "`method`, or with --method."
        )
    unsized = {port.dimension(axis): port.tensor.shape[axis] for port in inputs for axis in port.unsized(model.sizes)}
    if unsized and not given:
        sizes = ", ".join(f"{name}={size}" for name, size in unsized.items())
        notes.append(f"Its free dimensions are {sizes}, as in the file. Give them sizes under `args`, or with --dim.")
    open_sizes = [bool(port.unsized(model.sizes)) for port in inputs]
    figures = {
        "inputs": described(fed, open_sizes, list(signature.inputs), given=given),
        "weights": graphs.weight_sizes(whole.subgraphs[signature.subgraph]) if model.backend == "xnnpack" else None,
        "backends": model.backends,
    }
    return seal(folder, signature.key, "litert", parts, figures, notes)


def feeder(model: ModelFiles, use: Use) -> Feeder:
    whole = tflite.load(model.path, model.shown_as)
    signature = whole.signature(use.method)
    inputs, _ = _ports(whole, signature)
    specs = [port.spec for port in inputs]

    def feed(sample: Mapping[str, Array]) -> list[Feed]:
        arrays = feeds.bound(sample, specs, list(signature.inputs))
        return [Feed(signature.key, specs, [port.real(array) for port, array in zip(inputs, arrays, strict=True)])]

    return feed


def _ports(model: TfliteModel, signature: Signature) -> tuple[list[Port], list[Port]]:
    own = model.subgraphs[signature.subgraph].tensors
    inputs, outputs = (
        [Port(name, own[number]) for name, number in side.items()] for side in (signature.inputs, signature.outputs)
    )
    return inputs, outputs
