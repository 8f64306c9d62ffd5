"""Exports and measures candidates with the stages of a check, all in one run folder, from which a later run resumes."""

import contextlib
import logging
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files, progress
from ci_prof.commands.tuning import time_limit
from ci_prof.commands.tuning.search import Idea
from ci_prof.commands.tuning.subject import TunedModel
from ci_prof.commands.tuning.time_limit import TimeLimit
from ci_prof.compare import tuning
from ci_prof.errors import CiProfError, ExitCode, InputError
from ci_prof.measure.case_run import OwnFunction
from ci_prof.pipeline import building, exporting, measuring, reporting
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.layers import LAYERS_FILE, Sketches
from ci_prof.records.plan import PlannedCase
from ci_prof.records.run_folder import RunFolder
from ci_prof.records.tuning import ORIGINAL, Candidate, Fidelity

FINGERPRINT_FILE = "fingerprint.txt"
# The original alone is run only to learn what it is, and roughly how long it takes.
FIRST_LOOK_S = 1
# A comparison ends as soon as it is clear, and at the latest after about this many launches of two like sides.
MOST_LAUNCHES, LEAST_BUDGET_S = 40, 20
# A second measurement is given this many times what the first took.
HEADROOM = 1.5
_PACKAGE = Path(__file__).parents[2]


class OriginalError(CiProfError):
    """The original does not export or run, so there is nothing to compare with."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message, failure.evidence)
        self.kind, self.exit_code = failure.kind, ExitCode(failure.exit_code)


@dataclass
class Workbench:
    subject: TunedModel
    folder: RunFolder
    options: Options
    limit: TimeLimit
    own_function: OwnFunction
    # In the order in which they were tried, the original first.
    candidates: dict[str, Candidate] = field(default_factory=dict)
    judged: dict[str, CaseComparison] = field(default_factory=dict)
    resumed: int = 0
    _planned: dict[str, PlannedCase] = field(default_factory=dict)
    _sides: dict[str, dict[SideName, SideFiles]] = field(default_factory=dict)
    # Each export of this run, by its recipe without the threads: a side for each phase.
    _exports: dict[str, list[SideFiles]] = field(default_factory=dict)

    def start(self, original: Idea, likely: Sequence[Idea]) -> CaseComparison:
        """Runs the original alone. Earlier results stay if they are of this very model, on this very device.

        Where there are none, the `likely` ideas are exported along with it.
        """
        earlier = files.read_or_empty(self.folder.path / FINGERPRINT_FILE) if self._load_earlier() else ""
        with time_limit.within(self.limit.left_s):
            self._export([original, *(() if earlier else likely)])
            paired = self.subject.against_original(ORIGINAL, original.recipe)[0]
            alone = paired.replace(
                sides=("head",),
                base_case=None,
                pair=False,
                gates=paired.gates.replace(accuracy=None),
                measuring=paired.measuring.replace(budget_s=FIRST_LOOK_S, stretches=False, overtime=False),
            )
            self._enter(alone, {"head": self._exports[_export_key(original)][0]})
            case = self._measure(alone)
        if case.failure:
            raise OriginalError(case.failure)
        if case.untimed:
            why = "is a software GPU" if case.untimed.ran else "is not in the runner"
            raise InputError(
                f"{self.subject.case.id} cannot be timed or tuned here, since {case.untimed.name} {why}. "
                "Name a --target that has the device, or tune the model on the CPU."
            )
        if case.outcome != "measured":
            raise InputError(f"{self.subject.case.id} cannot be tuned here: {case.reason}.")
        if earlier != (fingerprint := self._fingerprint(case)):
            if earlier:
                progress.step("Starting again, since the model, its samples, the device or a setting has changed")
            self._drop_earlier()
            files.write_text(self.folder.path / FINGERPRINT_FILE, fingerprint)
        found = tuning.candidate(ORIGINAL, original.recipe, case, exact=True)
        self.candidates[ORIGINAL] = found.replace(
            change_pct=0.0, interval_pct=(0.0, 0.0), speed=None, accurate=True, accuracy=Fidelity(state="original")
        )
        return case

    def try_all(self, ideas: Sequence[Idea]) -> list[Candidate]:
        new = [idea for idea in ideas if idea.name not in self.candidates]
        for idea in new:
            if self._is_measured(idea.name) and not self._is_calibrated(idea):
                self._keep_earlier(idea)
        if new := [idea for idea in new if idea.name not in self.candidates]:
            with time_limit.within(self.limit.left_s - self._reserve_s()):
                self._export(new)
        for idea in new:
            self._try(idea)
        return [self.candidates[idea.name] for idea in ideas]

    def sensitive_layers(self, idea: Idea) -> list[str]:
        noted = self._noted(idea.name)
        return tuning.sensitive_layers(noted, idea.recipe.precision) if noted else []

    def measure_again(self, leader: Candidate) -> Candidate:
        """Its speed afresh, and its other phases. A count is exact, so only the phases are added to that."""
        main, *phases = self.subject.against_original(leader.name, leader.recipe)
        wanted = {each.case.id: each for each in phases}
        if not self.subject.is_emulated:
            wanted = {leader.name: main.replace(case=main.case.replace(id=f"{leader.name}.again"))} | wanted
        for place, (first_id, planned) in enumerate(wanted.items()):
            share_s = self.limit.left_s / (len(wanted) - place) / HEADROOM
            planned = self._budgeted(planned.replace(gates=planned.gates.replace(accuracy=None)), share_s)
            is_main, is_hurried = first_id == leader.name, planned.measuring.budget_s >= share_s
            # The samples have vouched for its outputs, where there are any.
            if self.subject.section.samples:
                planned = planned.replace(gates=planned.gates.replace(output_tolerance_pct=None))
            self._enter(planned, self._sides[first_id])
            if self._is_measured(planned.case.id):
                case = self._judge(planned)
            else:
                with time_limit.within(self.limit.left_s):
                    case = self._measure(planned)
                if is_main and is_hurried and case.deciding and case.deciding.verdict == "inconclusive":
                    self.folder.discard_result(case.id)
                    del self.judged[case.id]
                    raise time_limit.OutOfTime
            leader = _with_second(leader, case, is_main=is_main)
        self.candidates[leader.name] = leader
        return leader

    def original_latency_ns(self) -> float | None:
        """Over all of its turns in lockstep, or else from its run alone."""
        phase = self.subject.case.phase
        latencies = (case.metric("latency") for case in self.judged.values() if case.case.phase == phase)
        paired = [each.base for each in latencies if each and each.base]
        return statistics.median(paired) if paired else self.candidates[ORIGINAL].latency_ns

    def write_details(self) -> None:
        """The usual report of all comparisons, with their operators."""
        cases = [self._planned[name] for name in self.judged]
        reporting.save(reporting.judge(self.subject.plan, cases, self.folder), self.folder)

    def _export(self, ideas: Sequence[Idea]) -> None:
        """In one plan, so that the export stage can work on them side by side."""
        missing = {_export_key(idea): idea for idea in ideas if _export_key(idea) not in self._exports}
        if not missing:
            return
        cases = {key: self.subject.against_original(idea.name, idea.recipe) for key, idea in missing.items()}
        alone = [each.replace(sides=("head",), base_case=None, pair=False) for own in cases.values() for each in own]
        project = self.subject.project_with({idea.name: idea.recipe for idea in missing.values()})
        plan = self.subject.plan.replace(cases=tuple(alone))
        with _without_warnings():
            _, sides = exporting.export_models(plan, project, None, self.options, self.folder)
        self._exports |= {key: [sides.cases[each.case.id]["head"] for each in own] for key, own in cases.items()}

    def _try(self, idea: Idea) -> None:
        heads, bases = self._exports[_export_key(idea)], next(iter(self._exports.values()))
        if self._is_measured(idea.name) and self._sides[idea.name]["head"].model == heads[0].model:
            self._keep_earlier(idea)
            return
        if twin := self._twin(idea, heads[0]):
            self.candidates[idea.name] = Candidate(name=idea.name, recipe=idea.recipe, same_as=twin)
            return
        cases = self.subject.against_original(idea.name, idea.recipe)
        for name in (f"{idea.name}.again", *(each.case.id for each in cases)):
            self.folder.discard_result(name)
        for planned, base, head in zip(cases, bases, heads, strict=True):
            self._enter(planned, {"base": base, "head": head})
        # If it takes the lead, there must be time to measure it again.
        own_share_s = self.limit.left_s / (1 + HEADROOM * self._second_measurements)
        allowed_s = min(own_share_s, self.limit.left_s - self._reserve_s())
        with time_limit.within(allowed_s):
            case = self._measure(self._budgeted(cases[0]))
            if cases[0].measuring.stretches and _is_promising_but_cut_short(case):
                case = self._measure(cases[0])
        self.candidates[idea.name] = self._candidate(idea, case)

    def _twin(self, idea: Idea, side: SideFiles) -> str | None:
        """The earlier candidate that has the same files and runs alike."""
        for name, each in self.candidates.items():
            is_same = name in self._sides and side.model and self._sides[name]["head"].model == side.model
            if is_same and each.recipe.threads == idea.recipe.threads:
                return name
        return None

    def _keep_earlier(self, idea: Idea) -> None:
        """It is judged anew, since the flags may now allow another loss."""
        planned = self.subject.against_original(idea.name, idea.recipe)[0]
        self._planned[idea.name] = planned
        self.candidates[idea.name] = self._candidate(idea, self._judge(planned))
        self.resumed += 1

    def _candidate(self, idea: Idea, case: CaseComparison) -> Candidate:
        """Its recipe leaves out the rewrites that changed nothing, which gives the same model."""
        if failure := _failure(case):
            return Candidate(name=idea.name, recipe=idea.recipe, failure=failure)
        noted = self._noted(idea.name)
        idle = set(noted.idle_rewrites if noted else ()) - set(self.subject.recipe.rewrites)
        recipe = idea.recipe.replace(rewrites=tuple(name for name in idea.recipe.rewrites if name not in idle))
        return tuning.candidate(idea.name, recipe, case, exact=idea.exact)

    def _noted(self, name: str) -> Sketches | None:
        path = self.folder.models / str(self._sides[name]["head"].model) / LAYERS_FILE
        return Sketches.load(path) if path.exists() else None

    def _budgeted(self, planned: PlannedCase, most_s: float | None = None) -> PlannedCase:
        """Unless the user has set a budget, it follows the original's speed, so that a slow candidate is cut short."""
        budget_s = planned.measuring.budget_s
        if planned.measuring.stretches:
            figures = {each.name: each.head for each in self.judged[ORIGINAL].metrics}
            launch_ns = figures.get("load_time", 0) + figures.get("first_inference", 0) + figures.get("latency", 0)
            # A pass through a scenario is far longer than its step, and only the measuring stage knows by how much.
            if planned.case.phase and most_s is None:
                return planned
            budget_s = max(LEAST_BUDGET_S, 2 * MOST_LAUNCHES * launch_ns / 1e9)
            budget_s = budget_s if most_s is None else max(budget_s, 3 * self._longest_s())
        budget_s = max(0.001, min(budget_s, most_s)) if most_s is not None else budget_s
        return planned.replace(measuring=planned.measuring.replace(budget_s=budget_s, stretches=False))

    def _longest_s(self) -> float:
        """What it took to measure the leader."""
        leader = tuning.leader(list(self.candidates.values()))
        return self.judged[leader.name].measuring_s if leader else 0

    @property
    def _second_measurements(self) -> int:
        return len(self.subject.plan.cases) - self.subject.is_emulated

    def _reserve_s(self) -> float:
        return HEADROOM * self._second_measurements * self._longest_s()

    def _enter(self, planned: PlannedCase, sides: dict[SideName, SideFiles]) -> None:
        self._planned[planned.case.id], self._sides[planned.case.id] = planned, sides

    def _measure(self, planned: PlannedCase) -> CaseComparison:
        self._save()
        building.build(self.folder, only=[planned.case.id])
        measuring.measure(self.subject.plan, [planned], self.folder, own_function=self.own_function)
        return self._judge(planned)

    def _judge(self, planned: PlannedCase) -> CaseComparison:
        (case,) = reporting.judge(self.subject.plan, [planned], self.folder).cases
        self.judged[case.id] = case
        return case

    def _save(self) -> None:
        self.subject.plan.replace(cases=tuple(self._planned.values())).save(self.folder.plan_file)
        Sides(cases=self._sides).save(self.folder.sides_file)

    def _is_measured(self, name: str) -> bool:
        """A candidate whose device failed is tried again, and so is one whose files are damaged or gone."""
        try:
            result = self.folder.result(name) if name in self._sides else None
        except InputError:
            return False
        failure = result and (result.head_failure or result.base_failure)
        models = [self.folder.models / side.model for side in self._sides.get(name, {}).values() if side.model]
        return result is not None and not (failure and failure.blames_device) and all(map(Path.is_dir, models))

    def _is_calibrated(self, idea: Idea) -> bool:
        """The original tells nothing of the calibration's samples, so only a new export shows whether they changed."""
        return bool(self.subject.section.calibration) and idea.recipe.precision in tuning.STATIC_PRECISIONS

    def _load_earlier(self) -> bool:
        """The original's files are removed, since the export stage would leave those of an equal program in place."""
        with contextlib.suppress(InputError, KeyError):
            planned, sides = {each.case.id: each for each in self.folder.plan().cases}, self.folder.sides().cases
            self._sides = {name: dict(sides[name]) for name in planned}
            self._planned = planned
            files.remove_folder(self.folder.models / str(sides[ORIGINAL]["head"].model))
            return True
        return False

    def _drop_earlier(self) -> None:
        for name in self._planned.keys() - {ORIGINAL}:
            del self._planned[name], self._sides[name]
        current = {side.model for own in self._exports.values() for side in own}
        for path in (*self.folder.models.glob("[!.]*"), *self.folder.cases.glob("[!.]*")):
            if path.name not in (*current, ORIGINAL):
                files.remove_folder(path)
        self._save()

    def _fingerprint(self, original: CaseComparison) -> str:
        """Of all that a candidate's result depends on, besides its recipe."""
        planned = self.subject.plan.cases[0]
        artifact = ModelArtifact.load(self.folder.models / str(self._sides[ORIGINAL]["head"].model) / ARTIFACT_FILE)
        parts = (planned.case, planned.target, artifact.facts, original.environment, original.head_runner)
        return files.digest_value(
            [
                [each and each.model_dump(mode="json") for each in parts],
                artifact.digests.get(LAYERS_FILE),
                self.subject.section.model_dump(mode="json", exclude={"gates"}),
                [self.options.budget_s, self.options.timeout_s, self.options.pairing],
                files.digest_code(_PACKAGE),
            ]
        )


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Each export would warn of every rewrite that it had no use for. The report has the original's warnings."""

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    progress.logger.addFilter(is_shown)
    try:
        yield
    finally:
        progress.logger.removeFilter(is_shown)


def _export_key(idea: Idea) -> str:
    return idea.recipe.model_dump_json(exclude={"threads"})


def _is_promising_but_cut_short(case: CaseComparison) -> bool:
    """A machine that has become busy since the original's first run fits too few launches into the budget."""
    latency = case.metric("latency")
    return bool(latency and latency.interval_pct is None and (latency.change_pct or 0) < 0)


def _failure(case: CaseComparison) -> Failure | None:
    skipped = None if case.outcome == "measured" else Failure(kind="skipped", message=case.reason, exit_code=0)
    return case.failure or skipped


def _with_second(leader: Candidate, case: CaseComparison, *, is_main: bool) -> Candidate:
    if failure := _failure(case):
        return leader.replace(failure=failure)
    if (right := tuning.fidelity(case, exact=True)).state == "wrong-outputs":
        return leader.replace(accuracy=right, accurate=False)
    if is_main:
        return tuning.with_speed(leader.replace(first_change_pct=leader.change_pct), case)
    change = case.metric(case.measure)
    return leader.replace(phases=leader.phases | ({str(case.case.phase): change} if change else {}))
