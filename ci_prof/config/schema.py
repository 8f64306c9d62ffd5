"""The types of ci_prof.yaml. The JSON Schema is generated from them."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, GetJsonSchemaHandler, JsonValue, field_validator, model_validator
from pydantic_core import CoreSchema

from ci_prof.config.gates import GatesSection
from ci_prof.config.runners import OnnxruntimeSection, PairSection, RunnerSection
from ci_prof.config.suites import AcceptedSection, SuiteName, SuiteSection
from ci_prof.config.targets import TargetSection
from ci_prof.config.values import (
    Budget,
    Definitions,
    Isas,
    OneOrMore,
    Percent,
    Seconds,
    Section,
    Text,
    Threads,
    key_error,
    one_of,
)
from ci_prof.records.artifacts import RELEASE_PATTERN
from ci_prof.records.cases import Backend, Isa, Precision, Runtime, Variant
from ci_prof.records.plan import PairingChoice

ZooName = Literal["toy_cnn", "conv_stack", "linear", "conv", "matmul", "mlp", "encoder"]
FailOn = Literal[
    "inconclusive", "no-baseline", "incomparable", "skipped",
    "added", "removed", "base-failed", "short-history", "other-environment", "short-budget", "isa-unavailable",
    "unproven",
]  # fmt: skip
MOST_SHAPES = 4
PassOn = Literal["base-failed"]
_AlwaysFails = Literal["regressed", "failed"]

Precisions = Annotated[OneOrMore[Annotated[Precision, one_of(Precision)]], Field(min_length=1)]
Backends = Annotated[OneOrMore[Annotated[Backend, one_of(Backend)]], Field(min_length=1)]
Sizes = Annotated[OneOrMore[Annotated[int, Field(ge=1, lt=2**31)]], Field(min_length=1)]


class ExpectSection(Section):
    """A KleidiAI kernel that must execute. Text alone is taken as `isa`."""

    isa: Annotated[Isa, one_of(Isa)] = "sme2"
    """The least level of the kernel. A case that runs at a lower level is not held to the rule."""
    operator: Text | None = None
    """A name or glob, as `ci_prof kernels` prints it. Every match must have the kernel; without it, one operator."""
    variant: Annotated[Variant, one_of(Variant)] | None = None
    """The kind of matrix multiplication."""
    kernel: Text | None = None
    """A part of the kernel's name."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return {"isa": data} if isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"enum": list(get_args(Isa))}]}


class ModelSection(Section):
    """One model, from `source`, `zoo`, `huggingface`, `pte`, `onnx` or `command`. Text alone is a `source`."""

    source: Text | None = None
    """`module:function`, which returns `(module, example_inputs)`. Also `zoo:`, `huggingface:`, `pte:` and `onnx:`."""
    zoo: Annotated[ZooName, one_of(ZooName)] | None = None
    """A bundled model."""
    huggingface: Text | None = None
    """A model of Hugging Face's hub, such as `microsoft/resnet-50`, or a folder that holds one."""
    pte: Text | None = None
    """A ready .pte, or with `command`, the one that it writes."""
    onnx: Text | None = None
    """A ready .onnx, or with `command`, the one that it writes. ONNX Runtime runs it."""
    command: Text | None = None
    """A shell command that writes the .pte, into `$CI_PROF_OUTPUT` unless `pte` says where."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the `source` function or a bundled or hub's model; sizes of an `onnx`'s free dimensions."""
    shapes: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w{0,30}$")], Sizes] = Field(default_factory=dict)
    """Arguments that take several sizes, such as `rows: [1, 64]`. Each combination is a case."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds random weights and inputs."""
    method: Text = "forward"
    """The method to measure."""
    data: OneOrMore[Text] = ()
    """The .ptd files of `pte`."""
    inputs: OneOrMore[Text] = ()
    """One .npy or raw .bin file for each tensor input of `pte`. Without them, inputs are generated."""
    outputs: OneOrMore[Text] = ()
    """One .npy or raw .bin file for each output of `pte`: what `inputs` should give."""
    etrecord: Text | None = None
    """The ETRecord of `pte`."""
    files: OneOrMore[Text] = ()
    """Files, folders or globs that the export reads and git does not hold. The base gets them from head."""
    precision: Precisions | None = None
    """Takes the place of the matrix's. For `pte` and `command`, it says what the file holds."""
    backend: Backends | None = None
    """Takes the place of the matrix's. For `pte` and `command`, it says what the file holds."""
    threads: Threads | None = None
    """Takes the place of the matrix's."""
    isa: Isas | None = None
    """Takes the place of the target's and the matrix's."""
    kleidiai: Annotated[OneOrMore[bool], Field(min_length=1)] = (True,)
    """For `onnx`: `[on, off]` runs it with and without KleidiAI."""
    session: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], Annotated[str, Field(pattern=r"^[^\s|\x00]+$")]] = Field(
        default_factory=dict
    )
    """For `onnx`: entries of the session's configuration."""
    runners: OneOrMore[Text] | None = None
    """Which of the config's `runners` run it, if not all of its runtime's. With `[]`, ours does."""
    targets: Annotated[OneOrMore[Text], Field(min_length=1)] | None = None
    """The targets to run on, if not all."""
    exclude: OneOrMore[Text] = ()
    """Ids or globs of this model's cases to leave out."""
    formerly: OneOrMore[Text] = ()
    """The model's earlier names, whose history it keeps."""
    gates: GatesSection = Field(default_factory=GatesSection)
    """This model's own gates."""
    expect: OneOrMore[ExpectSection] = ()
    """The kernels that must execute."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        data = {"source": data} if isinstance(data, str) else data
        if isinstance(data, dict) and isinstance(data.get("source"), str):
            kind, _, rest = data["source"].partition(":")
            if kind in ("zoo", "huggingface", "pte", "onnx") and kind not in data:
                return {**data, "source": None, kind: rest.strip()}
        return data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": "string"}]}

    @property
    def exported_by_us(self) -> bool:
        return bool(self.source or self.zoo or self.huggingface)

    @property
    def runtime(self) -> Runtime:
        return "onnxruntime" if self.onnx else "executorch"

    @property
    def ready_file(self) -> str | None:
        return self.pte or self.onnx

    @field_validator("source")
    @classmethod
    def _names_a_function(cls, source: str) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", source) or source.partition(":")[0].endswith(".py"):
            hint = "Put a ready model under `pte`." if source.endswith(".pte") else "Write it as my_app.models:build."
            raise ValueError(f"'{source}' is not module:function. {hint}")
        return source

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        origins = [key for key in ("source", "zoo", "huggingface", "command") if getattr(self, key)]
        origins += [key for key in ("pte", "onnx") if getattr(self, key)][bool(self.command) :]
        if not origins:
            raise ValueError("say where the model comes from, with source, zoo, huggingface, pte, onnx or command.")
        if len(origins) > 1:
            raise key_error(origins[1], f"the model already comes from `{origins[0]}`. Keep one of the two.")
        for key in ("data", "inputs", "outputs", "etrecord"):
            if getattr(self, key) and not (self.pte or (self.onnx and key in ("inputs", "outputs"))):
                raise key_error(key, "this key goes with `pte`. Add that, or remove this.")
        for key in {"kleidiai", "session"} & self.model_fields_set if not self.onnx else ():
            raise key_error(key, "this key goes with `onnx`. For ExecuTorch, `isa` chooses the kernels.")
        if "mlas.disable_kleidiai" in self.session:
            raise key_error(
                "session", "old releases ignore mlas.disable_kleidiai without a word. Write `kleidiai: off`."
            )
        for key in ("args", "shapes"):
            if getattr(self, key) and not (self.exported_by_us or self.onnx):
                raise key_error(key, "this key goes with `source`, `zoo`, `huggingface` or `onnx`. Remove it.")
        if len(self.shapes) > MOST_SHAPES:
            raise key_error("shapes", f"at most {MOST_SHAPES} arguments can vary. Move the others to `args`.")
        for key in ("precision", "backend"):
            if origins in (["pte"], ["onnx"]) and len(getattr(self, key) or ()) > 1:
                raise key_error(key, f"a ready file has one {key}. List each file as a model of its own.")
        return self


class MatrixSection(Section):
    """Every model runs in every combination. `precision` and `backend` apply to those that ci_prof exports."""

    precision: Precisions = ("fp32",)
    """`int8` is static, and `int4` is in groups of 32."""
    backend: Backends = ("xnnpack",)
    """`portable` uses no delegate."""
    threads: Threads = (1,)
    """The size of the thread pool. An emulated case has one thread."""
    isa: Isas = ("native",)
    """The ISA levels. `native` is whatever the target has."""


class OverrideSection(Section):
    """Gates and expected kernels for some cases."""

    cases: OneOrMore[Text]
    """Case ids, model names or globs."""
    gates: GatesSection = Field(default_factory=GatesSection)
    """Applied after the global gates and the model's."""
    expect: OneOrMore[ExpectSection] | None = None
    """Takes the place of the model's."""


class ExecutorchSection(Section):
    """The ExecuTorch that the runner is built on. Text alone is taken as `release`."""

    release: Text | None = None
    """A release, whose wheel is used. The other keys are for a build from sources."""
    checkout: Text | None = None
    """The folder of the sources. Without it, `EXECUTORCH_DIR`."""
    cmake: Definitions = Field(default_factory=dict)
    """CMake definitions, over ci_prof's own."""
    delegates: OneOrMore[Text] = ()
    """ExecuTorch's backends by name, such as `vulkan`, and folders with a CMakeLists.txt, such as `./my_backend`."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"release": data}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": "string"}]}

    @model_validator(mode="after")
    def _is_a_release_or_sources(self) -> Self:
        if self.release and not re.fullmatch(RELEASE_PATTERN, self.release):
            remedy = "Write all three numbers, such as 1.5.1, or put a folder under `checkout`."
            raise ValueError(f"'{self.release}' is not a release. {remedy}")
        if self.release and (self.checkout or self.cmake or self.delegates):
            raise key_error("release", "the other keys are for a build from sources. Keep this one or those.")
        return self


class MeasureSection(Section):
    """How long and how each case is measured."""

    budget: Budget = Field(default="auto", validate_default=True)
    """The most time to measure one case. `auto` follows the model's speed."""
    timeout: Seconds = Field(default="2min", validate_default=True)
    """A load or an inference that takes longer counts as hung."""
    pairing: Annotated[PairingChoice, one_of(PairingChoice)] = "auto"
    """`auto` is lockstep, or process pairs when two copies do not fit in memory."""


class PolicyKeys(Section):
    """The top-level keys that say what fails the check."""

    fail_on: OneOrMore[Annotated[FailOn | _AlwaysFails, one_of(FailOn, _AlwaysFails)]] = ()
    """The verdicts and states that fail the check, besides `regressed`, `failed` and `base-failed`."""
    pass_on: OneOrMore[Annotated[PassOn, one_of(PassOn)]] = ()
    """The states that fail the check by default, and should not."""
    report_only: bool = False
    """Report every verdict, and exit with 0 whatever it is."""
    false_alarms: Percent = Field(default="1%", validate_default=True)
    """The most that noise may fail a pull request, over all its cases."""

    @field_validator("false_alarms")
    @classmethod
    def _is_a_usable_rate(cls, percent: float) -> float:
        if not 0.001 <= percent <= 20:
            raise ValueError("choose a rate from 0.001% to 20%.")
        return percent


class Config(PolicyKeys):
    """The configuration of ci_prof. Paths are relative to this file."""

    json_schema: Text | None = Field(default=None, alias="$schema")
    """For editors; ci_prof does not read it."""
    models: Annotated[dict[Text, ModelSection], Field(min_length=1)]
    """The models to check, by name."""
    targets: Annotated[dict[Text, TargetSection], Field(min_length=1)] = Field(
        default_factory=lambda: {"local": TargetSection()}
    )
    """The targets, by name. Without this key there is one, `local`."""
    matrix: MatrixSection = Field(default_factory=MatrixSection)
    """The settings to combine."""
    gates: GatesSection = Field(default_factory=GatesSection)
    """The gates of every case."""
    overrides: tuple[OverrideSection, ...] = ()
    """Gates for chosen cases. Later entries win."""
    measure: MeasureSection = Field(default_factory=MeasureSection)
    """How each case is measured."""
    setup: Text | None = None
    """A shell command that installs a side's dependencies. It runs once a side, in a virtual environment of its own."""
    export_timeout: Seconds = Field(default="30min", validate_default=True)
    """The most time for `setup`, and for one export."""
    executorch: ExecutorchSection = Field(default_factory=ExecutorchSection)
    """Without this key, the checkout in `EXECUTORCH_DIR`, or else the release that exports the models."""
    onnxruntime: OnnxruntimeSection = Field(default_factory=OnnxruntimeSection)
    """Without this key, the checkout in `ONNXRUNTIME_DIR`, or else the installed release or a recent one."""
    runners: dict[Text, RunnerSection] = Field(default_factory=dict)
    """Programs of your own that take the place of our runner, by name."""
    pairs: tuple[PairSection, ...] = ()
    """Cases that `ci_prof run` sets against each other."""
    output: Text | None = None
    """The run folder of `ci_prof run`, unless --output names one."""
    baselines: Text = "baselines"
    """The folder of the baselines that are committed by hand."""
    data_branch: Annotated[str, Field(pattern=r"^\w+([./-]\w+)*$")] = "ci_prof-data"
    """The branch where the workflows store baselines."""
    max_distance: Annotated[int, Field(ge=0, le=1000)] = 20
    """How many commits back a baseline of the data branch may stand in for a base that has none."""
    suites: dict[SuiteName, SuiteSection] = Field(default_factory=dict)
    """Sets of cases, by name. The workflows run `pull-request` and `nightly`."""
    accepted: tuple[AcceptedSection, ...] = ()
    """Slowdowns that are intended."""

    def logs_kernels(self, runner: str | None) -> bool:
        return runner in self.runners and self.runners[runner].mode == "xnntrace"

    def suite(self, name: str | None) -> SuiteSection:
        return self.suites.get(name or "", SuiteSection())


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}
