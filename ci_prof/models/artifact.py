"""Packs a .pte and what belongs to it into a model artifact, and opens one."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.models import origins, pte, source_map, tensors
from ci_prof.models.tensors import Array, TensorSpec
from ci_prof.records.artifacts import (
    ARTIFACT_FILE,
    ETRECORD_FILE,
    MODEL_FILE,
    ModelArtifact,
    ModelFacts,
    Scalar,
    TensorFile,
)
from ci_prof.records.sources import SOURCES_FILE, SourceMap
from ci_prof.units import plural


@dataclass(frozen=True)
class ModelFiles:
    """A model as an export or a user left it. `inputs` and `outputs` have one file for each tensor."""

    pte: Path
    shown_as: str
    data: Sequence[Path] = ()
    inputs: Sequence[Path] = ()
    outputs: Sequence[Path] = ()
    etrecord: Path | None = None
    notes: Sequence[str] = ()
    # What our own export says of its graph, which takes the ETRecord's place.
    origins: Path | None = None


def pack(model: ModelFiles, method_name: str, seed: int, folder: Path, root: Path | None = None) -> ModelArtifact:
    """`root` is the checkout that the model's source files are named from."""
    method = pte.read_method(model.pte, method_name, model.shown_as)
    shutil.copyfile(model.pte, folder / MODEL_FILE)
    data_files = tuple(f"data{index}.ptd" for index in range(len(model.data)))
    for source, name in zip(model.data, data_files, strict=True):
        pte.check_data_file(source)
        shutil.copyfile(source, folder / name)
    if model.etrecord:
        files.checked_size(model.etrecord, "ETRecord")
        shutil.copyfile(model.etrecord, folder / ETRECORD_FILE)

    notes = list(model.notes)
    if model.origins or model.etrecord:
        try:
            graph = (
                origins.from_worker(model.origins)
                if model.origins
                else origins.from_etrecord(folder / ETRECORD_FILE, method_name)
            )
            source_map.build(graph, pte.read_partitions(model.pte, method_name), root).save(folder / SOURCES_FILE)
        except InputError as error:
            notes.append(f"Operators cannot be traced to their source. {error.message}")

    inputs, spare_inputs = _pack_inputs(model, method, seed, folder)
    reference = _pack_reference(model, method, folder) if model.outputs else None
    digests = files.digest_folder(folder, but=ARTIFACT_FILE)

    def digest_of(values: Sequence[TensorFile | Scalar]) -> str:
        return files.digest_value([(value.model_dump(), digests.get(getattr(value, "file", ""))) for value in values])

    program_files = (MODEL_FILE, *data_files)
    facts = ModelFacts(
        digest=files.digest_value([method_name, *(digests[name] for name in program_files)]),
        inputs_digest=digest_of(inputs),
        reference_digest=digest_of(reference) if reference else None,
        inputs_origin="given" if model.inputs else "generated",
        size_bytes=sum((folder / name).stat().st_size for name in program_files),
        planned_memory_bytes=method.planned_memory_bytes,
        delegate_calls=method.delegate_calls,
        portable_operators=method.portable_operators,
    )
    artifact = ModelArtifact(
        facts=facts,
        method=method_name,
        data_files=data_files,
        inputs=inputs,
        spare_inputs=spare_inputs,
        reference_outputs=reference,
        notes=tuple(notes),
        digests=digests,
    )
    artifact.save(folder / ARTIFACT_FILE)
    return artifact


def open_artifact(folder: Path) -> ModelArtifact:
    artifact = ModelArtifact.load(folder / ARTIFACT_FILE)
    files.verify_folder(folder, artifact.digests, "Run `ci_prof export` again.")
    return artifact


def sources_of(folder: Path) -> SourceMap:
    return SourceMap.load(folder / SOURCES_FILE) if (folder / SOURCES_FILE).exists() else SourceMap()


Inputs = tuple[TensorFile | Scalar, ...]


def _pack_inputs(model: ModelFiles, method: pte.Method, seed: int, folder: Path) -> tuple[Inputs, Inputs | None]:
    specs = [value for value in method.inputs if isinstance(value, TensorSpec)]

    def written(prefix: str, arrays: list[Array]) -> Inputs:
        remaining = iter(arrays)
        return tuple(
            tensors.write(folder / f"{prefix}{index}.bin", next(remaining), value.dtype, value.dim_order)
            if isinstance(value, TensorSpec)
            else value
            for index, value in enumerate(method.inputs)
        )

    def generated(whole_value: int) -> list[Array]:
        return [tensors.generate(spec, seed, index, whole_value) for index, spec in enumerate(specs)]

    if model.inputs:
        return written("input", _read_all(model, model.inputs, specs, "input")), None
    if model.outputs and specs:
        raise InputError(f"The model {model.shown_as} has reference outputs but no inputs that give them. Add those.")
    has_integers = any("int" in spec.dtype for spec in specs)
    return written("input", generated(1)), written("spare", generated(0)) if has_integers else None


def _pack_reference(model: ModelFiles, method: pte.Method, folder: Path) -> tuple[TensorFile, ...]:
    specs = [value for value in method.outputs if isinstance(value, TensorSpec)]
    arrays = _read_all(model, model.outputs, specs, "output")
    # In their own precision, which may be higher than the model's.
    return tuple(tensors.write(folder / f"reference{i}.bin", array, array.dtype.name) for i, array in enumerate(arrays))


def _read_all(model: ModelFiles, paths: Sequence[Path], specs: list[TensorSpec], role: str) -> list[Array]:
    if len(paths) != len(specs):
        raise InputError(
            f"The model {model.shown_as} has {plural(len(specs), f'tensor {role}')}, and was given "
            f"{plural(len(paths), 'file')} for them. Give one file for each, in order."
        )
    pairs = enumerate(zip(paths, specs, strict=True))
    return [tensors.read_users_file(path, spec, f"{role} {index}") for index, (path, spec) in pairs]
