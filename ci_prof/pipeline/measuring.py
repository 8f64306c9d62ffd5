"""The run stage: a result for each planned case. One case's failure never stops the others."""

import dataclasses
import functools
import random
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files, process, progress, targets
from ci_prof.compare.verdict import inputs, paired, settled
from ci_prof.errors import CiProfError, CredentialsError, HostMemoryError, InputError
from ci_prof.measure import availability
from ci_prof.measure import case as measure_case
from ci_prof.measure.case_run import CaseRun, OwnFunction
from ci_prof.measure.side_folders import SideFolders
from ci_prof.measure.timing import Referee
from ci_prof.pipeline import credentials, parallel, refitting
from ci_prof.pipeline.refitting import Opened
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.placement import Untimed
from ci_prof.records.plan import Plan, PlannedCase, TargetSpec
from ci_prof.records.results import CaseResult, Environment, Skip, same_work
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.targets import kind_of
from ci_prof.targets.local import free_memory_bytes
from ci_prof.targets.protocols import Session, Target
from ci_prof.targets.remote import rentals
from ci_prof.tools import host
from ci_prof.units import format_quantity, listed

# What an emulator takes, and how often it holds a model's files: as read, as packed, and as activations.
EMULATOR_BYTES, COPIES_OF_A_MODEL = 500_000_000, 3
PLACING_BUDGET_S = 0.1


def measure(
    plan: Plan,
    cases: Sequence[PlannedCase],
    folder: RunFolder,
    *,
    resume: bool = False,
    own_function: OwnFunction | None = None,
) -> None:
    """Other machines work at the same time. This one's own cases follow, since driving those would disturb them.

    Emulated cases come last, side by side, since nothing disturbs a count.
    """
    to_measure = [each for each in cases if "head" in each.sides and not (resume and _is_finished(each, folder))]
    run = _Run(plan, folder, folder.sides().cases, _Connections().connect, own_function=own_function)
    process.withhold(name for planned in to_measure for name in planned.target.secrets)
    # They describe results that are about to be replaced.
    for path in (folder.comparison_file, *folder.views, *folder.kit_files):
        path.unlink(missing_ok=True)
    for planned in to_measure:
        folder.discard_result(planned.case.id)
    to_measure.sort(key=lambda planned: (not kind_of(planned.target).remote, kind_of(planned.target).emulated))
    remote: dict[TargetSpec, list[parallel.Task]] = defaultdict(list)
    own: list[parallel.Task] = []
    emulated: list[parallel.Task] = []
    for number, planned in enumerate(to_measure, 1):
        kind, count = kind_of(planned.target), f" ({number} of {len(to_measure)})" if len(to_measure) > 1 else ""
        line = remote[planned.target] if kind.remote else emulated if kind.emulated else own
        line.append(functools.partial(run.case, planned, count))
    with rentals.kept() as unreleased:
        parallel.run([(tasks, run.connect(spec).capacity) for spec, tasks in remote.items()])
    for rental, problem in unreleased.items():
        _add_warning(folder, next(each.case.id for each in to_measure if each.target.rental == rental), problem)
    for task in own:
        task()
    parallel.run([(emulated, functools.partial(_emulators_at_once, folder))] if emulated else [])


def _add_warning(folder: RunFolder, case_id: str, warning: str) -> None:
    if result := folder.result(case_id):
        result.replace(warnings=(*result.warnings, warning)).save(folder.cases / case_id / RESULT_FILE)


def _emulators_at_once(folder: RunFolder) -> int:
    """One for each core, as far as the largest model fits in memory that many times."""
    sizes = [sum(path.stat().st_size for path in model.iterdir()) for model in folder.models.glob("*")]
    each_bytes = EMULATOR_BYTES + COPIES_OF_A_MODEL * max(sizes, default=0)
    return max(1, min(host.cores(), (free_memory_bytes(Path("/")) or each_bytes) // each_bytes))


@dataclass(frozen=True)
class _Connections:
    """Each target is connected once, whichever thread asks first."""

    known: dict[TargetSpec, Target] = dataclasses.field(default_factory=dict)
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def connect(self, spec: TargetSpec) -> Target:
        with self.lock:
            if spec not in self.known:
                self.known[spec] = targets.connect(spec)
            return self.known[spec]


def _is_finished(planned: PlannedCase, folder: RunFolder) -> bool:
    """A model that failed has its result. A case whose device failed has not, nor one whose files did not open."""
    try:
        result = folder.result(planned.case.id)
    except InputError:
        return False
    failure = result and result.head_failure
    return result is not None and not (failure and (failure.blames_device or result.head is None))


def from_files(plan: Plan, folder: RunFolder) -> Iterator[tuple[CaseResult, bool]]:
    """For each case, what its files tell, and whether that is all that a device would."""
    run = _Run(plan, folder, folder.sides().cases, targets.connect, builds_later=True)
    for planned in (each for each in plan.cases if "head" in each.sides):
        opened = run.open(planned)
        final = run.without_device(planned, opened)
        yield run.completed(final or _unmeasured(planned, opened), opened), final is not None


def _unmeasured(planned: PlannedCase, opened: Opened) -> CaseResult:
    head, base = opened["head"], opened.get("base")
    if isinstance(head, Failure) and head.kind == CredentialsError.kind:
        return CaseResult(case=planned.case, skip=Skip(state="no-credentials", reason=head.message))
    if isinstance(head, Failure):
        return CaseResult(case=planned.case, head_failure=head)
    known = base.unmeasured() if isinstance(base, SideFolders) else None
    result = CaseResult(case=planned.case, base=known, head=head.unmeasured())
    if kind_of(planned.target).emulated and head.artifact.facts.backends and not head.artifact.facts.placement:
        delegate = head.runtime.delegate(head.artifact.facts.backends[0]).title
        reason = f"only a device tells what {delegate} takes, and an emulator has none"
        if known and not (known.model.backends or planned.pair):
            return CaseResult(case=planned.case, head_failure=Failure.of(_moved_out_of_reach(planned, reason)))
        return result.replace(skip=Skip(state="no-accelerator", reason=reason))
    size, limit = head.artifact.facts.size_bytes, planned.target.max_model_bytes
    if limit is not None and size > limit:
        sizes = f"{format_quantity(size, 'bytes')}, and the target's `max-model` is {format_quantity(limit, 'bytes')}"
        return result.replace(skip=Skip(state="too-large", reason=f"it is too large to emulate: it has {sizes}"))
    return result


def _on_placement_alone(result: CaseResult, opened: Opened) -> CaseResult | None:
    """None where each side's runner has the backends of its model."""
    lacking = {name: side for name, side in opened.items() if isinstance(side, SideFolders) and side.lacking}
    if not lacking:
        return None
    side, base = lacking.get("head") or lacking["base"], opened.get("base")
    titles = listed([side.runtime.delegate(backend).title for backend in side.lacking])
    untimed = Untimed(why="no-backend", name=titles, sides=tuple(lacking))
    return result.replace(untimed=untimed, skip=None, base_failure=base if isinstance(base, Failure) else None)


@dataclass(frozen=True)
class _Run:
    plan: Plan
    folder: RunFolder
    sides: Mapping[str, Mapping[SideName, SideFiles]]
    connect: Callable[[TargetSpec], Target]
    builds_later: bool = False
    own_function: OwnFunction | None = None

    def case(self, planned: PlannedCase, count: str) -> None:
        with files.building(self.folder.cases / planned.case.id) as partial:
            opened = self.open(planned)
            try:
                result = self._measure(planned, opened, partial, count)
            except (CiProfError, MemoryError) as error:
                _empty(partial)
                result = CaseResult(case=planned.case, head_failure=_failure_of(error))
            result = credentials.masked_result(result, planned.target.secrets)
            self.completed(result, opened).save(partial / RESULT_FILE)

    def completed(self, result: CaseResult, opened: Opened) -> CaseResult:
        """With all that the files tell, whatever became of the case on its device."""
        usable = {name: side for name, side in opened.items() if isinstance(side, SideFolders)}
        own = self.sides.get(result.case.id, {})
        notes = [note for side in own.values() for note in side.notes]
        of_head, of_base = (usable[name].artifact.notes if name in usable else () for name in ("head", "base"))
        warnings = (*of_head, *(f"In the base: {each}" for each in of_base if each not in of_head))
        exported = {name: side.exported for name, side in own.items()}
        result = result.replace(notes=(*notes, *result.notes), warnings=warnings, exported=exported)
        for name, side in result.sides.items() if self.plan.private else ():
            result = result.replace(**{name: side.replace(scores=side.scores and side.scores.anonymous())})
        if result.head is None:
            return result.replace(**{name: side.unmeasured() for name, side in usable.items()})
        return result

    def open(self, planned: PlannedCase) -> Opened:
        own = self.sides.get(planned.case.id, {})
        # Checking a model's files takes a second for each gigabyte, and most pull requests leave them as they were.
        opened = functools.cache(functools.partial(self._open, planned=planned))
        return {name: opened(own.get(name)) for name in planned.sides}

    def without_device(self, planned: PlannedCase, opened: Opened) -> CaseResult | None:
        """The result, where the files tell all that a device would."""
        unmeasured = _unmeasured(planned, opened)
        if unmeasured.head is None or self._is_settled(planned, opened):
            return unmeasured
        unmeasured = unmeasured.replace(skip=unmeasured.skip or credentials.withheld(planned.target))
        return _on_placement_alone(unmeasured, opened) or (unmeasured if unmeasured.skip else None)

    def _is_settled(self, planned: PlannedCase, opened: Opened) -> bool:
        """Whether the sides are identical, and nothing is to be learnt from running them."""
        head = opened["head"]
        observable = isinstance(head, SideFolders) and head.observable(emulated=kind_of(planned.target).emulated)
        observed = observable and planned.gates.need_observation
        return self._is_identical(planned, opened) and not (observed or self._runs_head_alone(planned, opened))

    def _runs_head_alone(self, planned: PlannedCase, opened: Opened) -> bool:
        """Of identical sides: for the history, or for a limit on a placement that the files do not hold."""
        if not self._is_identical(planned, opened):
            return False
        head = opened["head"]
        is_placed_by_running = isinstance(head, SideFolders) and head.runtime.places_on_loading(head.artifact.facts)
        return self.plan.sweep or (is_placed_by_running and planned.gates.limit_placement)

    def _is_identical(self, planned: PlannedCase, opened: Opened) -> bool:
        sides = [side for side in opened.values() if isinstance(side, SideFolders)]
        if planned.pair or planned.untried or not (self.plan.skip_identical and planned.runs_alike) or len(sides) != 2:
            return False
        return same_work(*(side.unmeasured() for side in sides)) and sides[0].procedure == sides[1].procedure

    def _open(self, side: SideFiles | None, planned: PlannedCase) -> SideFolders | Failure:
        if side and side.failure:
            return side.failure
        path = self.folder.path
        try:
            if side is None or side.model is None:
                raise InputError(f"{path} has no model for this case. Run `ci_prof export` again.")
            if side.runner is None and self.builds_later:
                return SideFolders.before_build(self.folder.models / side.model, side, str(planned.target.platform))
            if side.runner is None:
                raise InputError(f"{path} has no runner for this case. Run `ci_prof build {path}` first.")
            procedure, counts = side.procedure, planned.measuring.counts
            if procedure and counts:
                procedure = procedure.replace(runs=counts.runs, warmup=counts.warmup)
            opened = SideFolders.open(self.folder.models / side.model, self.folder.runners / side.runner, procedure)
            native = self.folder.runners / side.native_runner if side.native_runner else None
            return dataclasses.replace(opened, native_folder=native)
        except CiProfError as error:
            return Failure.of(error)

    def _measure(self, planned: PlannedCase, opened: Opened, traces: Path, count: str) -> CaseResult:
        if final := self.without_device(planned, opened):
            return final
        unmeasured = _unmeasured(planned, opened)
        if alone := self._runs_head_alone(planned, opened):
            opened = {"head": opened["head"]}
            if not self.plan.sweep:
                planned = _for_placement_only(planned)
        elif self._is_identical(planned, opened):
            gates = planned.gates.replace(accuracy=None)
            planned = planned.replace(measuring=planned.measuring.replace(timed=False), gates=gates)
        target, sides = self.connect(planned.target), self.sides[planned.case.id]
        work = functools.partial(_on_device, planned, traces, count, self.own_function)

        def unless_unfit(session: Session) -> CaseResult | Environment:
            is_unfit = refitting.is_needed(planned.target, sides, opened, session.environment)
            return session.environment if is_unfit else work(opened, session)

        if isinstance(result := target.use(unless_unfit), Environment):
            result = target.use(functools.partial(work, refitting.refitted(planned.target, sides, opened, result)))
        if not (alone and result.head and unmeasured.base):
            return result
        # The sides are identical, so what running head has told of its placement holds for both.
        base = unmeasured.base.replace(model=result.head.model)
        if not self.plan.sweep:
            # So short a run has no time that is worth keeping.
            head = base.replace(observation=result.head.observation)
            return unmeasured.replace(base=base, head=head, environment=result.environment)
        return result.replace(base=base, untimed=result.untimed and result.untimed.replace(sides=planned.sides))


def _for_placement_only(planned: PlannedCase) -> PlannedCase:
    """No time and no score decides anything, so it gets the least run that has a trace."""
    measuring = planned.measuring.replace(budget_s=PLACING_BUDGET_S, stretches=False, overtime=False, sustained_s=None)
    return planned.replace(measuring=measuring, gates=planned.gates.replace(accuracy=None))


def _on_device(
    planned: PlannedCase, traces: Path, count: str, own_function: OwnFunction | None, opened: Opened, session: Session
) -> CaseResult:
    environment = session.environment
    _empty(traces)
    suited = {name: _suited(side, planned.case_of(name), environment) for name, side in opened.items()}
    head, base = suited["head"], suited.get("base")
    if isinstance(head, Failure):
        return CaseResult(case=planned.case, head_failure=head)
    usable = {name: side for name, side in suited.items() if isinstance(side, SideFolders)}
    if skip := next(filter(None, (_skip(planned, name, environment, side) for name, side in usable.items())), None):
        _check_not_moved_out_of_reach(planned, environment, usable, skip)
        return CaseResult(case=planned.case, environment=environment, skip=skip)

    where = f" on {environment.serial}" if environment.serial else ""
    progress.step(f"{'Measuring' if planned.measuring.timed else 'Observing'} {planned.case.id}{where}{count}")
    # Unseeded: the order must be new in every run, or one unlucky order would repeat its bias.
    case_run = CaseRun(planned, session, traces, _referee(planned, usable), random.Random(), own_function)
    result = measure_case.measure(case_run, usable)
    base_failure = base if isinstance(base, Failure) else result.base_failure
    environment = environment.replace(method="shared-cores") if result.cpus else environment
    return result.replace(environment=environment, base_failure=base_failure, notes=(*session.notes, *result.notes))


def _referee(planned: PlannedCase, sides: Mapping[SideName, SideFolders]) -> Referee:
    given = [side.artifact.facts.inputs for side in sides.values()]
    is_other_work = len(given) == 2 and inputs.unchosen_difference(*given)
    gates, design = planned.gates.limits_only() if is_other_work else planned.gates, planned.design
    return Referee(
        is_clear=functools.partial(paired.is_clear, gates=gates, design=design),
        has_moved=functools.partial(paired.has_moved, gates=gates, design=design),
        is_undecided=functools.partial(paired.is_undecided, gates=gates, design=design),
        is_over_sustained_gate=functools.partial(settled.is_over_gate, gates=gates),
    )


def _check_not_moved_out_of_reach(
    planned: PlannedCase, environment: Environment, sides: Mapping[SideName, SideFolders], skip: Skip
) -> None:
    base_runs = "base" in sides and not _skip(planned, "base", environment, sides["base"])
    if base_runs and not planned.pair and planned.case_of("base").isa != planned.case.isa:
        raise _moved_out_of_reach(planned, skip.reason)


def _moved_out_of_reach(planned: PlannedCase, reason: str) -> InputError:
    """A skipped case passes, so a change may not turn one that ran into one that cannot."""
    was = planned.case_of("base").id
    return InputError(f"This change replaces {was} by a case that cannot run: {reason}. Keep the old case too.")


def _failure_of(error: CiProfError | MemoryError) -> Failure:
    if isinstance(error, MemoryError):
        error = HostMemoryError("ci_prof itself ran out of memory on this case. Use a machine with more.")
    return Failure.of(error)


def _suited(side: SideFolders | Failure, case: Case, environment: Environment) -> SideFolders | Failure:
    try:
        if isinstance(side, SideFolders):
            side.check_runs_on(environment)
            side.runtime.check_built_for(case, side.bundle.facts)
    except InputError as error:
        return Failure.of(error)
    return side


def _skip(planned: PlannedCase, name: SideName, environment: Environment, side: SideFolders) -> Skip | None:
    if reason := availability.why_unavailable(planned.case_of(name), environment, side.bundle.facts):
        return Skip(state="isa-unavailable", reason=reason)
    if not (
        planned.measuring.timed or planned.measuring.logs_kernels or side.observable(emulated=environment.emulated)
    ):
        why = f"they cannot be observed on {environment.platform}; use --target qemu"
        why = "its runner has no observer; use a target that times it" if environment.emulated else why
        reason = f"its kernels are unproven, since {why}"
        return Skip(state="unproven", reason=reason)
    return None


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        path.unlink()
