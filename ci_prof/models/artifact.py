"""A model artifact: what a runtime packs into one, and opening one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ci_prof import files
from ci_prof.records.artifacts import (
    ARTIFACT_FILE,
    SCRIPT_FILE,
    InputFacts,
    ModelArtifact,
    ModelFacts,
    Scalar,
    TensorFile,
)
from ci_prof.records.cases import CPU_BACKENDS, Backend
from ci_prof.records.samples import ANSWERS_FILE, SAMPLES_FILE
from ci_prof.records.sources import SOURCES_FILE, SourceMap

Inputs = tuple[TensorFile | Scalar, ...]


@dataclass(frozen=True)
class ModelFiles:
    """A model as an export or a user left it. `inputs` and `outputs` have one file for each tensor."""

    path: Path
    shown_as: str
    data: Sequence[Path] = ()
    inputs: Sequence[Path] = ()
    outputs: Sequence[Path] = ()
    etrecord: Path | None = None
    notes: Sequence[str] = ()
    # What our own export says of its graph, which takes the ETRecord's place.
    origins: Path | None = None
    # The sizes of free dimensions, the runtime's own settings, and the names of the files that are fetched.
    sizes: Mapping[str, object] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    fetched: Collection[str] = ()
    # Whether our export made its inputs up.
    made_up: bool = False
    # A folder of .npz files, and what our export noted of each layer's result.
    samples: Path | None = None
    layers: Path | None = None
    # The case's.
    backend: Backend = "xnnpack"

    @property
    def backends(self) -> tuple[str, ...]:
        """The delegate that was asked for, unless that is XNNPACK or none."""
        return () if self.backend in CPU_BACKENDS else (self.backend,)


def described(
    inputs: Inputs, open_sizes: Sequence[bool], names: Sequence[str] = (), *, given: bool = False
) -> tuple[InputFacts, ...]:
    """A program's inputs have only their places for names. `given` is whether the user's files hold them."""
    return tuple(
        InputFacts(
            name=names[at] if names else str(at),
            dtype=value.dtype,
            shape=value.shape,
            guessed=open_sizes[at] and not given,
            sized_by_file=open_sizes[at] and given,
        )
        for at, value in enumerate(inputs)
        if isinstance(value, TensorFile)
    )


class Parts(NamedTuple):
    """The files that a runtime has put in an artifact's folder."""

    model_file: str
    data_files: tuple[str, ...]
    inputs: Inputs
    spare_inputs: Inputs | None
    reference: tuple[TensorFile, ...] | None
    given: bool
    settings: Mapping[str, str] = {}
    steps: int = 0
    reference_names: tuple[str, ...] = ()
    id_limits: Mapping[str, int] = {}
    stateful: bool = False
    value_ranges: Mapping[str, tuple[float, float]] = {}


def seal(
    folder: Path, method: str, runtime: str, parts: Parts, figures: Mapping[str, Any], notes: Sequence[str]
) -> ModelArtifact:
    digests = files.digest_folder(folder, but=ARTIFACT_FILE)

    def digest_of(values: Sequence[TensorFile | Scalar]) -> str:
        return files.digest_value([(value.model_dump(), digests.get(getattr(value, "file", ""))) for value in values])

    program_files = (parts.model_file, *parts.data_files)
    how_it_runs = [*parts.settings.items(), *figures.get("backends", ())]
    facts = ModelFacts(
        digest=files.digest_value([method, *(digests[name] for name in program_files), *how_it_runs]),
        inputs_digest=digest_of(parts.inputs)
        if not parts.steps
        else files.digest_value([digest_of(parts.inputs), digests[SCRIPT_FILE]]),
        reference_digest=digest_of(parts.reference) if parts.reference else None,
        samples_digest=files.digest_value([digests[SAMPLES_FILE], digests[ANSWERS_FILE]])
        if SAMPLES_FILE in digests
        else None,
        inputs_origin="given" if parts.given else "generated",
        size_bytes=sum((folder / name).stat().st_size for name in program_files),
        runtime=runtime,
        planned_memory_bytes=0,
        delegate_calls=0,
        portable_operators={},
    ).replace(**figures)
    artifact = ModelArtifact(
        facts=facts.placed(facts.placement) if facts.placement else facts,
        method=method,
        data_files=parts.data_files,
        inputs=parts.inputs,
        spare_inputs=parts.spare_inputs,
        reference_outputs=parts.reference,
        reference_names=parts.reference_names,
        id_limits=dict(parts.id_limits),
        value_ranges=dict(parts.value_ranges),
        stateful=parts.stateful,
        steps=parts.steps,
        session=dict(parts.settings),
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
