"""What export and build produce: a model artifact and a runner bundle, each a folder with a manifest."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints

from ci_prof import files
from ci_prof.records.base import Document, Failure, FileName, Record
from ci_prof.records.cases import Isa, SideName
from ci_prof.records.placement import Placement

ARTIFACT_FILE = "artifact.json"
BUNDLE_FILE = "bundle.json"
LINK_FILE = "link.json"
SCRIPT_FILE = "script.txt"
ARM_LINUX_PLATFORMS = ("linux-aarch64", "android-arm64")
# Of a script.
ANY_PLATFORM = "any"
# Of what our programs understand. With 2 the conductor takes cores. A runner says when it has started, reports how
# its memory grows, bounds its trace, makes a list of calls, and on macOS selects its ISA level.
PROTOCOL = 2
RELEASE_PATTERN = r"\d+\.\d+\.\d+[\w.]*"


class TensorFile(Record):
    """Raw little-endian elements. `dim_order` lists the dimensions from outermost to innermost in the file."""

    file: FileName
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    dim_order: tuple[NonNegativeInt, ...]

    def spec(self, folder: str = "") -> str:
        """As the runner reads it."""
        return f"tensor:{'x'.join(map(str, self.shape))}:{folder}{self.file}"


class PlacedTensor(TensorFile):
    """One of many in its file."""

    offset: NonNegativeInt
    size_bytes: NonNegativeInt

    def spec(self, folder: str = "") -> str:
        return f"tensor:{'x'.join(map(str, self.shape))}@{self.offset}+{self.size_bytes}:{folder}{self.file}"


class Scalar(Record):
    value: bool | int | float | str | None

    def spec(self, _folder: str = "") -> str:
        kind = {bool: "bool", int: "int", float: "double", str: "string", type(None): "none"}[type(self.value)]
        return f"{kind}:{int(self.value) if isinstance(self.value, bool) else self.value}"


class InputFacts(Record):
    """Where the model leaves a size open, either ci_prof has `guessed` it, or it may be `sized_by_file`."""

    name: str
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    guessed: bool = False
    sized_by_file: bool = False

    @property
    def sizes(self) -> str:
        return "×".join(map(str, self.shape)) or "a scalar"


class WeightSizes(Record):
    """Weights that operators read as the file has them, and those that the runtime lays out anew as it loads."""

    in_place_bytes: NonNegativeInt
    packed_bytes: NonNegativeInt


class ModelFacts(Record):
    """What is known of a model without timing it.

    `backends` names the delegates that it needs, but for XNNPACK. Their `placement` comes from the file, or else is
    added once the model has been loaded.
    """

    digest: str
    inputs_digest: str
    reference_digest: str | None
    inputs_origin: Literal["given", "generated"]
    size_bytes: NonNegativeInt
    planned_memory_bytes: NonNegativeInt
    delegate_calls: NonNegativeInt
    portable_operators: dict[str, NonNegativeInt]
    runtime: str = "executorch"
    # Its tensors, or in a script those of the first timed call.
    inputs: tuple[InputFacts, ...] = ()
    samples_digest: str | None = None
    weights: WeightSizes | None = None
    backends: tuple[str, ...] = ()
    placement: Placement | None = None

    def placed(self, placement: Placement) -> "ModelFacts":
        calls = dict(sorted(Counter(each.name for each in placement.outside).items()))
        return self.replace(placement=placement, delegate_calls=placement.partitions, portable_operators=calls)

    @property
    def portable_calls(self) -> int:
        return sum(self.portable_operators.values())


class ModelArtifact(Document):
    noun = "model artifact"

    facts: ModelFacts
    method: str
    data_files: tuple[FileName, ...]
    inputs: tuple[TensorFile | Scalar, ...]
    # Generated inputs with zeros for integers, for a model that rejects the ones in `inputs`.
    spare_inputs: tuple[TensorFile | Scalar, ...] | None = None
    reference_outputs: tuple[TensorFile, ...] | None
    # Without names, they are those of the outputs that are tensors, in order.
    reference_names: tuple[str, ...] = ()
    # For each input that picks rows of a table, by its name, how many rows there are.
    id_limits: dict[str, PositiveInt] = Field(default_factory=dict)
    # For each input that the runner quantises, by its name, the least and the greatest value that it can hold.
    value_ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    # Whether a call may leave something behind for the next.
    stateful: bool = False
    # The timed steps of one pass through its script, if it has one. `inputs` then has those of all its calls.
    steps: NonNegativeInt = 0
    # The runtime's own settings.
    session: dict[str, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    digests: dict[FileName, str]


class RunnerFacts(Record):
    """`built_for` is the highest ISA level that a source build has kernels for, where its options lowered that.

    `libc` is the C library that the bundle brings with it, in the place of its target's own. `program` is
    "runner" for ours, and else the user's. `kleidiai` says whether ONNX Runtime's is `switchable` by a session key.
    """

    digest: str
    runtime: str = "executorch"
    runtime_version: str
    platform: str
    compiler: str
    built_for: Isa | None = None
    libc: str | None = None
    program: FileName = "runner"
    kleidiai: Literal["switchable", "fixed", "absent"] = "fixed"
    protocol: PositiveInt = 1

    @property
    def selects_isa(self) -> bool:
        """Whether the runner can hide CPU features from its runtime."""
        on_a_mac = self.platform == "darwin-arm64" and self.protocol >= 2
        return self.program == "runner" and (on_a_mac or self.platform in ARM_LINUX_PLATFORMS)


class RunnerBundle(Document):
    noun = "runner bundle"

    facts: RunnerFacts
    provenance: dict[str, str] = Field(default_factory=dict)
    digests: dict[FileName, str]


class LinkedFiles(Document):
    """`paths` are the files to link, within the folder. What a source includes lies where it looks for that."""

    noun = "list of files to link"

    paths: tuple[Annotated[str, StringConstraints(pattern=r"^\d+(/([^/.]|\.[^/.]|\.\.[^/])[^/]*)+$")], ...]


class Procedure(Record):
    """How a user's program is run. `runs` are all that are kept, and `warmup` is for each process."""

    runs: PositiveInt | None = None
    warmup: NonNegativeInt = 10
    args: tuple[str, ...] = ()


class SideFiles(Record):
    """One side of one case: the folders under models/ and runners/, or why there are none.

    `runtime_version` is the release whose wheel `build` is to make the runner from. A runner from sources has none.
    `link` names the folder under links/ with the user's files for that runner, where the export could not build it.
    `native_runner` is for the samples that an emulator has no time for. `backends` are those of the model.
    """

    model: FileName | None = None
    runtime_version: str | None = None
    link: FileName | None = None
    runner: FileName | None = None
    native_runner: FileName | None = None
    backends: tuple[str, ...] = ()
    procedure: Procedure | None = None
    failure: Failure | None = None
    notes: tuple[str, ...] = ()
    # Its case's `settings_digest` when it was exported.
    settings: str | None = None

    @property
    def exported(self) -> str:
        """Stands for what the export settled. Each machine may build a wheel's runner for itself."""
        return files.digest_value([self.model, self.runtime_version or self.runner, self.link, self.settings])[:16]


class Sides(Document):
    noun = "list of exported sides"

    cases: dict[FileName, dict[SideName, SideFiles]]

    @property
    def lack_runners(self) -> bool:
        return any(not (side.runner or side.failure) for sides in self.cases.values() for side in sides.values())
