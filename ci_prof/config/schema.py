"""The types of ci_prof.yaml. The JSON Schema is generated from them."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ci_prof.config.gates import GatesSection
from ci_prof.config.models import Backends, ExpectSection, ModelSection, Precisions
from ci_prof.config.private import PrivateSection
from ci_prof.config.runners import PairSection, RunnerSection
from ci_prof.config.suites import AcceptedSection, SuiteName, SuiteSection
from ci_prof.config.targets import TargetSection
from ci_prof.records.plan import EMULATED_SAMPLES_S, PairingChoice
from ci_prof.runtimes import RUNTIMES
from ci_prof.runtimes.protocol import RuntimeSection
from ci_prof.sections.values import (
    Budget,
    Isas,
    OneOrMore,
    Percent,
    Seconds,
    Section,
    Text,
    Threads,
    key_error,
    one_of,
    with_keys,
)

FailOn = Literal[
    "inconclusive", "no-baseline", "incomparable", "skipped",
    "added", "removed", "base-failed", "short-history", "other-environment", "short-budget", "isa-unavailable",
    "unproven", "too-large", "no-credentials", "other-inputs", "trade-off", "placement-only", "no-accelerator",
]  # fmt: skip
PassOn = Literal["base-failed", "other-inputs"]
_AlwaysFails = Literal["regressed", "failed"]


class MatrixSection(Section):
    """Every model runs in every combination. `precision` and `backend` apply to those that ci_prof exports."""

    precision: Precisions = ("fp32",)
    """`int8` is static, and `int4` is in groups of 32."""
    backend: Backends = ("xnnpack",)
    """`portable` uses no delegate. Those after `coreml` are only for a model that comes as a file."""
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


class MeasureSection(Section):
    """How long and how each case is measured."""

    budget: Budget = Field(default="auto", validate_default=True)
    """The time to measure one case, unless it is then over a gate and undecided. `auto` follows the model's speed."""
    timeout: Seconds = Field(default="2min", validate_default=True)
    """A load or an inference that takes longer counts as hung."""
    emulated_samples: Seconds = Field(default=f"{EMULATED_SAMPLES_S}s", validate_default=True)
    """How long each side's samples run under emulation. The rest run natively."""
    pairing: Annotated[PairingChoice, one_of(PairingChoice)] = "auto"
    """`auto` is lockstep, or process pairs when two copies do not fit in memory."""


class PolicyKeys(Section):
    """The top-level keys that say what fails the check."""

    fail_on: OneOrMore[Annotated[FailOn | _AlwaysFails, one_of(FailOn, _AlwaysFails)]] = ()
    """The verdicts and states that fail the check, besides `regressed`, `failed` and those of `pass_on`."""
    pass_on: OneOrMore[Annotated[PassOn, one_of(PassOn)]] = ()
    """Of `base-failed` and `other-inputs`, which fail the check by default, those that should not."""
    report_only: bool = False
    """Report every verdict, and exit with 0 whatever it is."""
    false_alarms: Percent = Field(default="1%", validate_default=True)
    """The most that noise may fail a pull request, over all its cases. From 0.001% to 20%."""

    @field_validator("false_alarms")
    @classmethod
    def _is_a_usable_rate(cls, percent: float) -> float:
        if not 0.001 <= percent <= 20:
            raise ValueError("choose a rate from 0.001% to 20%.")
        return percent


@with_keys(
    {
        name: (each.section, Field(default_factory=each.section, description=each.about_section))
        for name, each in RUNTIMES.items()
    },
    before="runners",
)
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
    runners: dict[Text, RunnerSection] = Field(default_factory=dict)
    """Programs of your own that take the place of our runner, by name."""
    pairs: tuple[PairSection, ...] = ()
    """Cases that `ci_prof run` sets against each other."""
    private: PrivateSection | None = None
    """Keeps models and tensors off GitHub."""
    export_runs_on: OneOrMore[Text] = ()
    """The labels of the runner that exports and builds, if not a hosted one. `ci_prof init` writes them."""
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
    """Slowdowns and losses of accuracy that are intended."""

    @property
    def secrets(self) -> list[str]:
        own = self.private.needs if self.private else ()
        return sorted({*own, *(name for model in self.models.values() for name in model.needs)})

    @property
    def device_secrets(self) -> list[str]:
        return sorted({name for target in self.targets.values() for name in target.secrets})

    @model_validator(mode="after")
    def _no_export_gets_an_ssh_key(self) -> Self:
        for name in sorted({*self.secrets} & {str(target.key_from) for target in self.targets.values()}):
            raise key_error("targets", f"{name} is a machine's key, which no export may have. Take it out of `needs`.")
        return self

    @property
    def runtimes(self) -> dict[str, RuntimeSection]:
        return {name: getattr(self, name) for name in RUNTIMES}

    def logs_kernels(self, runner: str | None) -> bool:
        return runner in self.runners and self.runners[runner].mode == "xnntrace"

    def suite(self, name: str | None) -> SuiteSection:
        return self.suites.get(name or "", SuiteSection())
