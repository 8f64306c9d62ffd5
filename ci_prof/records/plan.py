"""The plan: every decision that is made before measuring, so that shards need not see each other."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, PositiveFloat, PositiveInt

from ci_prof import files
from ci_prof.records.artifacts import Procedure
from ci_prof.records.base import Document, Failure, FileName, Record
from ci_prof.records.cases import Acceptance, Case, Gates, Look, Revision, SideName, State, Verdict
from ci_prof.records.devices import Access, Match, Readiness, Rental, Tuning, Waits
from ci_prof.records.history import Point
from ci_prof.records.metrics import MetricName
from ci_prof.records.results import Baseline, SideResult
from ci_prof.records.work import CostProfile

PairingChoice = Literal["auto", "lockstep", "process-pairs"]
Platform = Literal["linux-x86_64", "linux-aarch64", "darwin-arm64", "android-arm64"]
# What every SME2 processor on sale has.
DEFAULT_VECTOR_BITS = 512
EMULATED_SAMPLES_S = 30
# How each error rate is divided. The early looks share their part, and the last has most, since it decides close cases.
LOOK_PARTS: dict[Look, float] = {"early": 0.28, "last": 0.6, "overtime": 0.12}
UNCHANGED_PARTS: dict[Look, float] = {"early": 0.24, "last": 0.7, "overtime": 0.06}
# How often a real change of just the threshold may be called `unchanged`.
MISS_RATE = 0.05


class Policy(Record):
    """What fails the check. Regressed and failed cases always do, unless it is `report_only`."""

    fail_on: tuple[Verdict | State, ...]
    report_only: bool
    false_alarm_pct: PositiveFloat


class Design(Record):
    """A case's part of the false-alarm rate.

    `alphas` are the two-sided error rates of its noisy metrics. Paired measuring looks at the data after each number
    of launches in `looks`. The last look is at the most launches, or earlier when the budget ends.
    """

    alphas: dict[MetricName, Annotated[float, Field(gt=0, lt=1)]]
    looks: tuple[PositiveInt, ...] = Field(min_length=2)

    def alpha(self, metric: MetricName, look: Look | None = None) -> float:
        """The rate for an interval at that look; with None, at a metric's only one.

        A run that stopped early is judged as at the last look too: what was sure at the early one stays sure at a
        higher rate. A metric without a gate raises no alarm, and is shown at latency's rate.
        """
        whole = self.alphas.get(metric, self.alphas["latency"])
        return whole * self._part(look, LOOK_PARTS)

    def alpha_of_unchanged(self, look: Look | None = None) -> float:
        """Two-sided, so that a change at the threshold ends `unchanged` at MISS_RATE over all looks."""
        return 2 * MISS_RATE * self._part(look, UNCHANGED_PARTS)

    def _part(self, look: Look | None, parts: Mapping[Look, float]) -> float:
        return 1 if look is None else parts[look] / (len(self.looks) - 1 if look == "early" else 1)


# When an emulator does all of a model's arithmetic, and so has its outputs.
Computing = Literal["always", "to-compare", "if-quick"]


class Measuring(Record):
    """A budget that `stretches` grows to fit a model that is too slow for it.

    A case that is not `timed` is only observed, as every emulated one is.
    """

    budget_s: PositiveFloat
    stretches: bool
    timeout_s: PositiveFloat
    pairing: PairingChoice
    timed: bool = True
    reuse_counts: bool = True
    # A user's logging build is run once, for the kernels that it names.
    logs_kernels: bool = False
    # The `runs` and `warmup` of a user's program on both sides, where they are not each side's own to choose.
    counts: Procedure | None = None
    # Whether measuring goes on past the budget while an estimate is over a gate and undecided.
    overtime: bool = True
    # How long each side's samples may take under an emulator.
    emulated_samples_s: PositiveFloat = EMULATED_SAMPLES_S
    # Whether an emulator is to compute the outputs even where that is slow.
    computing: Computing = "to-compare"
    # How long each side of a timed case then runs without pause.
    sustained_s: PositiveFloat | None = None


class TargetSpec(Record):
    """`platform` is what its runner is built for; None leaves that to the machine that builds."""

    kind: str = "local"
    runs_on: tuple[str, ...] = ()
    required: bool = True
    platform: Platform | None = None
    # The processor of its devices, where the machine that builds cannot ask them.
    machine: Literal["aarch64"] | None = None
    vector_bits: PositiveInt = DEFAULT_VECTOR_BITS
    # A larger model is not emulated.
    max_model_bytes: float | None = None
    # The longest that one emulated pass of a side may take.
    max_time_s: PositiveFloat | None = None
    # What its work is priced by, if not by the built-in profiles.
    profiles: tuple[CostProfile, ...] = ()
    serial: str | None = None
    remote: str | None = None
    access: Access = Field(default_factory=Access)
    rental: Rental | None = None
    # Its device has just been acquired, so it is waited for even if it has never answered.
    is_starting: bool = False
    match: Match = Field(default_factory=Match)
    cache_bytes: float = 4e9
    ready: Readiness = Field(default_factory=Readiness)
    waits: Waits = Field(default_factory=Waits)
    tuning: Tuning = Field(default_factory=Tuning)
    # For `doctor`, whose smoke test is how a device comes back into use.
    even_if_set_aside: bool = False

    @property
    def secrets(self) -> tuple[str, ...]:
        """The variables that reaching it takes."""
        own = (self.access.key_from, self.access.known_hosts_from, *(self.rental.needs if self.rental else ()))
        return tuple(dict.fromkeys(filter(None, own)))


class PlannedCase(Record):
    case: Case
    sides: tuple[SideName, ...]
    target: TargetSpec
    gates: Gates
    design: Design
    measuring: Measuring
    # Stored baselines, oldest first, for a plan that has no base to measure.
    history: tuple[Baseline, ...] = ()
    # Further jobs, which only tell how much jobs vary.
    earlier: tuple[Point, ...] = ()
    history_failure: Failure | None = None
    # The plan has a base, and the base lacks this case.
    added: bool = False
    # The base has the model and no check of it, so the case is measured even if its sides are identical.
    untried: bool = False
    # The base's case, where the change altered a part of it, or where this is a `pair` of two cases of head.
    base_case: Case | None = None
    pair: bool = False
    # The cases that bring the other kind of evidence on this model: timed ones for an emulated case, and the reverse.
    twins: tuple[str, ...] = ()
    accepted: Acceptance | None = None
    # In a nightly sweep, the commit that is this case's base.
    reference: str | None = None
    # The workflow's job that measures it.
    shard: FileName | None = None

    @property
    def stored_base(self) -> SideResult | None:
        return self.history[-1].result if self.history else None

    @property
    def goes_on(self) -> bool:
        """Whether an undecided estimate gets overtime. A pair has no gate to pass."""
        return self.measuring.overtime and not self.pair

    @property
    def runs_alike(self) -> bool:
        """Whether the same files would do the same on both sides."""
        parts = {"threads", "isa", "cores", "kleidiai", "runner"}
        return self.case_of("base").model_dump(include=parts) == self.case.model_dump(include=parts)

    @property
    def settings_digest(self) -> str:
        """Of what decides which figures a result has. The device, the budget and the other cases are no part of it."""
        records = (self.case, self.base_case, self.gates)
        written = [each and each.model_dump(mode="json") for each in records]
        return files.digest_value([written, self.target.vector_bits, self.measuring.sustained_s])[:16]

    def case_of(self, side: SideName) -> Case:
        return self.base_case if side == "base" and self.base_case else self.case


class PrivateStore(Record):
    """The user's commands that take a file to their own storage and back, and the variables that `put` needs."""

    put: str
    get: str
    needs: tuple[str, ...] = ()


class Plan(Document):
    noun = "plan"

    created_at: AwareDatetime
    base: Revision | None
    head: Revision
    policy: Policy
    skip_identical: bool
    # Of head's config, so that a run is not resumed under another.
    config_digest: str | None = None
    cases: tuple[PlannedCase, ...] = Field(min_length=1)
    # The arguments of the command that repeats this run, and apart from them its --only patterns.
    reproduce: tuple[str, ...]
    only: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # A sweep measures head for the history even if it is identical to the base, and confirms each change.
    sweep: bool = False
    private: PrivateStore | None = None
