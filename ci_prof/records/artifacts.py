"""What export and build produce: a model artifact and a runner bundle, each a folder with a manifest."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from ci_prof.records.base import Document, Failure, FileName, Record
from ci_prof.records.cases import Isa, SideName

ARTIFACT_FILE = "artifact.json"
BUNDLE_FILE = "bundle.json"
MODEL_FILE = "model.pte"
ETRECORD_FILE = "model.etrecord"
ARM_LINUX_PLATFORMS = ("linux-aarch64", "android-arm64")
RELEASE_PATTERN = r"\d+\.\d+\.\d+[\w.]*"


class TensorFile(Record):
    """Raw little-endian elements. `dim_order` lists the dimensions from outermost to innermost in the file."""

    file: FileName
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    dim_order: tuple[NonNegativeInt, ...]


class Scalar(Record):
    value: bool | int | float | str | None


class ModelFacts(Record):
    """What is known of a model without running it."""

    digest: str
    inputs_digest: str
    reference_digest: str | None
    inputs_origin: Literal["given", "generated"]
    size_bytes: NonNegativeInt
    planned_memory_bytes: NonNegativeInt
    delegate_calls: NonNegativeInt
    portable_operators: dict[str, NonNegativeInt]


class ModelArtifact(Document):
    noun = "model artifact"

    facts: ModelFacts
    method: str
    data_files: tuple[FileName, ...]
    inputs: tuple[TensorFile | Scalar, ...]
    # Generated inputs with zeros for integers, for a model that rejects the ones in `inputs`.
    spare_inputs: tuple[TensorFile | Scalar, ...] | None = None
    reference_outputs: tuple[TensorFile, ...] | None
    notes: tuple[str, ...] = ()
    digests: dict[FileName, str]


class RunnerFacts(Record):
    """`built_for` is the highest ISA level that a source build has kernels for, where its options lowered that.

    `libc` is the C library that the bundle brings with it, in the place of its target's own.
    """

    digest: str
    runtime: str = "executorch"
    runtime_version: str
    platform: str
    compiler: str
    built_for: Isa | None = None
    libc: str | None = None

    @property
    def selects_isa(self) -> bool:
        """Whether the runner can hide CPU features from ExecuTorch."""
        return self.platform in ARM_LINUX_PLATFORMS


class RunnerBundle(Document):
    noun = "runner bundle"

    facts: RunnerFacts
    provenance: dict[str, str] = Field(default_factory=dict)
    digests: dict[FileName, str]


class SideFiles(Record):
    """One side of one case: the folders under models/ and runners/, or why there are none.

    `runtime_version` is the release whose wheel `build` is to make the runner from. A runner from sources has none.
    """

    model: FileName | None = None
    runtime_version: str | None = None
    runner: FileName | None = None
    failure: Failure | None = None
    notes: tuple[str, ...] = ()


class Sides(Document):
    noun = "list of exported sides"

    cases: dict[FileName, dict[SideName, SideFiles]]

    @property
    def lack_runners(self) -> bool:
        return any(not (side.runner or side.failure) for sides in self.cases.values() for side in sides.values())
