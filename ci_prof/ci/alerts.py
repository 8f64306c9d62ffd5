"""Brings the nightly issues in line with a sweep: opens, updates and closes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ci_prof import progress
from ci_prof.checkouts import git
from ci_prof.commands import nightly
from ci_prof.compare.history import ranges
from ci_prof.compare.history.ranges import Range
from ci_prof.compare.history.trends import Sample
from ci_prof.config import cases as config_cases
from ci_prof.github import event, issues
from ci_prof.github.issues import Filed, Tracker
from ci_prof.pipeline.projects import Project
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.plan import Plan
from ci_prof.report import alert


@dataclass
class _Alert:
    span: Range
    ids: set[str] = field(default_factory=set)
    filed: Filed | None = None


def settle(
    tracker: Tracker, head: Project, plan: Plan, comparison: Comparison, series: Mapping[str, Sequence[Sample]]
) -> None:
    """A case that tonight says nothing of stays in its issue. One that the config no longer has leaves it."""
    if _is_outdated(head, series):
        progress.step("A sweep has already measured a later commit, so no issue is changed")
        return
    config, places, commit = head.config, nightly.places(head), str(plan.head.commit)
    listed = {case.id: case for case in config_cases.expand(config)}
    by_key = {
        issues.key_of(old.id): name for name, case in listed.items() for old in config_cases.aliases(case, config)
    }
    tonight = {case.id: case for case in comparison.cases if case.id in listed}
    alerts = [
        _Alert(Range(each.good, each.bad), {by_key[key] for key in each.keys if key in by_key}, each)
        for each in tracker.filed()
    ]
    for each in alerts:
        each.ids -= {name for name in each.ids if name in tonight and _is_settled(tonight[name], each.span, places)}

    gates = {each.case.id: each.gates for each in plan.cases}
    found = [
        (span, case)
        for case in tonight.values()
        if case.verdict == "regressed"
        for span in ranges.locate(case, gates[case.id], series.get(case.id, ()), places, commit)
    ]
    for span, case in sorted(found, key=lambda each: places[each[0].bad] - places[each[0].good]):
        kin = {name for name, other in listed.items() if other.model == case.case.model}
        if (own := next((each for each in alerts if _covers(each, span, case.id, kin, places)), None)) is None:
            alerts.append(own := _Alert(span))
        own.ids.add(case.id)

    url = event.run_url(event.current_run())
    for each in alerts:
        if each.filed and not each.ids:
            tracker.close(each.filed, alert.recovery(commit, url))
            progress.step(f"Closed {each.filed.issue.html_url}")
        elif each.ids & tonight.keys() and (each.filed is None or each.filed.is_open):
            count = (
                places[each.span.bad] - places[each.span.good] if {*vars(each.span).values()} <= places.keys() else 0
            )
            cases = [case for case in comparison.cases if case.id in each.ids]
            view = alert.Alert(
                each.span, count, cases, sorted(each.ids - tonight.keys()), commit, head.config_flag, url
            )
            keys = frozenset(map(issues.key_of, each.ids))
            text = alert.render(view, issues.MAX_TEXT_CHARS)
            progress.step(f"Reported in {tracker.file(each.span.good, each.span.bad, keys, alert.title(view), text)}")


def _is_outdated(head: Project, series: Mapping[str, Sequence[Sample]]) -> bool:
    """As a sweep is that is run again days later."""
    swept = {next((each.commit for each in reversed(own) if each.point.drift), None) for own in series.values()}
    others = filter(None, swept - {head.revision.commit})
    return any(git.is_ancestor(head.checkout.root, "HEAD", commit) for commit in others)


def _is_settled(case: CaseComparison, span: Range, places: Mapping[str, int]) -> bool:
    """It is back at its reference, or an acceptance has moved the reference past the range."""
    if places.get(case.reference or "", -1) >= places.get(span.bad, len(places)) and span.good != span.bad:
        return True
    main = case.metric(case.measure)
    surely_not_worse = main and main.interval_pct and main.interval_pct[1] < (main.threshold_pct or 0)
    return case.verdict in ("unchanged", "improved") or bool(case.verdict == "inconclusive" and surely_not_worse)


def _covers(known: _Alert, span: Range, case_id: str, kin: set[str], places: Mapping[str, int]) -> bool:
    """A case keeps its issue while the ranges overlap, and joins the narrower one of another case of its model."""
    if known.span == span:
        return True
    start, end = (places.get(commit) for commit in (known.span.good, known.span.bad))
    if start is None or end is None or start == end:
        return case_id in known.ids
    if case_id in known.ids:
        return start < places[span.bad] and places[span.good] < end
    return bool(known.ids & kin) and places[span.good] <= start and end <= places[span.bad]
