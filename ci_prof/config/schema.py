"""The types of ci_prof.yaml. The JSON Schema is generated from them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, GetJsonSchemaHandler, JsonValue, field_validator, model_validator
from pydantic_core import CoreSchema

from ci_prof.config.gates import GatesSection
from ci_prof.config.values import Budget, OneOrMore, Percent, Seconds, Section, key_error, one_of
from ci_prof.records.artifacts import RELEASE_PATTERN
from ci_prof.records.cases import Backend, Precision
from ci_prof.records.plan import PairingChoice

ZooName = Literal["toy_cnn", "conv_stack", "linear", "mlp", "encoder"]
TargetKind = Literal["local"]
FailOn = Literal[
    "inconclusive", "no-baseline", "incomparable", "skipped",
    "added", "removed", "base-failed", "short-history", "other-environment", "short-budget",
]  # fmt: skip
PassOn = Literal["base-failed"]
_AlwaysFails = Literal["regressed", "failed"]

Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Precisions = Annotated[OneOrMore[Annotated[Precision, one_of(Precision)]], Field(min_length=1)]
Backends = Annotated[OneOrMore[Annotated[Backend, one_of(Backend)]], Field(min_length=1)]
Threads = Annotated[OneOrMore[Annotated[int, Field(ge=1, le=256)]], Field(min_length=1)]


class ModelSection(Section):
    """One model. It comes from `source`, `zoo`, `pte` or `command`; text alone is taken as `source`."""

    source: Text | None = None
    """`module:function`, which returns `(module, example_inputs)`. Also `zoo:NAME` and `pte:FILE`."""
    zoo: Annotated[ZooName, one_of(ZooName)] | None = None
    """A bundled model."""
    pte: Text | None = None
    """A ready .pte, or with `command`, the one that it writes."""
    command: Text | None = None
    """A shell command that writes the .pte, into `$CI_PROF_OUTPUT` unless `pte` says where."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the `source` function or the bundled model."""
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
    targets: Annotated[OneOrMore[Text], Field(min_length=1)] | None = None
    """The targets to run on, if not all."""
    gates: GatesSection = Field(default_factory=GatesSection)
    """This model's own gates."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        data = {"source": data} if isinstance(data, str) else data
        if isinstance(data, dict) and isinstance(data.get("source"), str):
            kind, _, rest = data["source"].partition(":")
            if kind in ("zoo", "pte") and kind not in data:
                return {**data, "source": None, kind: rest.strip()}
        return data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": "string"}]}

    @property
    def exported_by_us(self) -> bool:
        return bool(self.source or self.zoo)

    @field_validator("source")
    @classmethod
    def _names_a_function(cls, source: str) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", source) or source.partition(":")[0].endswith(".py"):
            hint = "Put a ready model under `pte`." if source.endswith(".pte") else "Write it as my_app.models:build."
            raise ValueError(f"'{source}' is not module:function. {hint}")
        return source

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        origins = [key for key in ("source", "zoo", "command") if getattr(self, key)]
        origins += ["pte"] if self.pte and not self.command else []
        if not origins:
            raise ValueError("say where the model comes from, with source, zoo, pte or command.")
        if len(origins) > 1:
            raise key_error(origins[1], f"the model already comes from `{origins[0]}`. Keep one of the two.")
        for key in ("data", "inputs", "outputs", "etrecord"):
            if getattr(self, key) and not self.pte:
                raise key_error(key, "this key goes with `pte`. Add that, or remove this.")
        if self.args and not self.exported_by_us:
            raise key_error("args", "this key goes with `source` or `zoo`. Remove it.")
        for key in ("precision", "backend"):
            if origins == ["pte"] and len(getattr(self, key) or ()) > 1:
                raise key_error(key, f"a ready .pte has one {key}. List each file as a model of its own.")
        return self


class TargetSection(Section):
    """Where models run."""

    kind: Annotated[TargetKind, one_of(TargetKind)] = "local"
    """`local` is the machine that runs ci_prof."""
    runs_on: OneOrMore[Text] = Field(default=(), alias="runs-on")
    """The runner labels that `ci_prof plan` gives this target's job."""


class MatrixSection(Section):
    """Every model runs in every combination. `precision` and `backend` apply to `source` and `zoo` models."""

    precision: Precisions = ("fp32",)
    """`int8` is static, and `int4` is in groups of 32."""
    backend: Backends = ("xnnpack",)
    """`portable` uses no delegate."""
    threads: Threads = (1,)
    """The size of the thread pool."""


class OverrideSection(Section):
    """Gates for some cases."""

    cases: OneOrMore[Text]
    """Case ids, model names or globs."""
    gates: GatesSection
    """Applied after the global gates and the model's."""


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
    executorch: Text | None = None
    """The ExecuTorch release that the runner is built on. Without it, the one that exports the models."""
    baselines: Text = "baselines"
    """The folder of stored baselines."""

    @field_validator("executorch")
    @classmethod
    def _is_a_release(cls, version: str) -> str:
        if not re.fullmatch(RELEASE_PATTERN, version):
            raise ValueError(f"'{version}' is not a release. Write all three numbers, such as 1.5.1.")
        return version


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}
