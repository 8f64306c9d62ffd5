"""Finds the commit that made a case worse. Every commit is measured beside the good one, in a worktree."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence

from ci_prof import cache, files, progress, temporary
from ci_prof.checkouts import git
from ci_prof.compare.history import ranges
from ci_prof.compare.verdict import metrics
from ci_prof.errors import DeviceError, InputError, RunnerError
from ci_prof.pipeline import building, check, exporting, own_functions, planning, projects, selection
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.bisection import Bisection, Symptom, Trial
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.metrics import METRICS, MetricName
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import sentences
from ci_prof.units import plural

# How often a commit is measured before an unclear result counts as a skip.
MOST_TRIES = 3


def bisect(head: Project, good_ref: str, bad_ref: str, options: Options, *, restart: bool) -> Bisection:
    """What is learnt is kept in the cache after each commit, so the same command goes on where it stopped."""
    root = head.checkout.root
    if not head.checkout.in_git:
        raise InputError(f"Bisecting needs git and a repository, and {root} is in none.")
    good, bad = git.resolve(root, good_ref), git.resolve(root, bad_ref)
    if good == bad or not git.is_ancestor(root, good, bad):
        remedy = "Run `git fetch --unshallow`." if git.is_shallow(root) else "Name the older commit first."
        raise InputError(f"{good_ref} is not an ancestor of {bad_ref}. {remedy}")
    commits = git.lineage(root, f"{good}..{bad}")[::-1]
    ids = [case.id for case in selection.cases_of(head.config, options)]
    key = [good, bad, ids, options.arguments(), head.config.model_dump_json()]
    path = cache.entry("bisections", files.digest_value(key)) / "bisection.json"
    state = Bisection.load(path) if path.exists() and not restart else Bisection(good=good, bad=bad)
    if state.trials:
        progress.step(f"Going on from {plural(len(state.trials), 'commit')} measured earlier; --restart forgets them")

    with projects.open_commit(head, good, good_ref) as base:
        symptom = state.symptom
        if symptom is None:
            worst = _worst(_compare(head, base, bad, ids, options), good_ref, bad_ref)
            metric = ranges.leading(worst)
            symptom = Symptom(case=worst.id, metric=metric and metric.name, change_pct=metric and metric.change_pct)
            state = state.replace(symptom=symptom, trials={bad: Trial(outcome="bad", detail=worst.reason)})
            state.save(path)
        while commit := _next(left := suspects(commits, state.trials), state.trials):
            progress.step(f"{plural(len(left), 'commit')} left; trying {commit[:7]}")
            state = state.replace(trials=state.trials | {commit: _try(head, base, commit, symptom, options)})
            state.save(path)
    if len(left) == 1 and state.confirmation is None:
        parent = git.parents(root, left[0])[0]
        with projects.open_commit(head, parent, parent) as base:
            state = state.replace(confirmation=_compare(head, base, left[0], [symptom.case], options)[0])
    state = state.replace(suspects=tuple(left))
    state.save(path)
    return state


def suspects(commits: Sequence[str], trials: Mapping[str, Trial]) -> list[str]:
    outcomes = [trials[commit].outcome if commit in trials else None for commit in commits]
    end = outcomes.index("bad")
    start = max((index + 1 for index in range(end) if outcomes[index] == "good"), default=0)
    return list(commits[start : end + 1])


def _next(left: Sequence[str], trials: Mapping[str, Trial]) -> str | None:
    untried = [index for index, commit in enumerate(left) if commit not in trials]
    return left[min(untried, key=lambda index: abs(index + 1 - len(left) / 2))] if untried else None


def _compare(
    head: Project, base: Project, commit: str, ids: Collection[str], options: Options
) -> tuple[CaseComparison, ...]:
    """By the gates of the config that is checked out, whatever those of the two commits were."""
    with temporary.folder("bisect") as scratch:
        folder = RunFolder(scratch)
        with projects.open_commit(head, commit, commit[:7]) as side:
            plan = planning.make_plan(side, base, options, planning.Review(ids, head))
            exporting.export(plan, side, base, options, folder)
        building.build(folder)
        with own_functions.of_project(head, None, options.python) as own_function:
            cases = check.measure_and_report(folder, own_function=own_function).cases
    if lost := next(
        (case for case in cases if case.state == "optional" or (case.failure and case.failure.blames_device)), None
    ):
        raise DeviceError(f"{lost.reason} The same command goes on from here.")
    return cases


def _worst(cases: Sequence[CaseComparison], good: str, bad: str) -> CaseComparison:
    """An instruction count if one has risen, since it needs one inference and has no noise."""

    def is_worse(case: CaseComparison) -> bool:
        """Not so a case that is over a limit at both ends."""
        metric = ranges.leading(case)
        if metric and _is_of_placement(metric.name, case):
            return case.has_worse_placement
        return case.state != "identical" and (
            metric is None or (metric.head > (metric.base or 0)) != METRICS[metric.name].higher_is_better
        )

    regressed = [case for case in cases if case.verdict == "regressed" and is_worse(case)]
    if regressed:
        return next((case for case in regressed if case.measure == "instructions"), regressed[0])
    first = cases[0]
    if first.failure:
        raise RunnerError(
            f"Both ends have to be measured, and {first.id} was not: {first.reason}", first.failure.evidence
        )
    raise InputError(
        f"Nothing is worse at {bad} than at {good}: {first.id} is {first.verdict}, as {first.reason.rstrip('.')}. "
        "Check the range and --target, or lower --threshold."
    )


def _is_of_placement(name: MetricName | None, case: CaseComparison) -> bool:
    """Its counts do not tell: an operator may fall off while the total falls, and a lost delegate has no partitions."""
    return name in metrics.OF_PLACEMENT and bool(case.placement or case.lost_delegate)


def _try(head: Project, base: Project, commit: str, symptom: Symptom, options: Options) -> Trial:
    # Halfway between the two ends is where the fewest launches tell them apart.
    whole_pct = symptom.change_pct or 0
    halfway_pct = whole_pct / 2 if symptom.metric == "accuracy" else 100 * (math.sqrt(1 + whole_pct / 100) - 1)
    is_main = symptom.metric in ("latency", "instructions", "estimated_cost")
    cut_pct = options.threshold_pct if is_main and options.threshold_pct is not None else halfway_pct
    options = dataclasses.replace(options, threshold_pct=cut_pct) if is_main else options
    options = dataclasses.replace(
        options, computing="to-compare" if symptom.metric in (None, "accuracy") else "if-quick"
    )
    for _ in range(MOST_TRIES):
        try:
            (case,) = _compare(head, base, commit, [symptom.case], options)
        except InputError as error:
            return Trial(outcome="skipped", detail=error.message)
        if trial := judge(case, symptom.metric, cut_pct):
            return trial
    return Trial(outcome="skipped", detail=f"{case.reason}; raise --budget")


def judge(case: CaseComparison, name: MetricName | None, cut_pct: float) -> Trial | None:
    """None if it is unclear. Only the symptom counts, so that no other gate or limit can mislead the search."""
    if case.verdict in ("failed", "incomparable", "no-baseline", "skipped"):
        return Trial(outcome="skipped", detail=case.reason)
    if case.state == "identical":
        return Trial(outcome="good", detail=case.reason)
    if _is_of_placement(name, case):
        return Trial(outcome="bad" if case.has_worse_placement else "good", detail=case.reason)
    if (metric := case.metric(name) if name else None) is None and name == "accuracy":
        return Trial(outcome="skipped", detail="its accuracy was not measured")
    if metric is None:
        broken = any(c.outcome == "wrong" for c in case.outputs) or any(
            c.outcome == "failed" for c in case.kernel_checks
        )
        return Trial(outcome="bad" if broken else "good", detail=case.reason)
    if metric.name == "accuracy":
        is_bad = (metric.change_pct or 0) <= cut_pct
    elif metric.name in ("instructions", "estimated_cost") and case.cost and min(case.cost.changes_pct.values()) <= 0:
        is_bad = False
    elif METRICS[metric.name].exact:
        is_bad = metric.head > (metric.base or 0) * (1 + cut_pct / 100)
    elif metric.interval_pct and metric.interval_pct[0] > 0 and (metric.change_pct or 0) >= cut_pct:
        is_bad = True
    elif metric.interval_pct and metric.interval_pct[1] < 2 * cut_pct and (metric.change_pct or 0) < cut_pct:
        is_bad = False
    else:
        return None
    return Trial(outcome="bad" if is_bad else "good", detail=sentences.of_change(metric.replace(limit=None)))
