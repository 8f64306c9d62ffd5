"""The plain-text phrases and table cells that the Markdown and terminal reports share."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ci_prof import runtimes
from ci_prof.compare.verdict import acceptance
from ci_prof.records.artifacts import InputFacts
from ci_prof.records.base import Failure
from ci_prof.records.cases import Revision, Verdict, rank
from ci_prof.records.comparison import CaseComparison, CaseFigures, Cause, Comparison, MetricChange
from ci_prof.records.metrics import METRICS, MetricName
from ci_prof.records.results import Divergence
from ci_prof.report import costs, devices, placement, samples
from ci_prof.traces import kleidiai
from ci_prof.units import Unit, format_change, format_isa, format_points, format_quantity, listed, plural

NOTHING = "-"
# Further cases that need attention get a row and a line, which keeps a large report readable.
MOST_IN_DETAIL = 10
MOST_KERNEL_REMARKS = 10
MOST_INPUTS = 12
TITLES: dict[Verdict, str] = {
    "regressed": "Regressed",
    "improved": "Improved",
    "unchanged": "Unchanged",
    "inconclusive": "Inconclusive",
    "no-baseline": "No baseline",
    "incomparable": "Incomparable",
    "skipped": "Skipped",
    "failed": "Failed",
}
_PAIRINGS = {"lockstep": "in lockstep", "process-pairs": "in alternating processes", "solo": "of head alone"}
_NO_CAUSE = {
    "thin": "The change is spread thinly over {}: none stands out.",
    "uneven": "Operator times were too noisy to name a cause. report.html has the times of all {}.",
    "unseen": "The traces of its {} do not show the change, so none is named.",
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class MetricRow(NamedTuple):
    metric: str
    base: str
    head: str
    change: str
    interval: str
    gate: str
    evidence: str


def one_line(text: str) -> str:
    """Without line breaks, terminal escapes or changes of writing direction."""
    return _CONTROL.sub(" ", text)


def headline(comparison: Comparison) -> str:
    accepted = any(case.state == "accepted" for case in comparison.cases[:1])
    suffix = " so far" if comparison.partial else ""
    suffix += " (accepted)" if accepted else " (report only)" if comparison.report_only else ""
    # The first case of the gravest verdict that was timed, if there is one.
    gravest = [case for case in comparison.cases if case.verdict == comparison.cases[0].verdict]
    title = _title(min(gravest, key=lambda case: bool(case.untimed))) if gravest else TITLES[comparison.verdict]
    return one_line(f"{title}{suffix}: {_summary(comparison)}{placement.untimed_among(comparison)}")


def _title(case: CaseComparison) -> str:
    """Neither side of a pair came before the other, and a log is compared with nothing."""
    if case.against and not case.exit_code:
        return {"regressed": "Slower", "improved": "Faster"}.get(case.verdict, TITLES[case.verdict])
    if case.untimed and case.verdict in placement.TITLES:
        return placement.TITLES[case.verdict]
    return "Logged" if case.state == "registered" else TITLES[case.verdict]


def _summary(comparison: Comparison) -> str:
    cases = comparison.cases
    if not cases:
        return f"the check could not run ({_kind(comparison.error)})" if comparison.error else "nothing to check"
    worst, total = cases[0], len(cases)
    if all(case.state == "identical" and not case.exit_code for case in cases):
        return f"{worst.id} is identical on both sides" if total == 1 else f"all {total} cases are identical"
    if total == 1:
        return f"{worst.id} ({gist(worst)})"
    counts = Counter(case.verdict for case in cases)
    alike = counts[worst.verdict]
    summary = f"all {total} cases" if alike == total else f"{alike} of {total} cases"
    if worst.verdict != "failed" and counts["failed"]:
        summary += f", and {counts['failed']} failed"
    if worst.verdict == "unchanged":
        return summary
    example = "The worst is" if worst.verdict == "regressed" and alike > 1 else "See"
    return f"{summary}. {example} {worst.id} ({gist(worst)})"


def _kind(failure: Failure | None) -> str:
    return failure.kind.replace("-", " ") if failure else "no cases"


def gist(case: CaseComparison) -> str:
    return _kind(case.failure) if case.verdict == "failed" else case.summary or case.reason


def tally(comparison: Comparison) -> str:
    counts = Counter(map(_title, comparison.cases))
    return ", ".join(f"{count} {title.lower()}" for title, count in counts.items())


def status(case: CaseComparison) -> str:
    """The verdict, with the gates that failed or else the state."""
    if _title(case) != TITLES[case.verdict]:
        return _title(case).lower()
    failed = ["outputs"] if any(check.outcome == "wrong" for check in case.outputs) else []
    failed += ["kernels"] if any(check.outcome == "failed" for check in case.kernel_checks) else []
    # A latency that has a label of its own is told by its rate.
    worse = (
        each.name
        for each in case.metrics
        if each.verdict == "regressed" and not (each.label and each.name == "latency")
    )
    failed += [METRICS[name].short_label or METRICS[name].label for name in worse]
    detail = case.state if case.state == "accepted" else ", ".join(failed) or case.state
    return f"{case.verdict} ({detail})" if detail else case.verdict


def stopped(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def sentence(text: str) -> str:
    """A name at its start, such as m:build, keeps its case."""
    return stopped(text[:1].upper() + text[1:] if re.match(r"[a-z']+(,? |$)|top-\d+ |next-token ", text) else text)


def causes(case: CaseFigures) -> tuple[Cause, ...]:
    """Not those of a speed-up in a case that regressed: they would seem to explain the verdict."""
    return () if case.verdict == "regressed" and _change_pct(case) < 0 else case.causes


def replacement(cause: Cause) -> str:
    gone, new = (listed([f"`{name}`" for name in own]) for own in (cause.replaced, cause.replacements))
    return f"{gone} {'were' if cause.replaced[1:] else 'was'} replaced by {new}"


def _change_pct(case: CaseFigures) -> float:
    return (case.deciding.change_pct if case.cost and case.deciding else case.change_pct) or 0


def cost_change(case: CaseFigures) -> str:
    cost = case.metric("estimated_cost")
    return NOTHING if cost is None else "none" if cost.base == cost.head else costs.change_range(cost)


def main_row(case: CaseComparison) -> MetricRow:
    """Of latency or a language model's rate, or under emulation of instructions."""
    main = case.metric("prefill_rate") or case.metric("decode_rate") or case.metric(case.measure)
    row = metric_row(main) if main else MetricRow(case.measure, *[NOTHING] * 6)
    return row._replace(evidence="estimated") if case.cost and case.cost.decides else row


def kernel_level(case: CaseComparison) -> str:
    """The highest level among the KleidiAI kernels that computed."""
    if case.kernels is None:
        return NOTHING
    return max((use.isa for use in case.kernels if use.role == "compute"), key=rank, default="none")


def metric_row(change: MetricChange) -> MetricRow:
    metric = METRICS[change.name]
    if change.base is not None and change.name in ("portable_operators", "partitions"):
        by = f"{change.head - change.base:+.0f}"
    else:
        by = NOTHING if change.change_pct is None else moved(change.name, change.change_pct)
    if change.floor and change.base is not None:
        by += f" ({signed(change.head - change.base, metric.unit)})"
    gates = [] if change.threshold_pct is None or change.verdict is None else [_threshold(change)]
    gates += ["advisory"] if change.advisory_for else []
    gates += [] if change.limit is None else [f"limit {format_quantity(change.limit, metric.unit)}"]
    return MetricRow(
        metric=change.label or metric.label,
        base=NOTHING if change.base is None else format_quantity(change.base, metric.unit),
        head=format_quantity(change.head, metric.unit),
        change="none" if change.base == change.head else by,
        interval=_interval(change),
        gate=", ".join(gates) or NOTHING,
        evidence=change.evidence or "head only",
    )


def moved(name: MetricName, change_pct: float) -> str:
    return format_points(change_pct) if name == "accuracy" else format_change(change_pct)


def _interval(change: MetricChange) -> str:
    if change.interval_pct is None:
        return NOTHING
    low, high = (moved(change.name, bound) for bound in change.interval_pct)
    return f"{low.removesuffix(' points')} to {high}"


def _threshold(change: MetricChange) -> str:
    if change.name == "accuracy":
        return format_points(change.threshold_pct) if change.threshold_pct else "any fall"
    if change.floor:
        return f"floor {signed(change.floor, METRICS[change.name].unit)}"
    return f"{change.threshold_pct:+.3g}%" if change.threshold_pct else "any rise"


def signed(value: float, unit: Unit) -> str:
    return f"{'+' if value > 0 else ''}{format_quantity(value, unit)}"


def remarks(case: CaseComparison) -> list[str]:
    """What a reader should know of a case besides its reason and figures."""
    failed = [check.detail for check in case.kernel_checks if check.outcome == "failed"]
    found = [sentence(detail) for detail in failed[1 : 1 + MOST_KERNEL_REMARKS]]
    if rest := failed[1 + MOST_KERNEL_REMARKS :]:
        found.append(f"{len(rest)} more are under `kernel_checks` in comparison.json.")
    in_reason = next((check for check in case.outputs if check.outcome == "wrong"), None)
    for check in case.outputs:
        found += [sentence(check.detail)] if check.outcome != "agrees" and check is not in_reason else []
    if case.divergence:
        found.append(_first_apart(case.divergence))
    found += [*placement.untimed(case), *costs.remarks(case)]
    if case.no_cause and _change_pct(case) > 0:
        found.append(_NO_CAUSE[case.no_cause].format(plural(len(case.operators), "operator")))
    if case.causes_from and causes(case):
        found.append(
            f"The timings show no clear cause, so these come from the instruction counts of {case.causes_from}."
        )
    if case.base_runner and case.head_runner and case.base_runner.runtime_version != case.head_runner.runtime_version:
        found.append(
            f"The base ran on {runtimes.title_of(case.base_runner)}, and head on {runtimes.title_of(case.head_runner)}."
        )
    return [*found, *case.notes]


def remedies(case: CaseComparison) -> list[str]:
    """What the author of the change can do about the case, each said once."""
    found = [check.remedy for check in case.outputs if check.remedy]
    found += [finding.remedy for finding in case.findings if finding.new]
    if case.state == "base-failed" and case.exit_code and not (case.notes or case.against):
        found.append("If this change repairs the base, merge it despite this check.")
    return list(dict.fromkeys(found))


def _first_apart(layer: Divergence) -> str:
    source, truth = layer.source, "the eager model's" if layer.against == "reference" else "the base's"
    module = source and (source.module or " to ".join(source.partition))
    what = f"`{module}` ({layer.operator})" if module else f"`{layer.operator}`"
    where = f" at `{source.file}:{source.line}`" if source and source.file else ""
    by = "" if layer.error_pct is None else f", by {layer.error_pct:,.{0 if layer.error_pct >= 10 else 2}f}%"
    return f"The first layer whose result differs from {truth} is {what}{where}{by}."


def about_export(case: CaseComparison) -> list[str]:
    """The shape of each input, what the outputs were checked on, and each warning."""
    shapes = {side: _inputs(own) for side, own in case.inputs.items()}
    now, before = shapes.get("head"), shapes.get("base")
    told = [f"Inputs: {now}."] if now else []
    told += [f"The base's inputs: {before}."] if before and before != now else []
    return [*told, *samples.checked_on(case), *costs.not_computed(case), *case.warnings]


def _inputs(inputs: Sequence[InputFacts]) -> str:
    """Those of a program have only numbers for names."""
    each = (
        f"{'' if one.name.isdecimal() else f'`{one.name}` '}{one.sizes} {one.dtype}" for one in inputs[:MOST_INPUTS]
    )
    return ", ".join(each) + (f" and {len(inputs) - MOST_INPUTS} more" if len(inputs) > MOST_INPUTS else "")


def registered(case: CaseComparison) -> list[tuple[str, str]]:
    """Each kernel with its level, highest first."""
    levels = ((name, kleidiai.describe(name).isa) for name in case.registered)
    return sorted(((name, isa if rank(isa) else NOTHING) for name, isa in levels), key=lambda row: -rank(row[1]))


def passed_checks(case: CaseComparison) -> list[str]:
    """With its inputs, the kernels that this target leaves to an emulated case, and the device's conditions."""
    found = [check.detail for check in case.outputs if check.outcome == "agrees"]
    unproven = (check for check in case.kernel_checks if check.outcome == "unproven")
    in_reason = next(unproven, None) if case.state == "unproven" else None
    for check in case.kernel_checks:
        if check.outcome != "failed" and check is not in_reason:
            found.append(check.detail if check.outcome == "met" else f"{check.detail} on this target")
    return [*about_export(case), *map(sentence, found), *costs.about_estimate(case), *devices.conditions(case)]


def is_quiet(case: CaseComparison) -> bool:
    """Nothing about the case needs a reader's attention."""
    return case.verdict == "unchanged" and not (case.exit_code or case.causes or remarks(case) or remedies(case))


def method(case: CaseComparison) -> str:
    if case.untimed:
        return placement.untimed_in_brief(case)
    if case.pairing == "not-measured":
        return f"one emulated inference with {format_isa(case.isa)}" if case.metric("instructions") else "not timed"
    confidence = f", intervals at {case.confidence_pct:.6g}% confidence" if case.confidence_pct else ""
    launches = plural(case.launches, "launch", "launches")
    return f"{launches} {_PAIRINGS[case.pairing]}, {case.measuring_s:.1f} s{confidence}"


def provenance(comparison: Comparison) -> str:
    """Which two sides were compared, and on what."""
    if comparison.head is None:
        return ""
    stored = (
        ", against stored baselines" if any(case.base_runner and not case.against for case in comparison.cases) else ""
    )
    pinned = sorted({case.reference[:7] for case in comparison.cases if case.reference})
    base = f"; the base is {_revision(comparison.base)}" if comparison.base else stored
    base = f"; each case is against its reference ({', '.join(pinned)})" if pinned else base
    machines = {machine(case) for case in comparison.cases if case.launches or case.isa or case.registered}
    measured = f" Measured on {'; '.join(sorted(machines))}." if machines else ""
    worst = devices.worst(comparison.cases)
    # A profile's model may have nothing to do with the repository that it was made in.
    sides = "" if comparison.reproduce[:1] == ("profile",) else f"Head is {_revision(comparison.head)}{base}."
    return f"{sides}{measured}{worst and ' '}{worst}".lstrip()


def machine(case: CaseComparison) -> str:
    where, runner = case.environment, case.head_runner
    if where is None or runner is None:
        return "an unknown machine"
    system = "" if where.emulated else f", {plural(where.cores, 'core')}, {where.os}"
    libc = f" with {runner.libc}, not Android's C library" if runner.libc and "android" in where.platform else ""
    return f"{where.device}{system}, {runtimes.title_of(runner)}{libc}"


def _revision(revision: Revision) -> str:
    commit = revision.commit[:7] if revision.commit else ""
    named = revision.label != "HEAD" and not (commit and revision.label.startswith(commit))
    text = f"{revision.label} ({commit})" if named and commit else revision.label if named else commit or "HEAD"
    return f"{text} with uncommitted changes" if revision.dirty else text


def bisect_command(comparison: Comparison) -> str:
    """For a check that a regression has failed."""
    words = comparison.reproduce
    if words[:2] != ("check", "--base") or not any(c.verdict == "regressed" and c.exit_code for c in comparison.cases):
        return ""
    kept = (pair for pair in itertools.pairwise(words) if pair[0] in ("--config", "--target", "--only"))
    return shlex.join(["ci_prof", "bisect", *words[2:3], "HEAD", *itertools.chain(*kept)])


def how_to_accept(comparison: Comparison) -> str:
    """Only where that would let a case pass."""
    failing = [case for case in comparison.cases if case.exit_code and acceptance.could_cover(case)]
    if not failing:
        return ""
    has_lost = any(each.name == "accuracy" and each.verdict == "regressed" for case in failing for each in case.metrics)
    loss = ", and set `accuracy` there to the percentage points that it may lose" if has_lost else ""
    return f"If the cost is intended, list the case under `accepted` in the config{loss}."


def reproduce_command(comparison: Comparison) -> str:
    return command(comparison.reproduce) if comparison.reproduce else ""


def command(words: Sequence[str]) -> str:
    return shlex.join(["ci_prof", *words])
