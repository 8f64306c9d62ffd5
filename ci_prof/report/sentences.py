"""The words for a case's reasons and notes."""

import math
from typing import NamedTuple

from ci_prof import runtimes
from ci_prof.compare.judged import JudgedCase, KernelVerdict, OutputVerdict, Statement
from ci_prof.compare.verdict import metrics, reasons
from ci_prof.compare.verdict.reasons import OfFailure, OfMetric, PlainKind
from ci_prof.records.cases import Acceptance
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import METRICS
from ci_prof.report import checks, costs, placement
from ci_prof.report.checks import Said
from ci_prof.traces import kleidiai
from ci_prof.units import format_change, format_quantity, plural

_IDENTICAL = "the model, its inputs and the runner are identical"
_UNCOMPARED = "Outputs were not compared: {}, and the model has no reference outputs."
_UNSCORED = "Accuracy was not measured: {}."
_FIXED: dict[PlainKind, Said] = {
    "exact-gates-passed": Said("every gate that needs no timing passed"),
    "identical": Said(_IDENTICAL),
    "identical-unmeasured": Said(_IDENTICAL, ", so nothing was measured"),
    "identical-to-baseline": Said(f"{_IDENTICAL} to the baseline's"),
    "added": Said("added by this change", ", so there is nothing to compare it with"),
    "removed": Said("removed by this change"),
    "no-baseline": Said("it has no stored baseline yet", "; `ci_prof baseline save` stores one"),
    "other-runtime": Said("the base is for another runtime, whose instructions do not compare"),
    "outputs-of-other-inputs": Said(_UNCOMPARED.format("the two sides have different inputs")),
    "outputs-not-stored": Said(_UNCOMPARED.format("a baseline holds none")),
    "not-sustained": Said("It did not run without pause: only ci_prof's own runner does `sustained`."),
    "no-samples": Said(_UNSCORED.format("head has no samples")),
    "no-truth": Said(_UNSCORED.format("the samples have no labels, and there is no eager model or base to agree with")),
    "stock-runner": Said(_UNSCORED.format("only ci_prof's own runner takes samples")),
    "own-function": Said(
        _UNSCORED.format("your scoring function runs only in the job that exports")
        + " Give the model a hosted or emulated target too, or run `ci_prof check`."
    ),
    "too-slow": Said(_UNSCORED.format("the model is too slow to emulate here, and there is no native runner")),
    "poor-score": Said(
        "Accuracy is so low that a loss would not show. Check the labels, the preprocessing, and that higher is better."
    ),
    "other-score": Said("Accuracy was not compared: the base has other samples, or was scored in another way."),
    "placement-refused": Said("It does not pass, since `fail_on` lists `placement-only`."),
    "samples-dropped": Said(
        "this change alters the model and takes samples away",
        ", so a loss on those would go unseen. Remove or rename samples in a change of their own",
    ),
    "samples-relabelled": Said(
        "this change alters the model and renames or relabels samples",
        ", which a stored baseline cannot follow. Do that in a change of its own, or check against the base itself",
    ),
}
_BEFORE_FAILURE = {
    "optional-target": "its target is not required, and gave no result",
    "base": "head works, but the base does not",
    "baseline": "a stored baseline cannot be read",
}
_SKIP_IN_BRIEF = {
    "isa-unavailable": "its target lacks the ISA level",
    "unproven": "its kernels could not be observed",
    "pending": "its device has not answered yet",
    "withheld": "this pull request may not use its device",
    "too-large": "it is too large to emulate",
    "no-accelerator": "its target lacks the device",
    "no-credentials": "a secret that it needs is missing",
}


class Told(NamedTuple):
    """`brief` is for a headline. `by_measure` is whether that is a change in the case's latency or count."""

    whole: str
    brief: str
    by_measure: bool = False


def of(statement: Statement, case: JudgedCase) -> Told:
    match statement:
        case reasons.Plain("failed-gates" | "failed-gates-as-in-base" as kind):
            return _failed_gates(case, ", as in the base" if kind == "failed-gates-as-in-base" else "")
        case OfFailure("head", failure):
            return Told(failure.message, failure.kind.replace("-", " "))
        case reasons.OfSkip(skip):
            return Told(skip.reason, _SKIP_IN_BRIEF[skip.state])
        case OfMetric(_, change):
            said = _of_metric(statement, case)
            return Told(said.whole, said.brief, change is case.deciding)
    said = _of_other(statement, case)
    return Told(said.whole, said.brief)


def registered(kernels: dict[str, int]) -> str:
    sme2, sme = (len(kleidiai.at_level(kernels, isa)) for isa in ("sme2", "sme"))
    return f"XNNPACK registered {plural(len(kernels), 'kernel')}, {sme2} for SME2 and {sme} for SME"


def _of_other(statement: Statement, case: JudgedCase) -> Said:
    program = case.head_runner.program if case.head_runner else "runner"
    match statement:
        case reasons.Plain("registered"):
            return Said(registered(case.registered))
        case reasons.Plain("unproven"):
            first = next(check for check in case.kernel_checks if check.outcome == "unproven")
            lack = f"{checks.of_kernel(first, case).whole}, since kernels cannot be observed here"
            return Said(lack, "; add a qemu target, which can check that")
        case reasons.Plain("outputs-unseen"):
            why = f"this {program} does not give them for this model"
            return Said(f"Outputs were not checked: {why}. Use ci_prof's own runner to check them.")
        case reasons.Plain("arithmetic-left-out") if case.unchecked:
            return Said(costs.unchecked(case.unchecked))
        case reasons.Plain(kind):
            return _FIXED.get(kind) or _placed(kind, case)
        case OfFailure(whose, failure):
            return Said(_BEFORE_FAILURE[whose], f". {failure.message}")
        case reasons.ShortBudget(latency, least):
            needed_s = math.ceil(case.measuring_s * (least + 2) / (case.launches + 2))
            lack = f"the budget allowed {plural(case.launches, 'launch', 'launches')} and a verdict needs {least}"
            remedy = f"raise `--budget` or `measure.budget` to {needed_s}s or more"
            remedy += f", and the runner's `runs`, if it has them, to {least}" if program != "runner" else ""
            return Said(f"{_changed(latency, case)} from too few launches to be sure", f"; {lack}, so {remedy}")
        case reasons.ShortHistory(latency, missing):
            doubt = f"{_changed(latency, case)}, but there are too few baselines to tell that from noise"
            return Said(doubt, f"; run `ci_prof baseline save` in {plural(missing, 'more job')}")
        case reasons.OtherInputs(base, head):
            sizes = f"the input {head.name} was {base.sizes} in the base and {head.sizes} in head"
            if head.guessed:
                return Said(
                    f"{sizes}, where the model leaves it open", ". Give that size in the config, or give `inputs`"
                )
            if not base.guessed:
                return Said(
                    sizes, ", so times were not compared. Shrink an input or a first sample in a change of its own"
                )
            return Said(sizes, ". The base left that size open, so times were not compared")
        case reasons.OtherEnvironment():
            rest = "only exact metrics were compared" if case.measure == "latency" else "instructions were not compared"
            return Said(f"the baseline is from {_other_environment(statement)}", f", so {rest}")
        case reasons.Replaced(former) if former.replace(id=case.id, precision=case.case.precision) == case.case:
            return Said(f"Its precision in the base is {former.precision}.")
        case reasons.Replaced(former):
            return Said(f"It is compared with the case that it replaced, {former.id}.")
        case reasons.Overtime(seconds):
            return Said(f"Measuring went on for {format_quantity(seconds * 1e9, 'ns')} past the budget, to decide it.")
        case reasons.Accepted(acceptance, None):
            return Said(f"Accepted by this change, up to {_allowance(acceptance)}: {acceptance.reason}")
        case reasons.Accepted(acceptance, beyond) if beyond:
            accepts = f"This change accepts up to {_allowance(acceptance)}"
            return Said(f"{accepts}, which does not cover this: {_of_gate(beyond, case).whole}.")
        case reasons.Outranked(reason, was_measured):
            return Said(f"{'Also,' if was_measured else 'It was not measured:'} {of(reason, case).whole.rstrip('.')}.")
    raise TypeError(f"There are no words for {statement}")


def _placed(kind: PlainKind, case: JudgedCase) -> Said:
    gist, untimed = placement.gist(case), placement.untimed_in_brief(case)
    delegate, rest = placement.delegate_of(case), f". {gist[:1].upper()}{gist[1:]}"
    keep = "Keep a backend that can be timed, or accept the change"
    return {
        "placed": Said(f"{gist}; {untimed}"),
        "placed-alone": Said(f"{gist}; {untimed}, and there is no base to compare with"),
        "placed-as-in-base": Said(f"no operator fell off {delegate}; {untimed}", rest),
        "placed-better": Said(f"{delegate} has a better placement; {untimed}", rest),
        "placed-worse": Said(f"the placement is worse, which its gates allow; {untimed}", rest),
        "no-longer-timed": Said(f"the base can be timed and head cannot, so {untimed}", f"{rest}. {keep}"),
    }[kind]


def _allowance(acceptance: Acceptance) -> str:
    cost = [f"{acceptance.up_to_pct:g}%"] if acceptance.up_to_pct or not acceptance.accuracy_points else []
    loss = [f"{acceptance.accuracy_points:g} points of accuracy"] if acceptance.accuracy_points else []
    return " and ".join([*cost, *loss])


def _other_environment(other: reasons.OtherEnvironment) -> str:
    there, runner = other.baseline.environment, runtimes.title_of(other.baseline.result.runner)
    return {
        "prompt": f"a prompt of another length ({other.baseline.case.tokens} tokens)",
        "device": f"another device ({there.device}, {there.cores} cores)",
        "tuning": "a device with other tuning",
        "method": "another method of measuring, with other use of the cores",
        "os": f"another OS ({there.os})",
        "build": f"another build of the runner ({runner})",
        "runner": f"another runner ({runner})",
        "untimed": "a run in which nothing was timed",
    }[other.what]


def _failed_gates(case: JudgedCase, ending: str) -> Told:
    """Of outputs and of kernels only the first, since a report lists the others."""
    wrong = [check for check in case.outputs if check.outcome == "wrong"]
    kernels = [check for check in case.kernel_checks if check.outcome == "failed"]
    worse = [each for each in case.metrics if each.verdict == "regressed" and each is not _rate(case)]
    # Accuracy says most to a reader, so it comes first.
    parts = [_of_gate(each, case) for each in worse if each.name == "accuracy"]
    worse = [each for each in worse if each.name != "accuracy"]
    parts += [*map(checks.of_outputs, wrong[:1]), *(checks.of_kernel(check, case) for check in kernels[:1])]
    if lost := sum(check.rule == "lost" for check in kernels[1:]):
        parts.append(Said(f"{plural(lost, 'more operator')} lost one"))
    if case.placement or case.lost_delegate:
        # What fell off is the cause of the rest.
        worse.sort(key=lambda each: each.name not in metrics.OF_PLACEMENT)
    by_measure = not parts and worse[0] is case.deciding
    parts += [_of_gate(change, case) for change in worse]
    whole = "; ".join(part.whole for part in parts) + ending + placement.remedy(worse, case)
    return Told(whole, parts[0].brief + ("" if parts[1:] or parts[0].rest else ending), by_measure)


def _of_gate(failed: MetricChange | OutputVerdict | KernelVerdict, case: JudgedCase) -> Said:
    if isinstance(failed, MetricChange):
        return Said(placement.failed_gate(failed, case) or _changed(failed, case))
    return checks.of_outputs(failed) if isinstance(failed, OutputVerdict) else checks.of_kernel(failed, case)


def _of_metric(statement: OfMetric, case: JudgedCase) -> Said:
    change, threshold_pct = statement.change, statement.change.threshold_pct
    changed, is_over_limit = _changed(change, case), change.limit is not None and change.head > change.limit
    match statement.kind:
        case "counted" if change.advisory_for:
            return Said(changed, f", which is advisory: the paired latency of {change.advisory_for} decides")
        case "counted" | "within" if threshold_pct is None:
            return Said(changed, ", which has no gate; the other gates passed")
        case "counted" if change.verdict == "inconclusive":
            return Said(f"a trade-off, with {changed}", ". It depends on the processor, so time it on yours")
        case "counted" if change.name == "estimated_cost" and change.verdict == "improved":
            return Said(changed, ", which only a device can confirm")
        case "counted" if change.name == "estimated_cost":
            return Said(f"the estimated cost is within {threshold_pct:.3g}%")
        case "counted" if change.verdict == "improved":
            return Said(changed, ", though fewer instructions need not take less time")
        case "counted":
            return Said(f"instructions are within {threshold_pct:.3g}%")
        case "within" if (rate := _rate(case)) and rate.threshold_pct is not None:
            return Said(f"the rate of {case.case.phase} is within {-rate.threshold_pct:.3g}%")
        case "within":
            return Said(f"latency is within {threshold_pct:.3g}%")
        case "unclear" if change.name != "latency" or change.detectable_pct is None or is_over_limit:
            return Said(f"{changed}, but noise could explain that")
        case "unclear":
            low, high = map(format_change, change.interval_pct or (0, 0))
            reach = f". Only a slowdown of {change.detectable_pct:.1f}% or more would have been detected"
            remedy = ". Raise `budget`, or use a quieter machine" if change.evidence == "paired" else ""
            return Said(f"too noisy to decide: latency changed by between {low} and {high}", reach + remedy)
        case "undecided":
            remedy = "Raise the budget, or measure on a quieter machine."
            if change.name == "settled_latency":
                remedy = "Its runs disagree, so let the device cool for longer, or widen the gate."
            if change.evidence == "stored":
                remedy = "Compare it in one job with `ci_prof check`, or store more baselines."
            rule = "limit" if is_over_limit else "gate"
            return Said(f"It does not pass, since the best estimate is over the {rule}. {remedy}")
        case "few-samples":
            count = plural(case.samples.paired if case.samples else 0, "sample")
            return Said(f"{changed}, but with only {count} that could be chance", ". Give the model more samples")
        case "ungated-rise":
            before, after = (format_quantity(value or 0, "ns") for value in (change.base, change.head))
            return Said(f"{changed.capitalize()}, from {before} to {after}. Set `gates.{change.name}` to fail on that.")
    return Said(changed)


def _rate(case: JudgedCase) -> MetricChange | None:
    return case.metric("prefill_rate") or case.metric("decode_rate")


def _changed(change: MetricChange, case: JudgedCase) -> str:
    """A language model's latency is told as its rate, where that was judged too."""
    if change.name == "latency" and (rate := _rate(case)) and (rate.base or rate.limit):
        head = format_quantity(rate.head, "tokens/s")
        if rate.limit and rate.head < rate.limit:
            return f"{case.case.phase} at {head} is under its limit of {format_quantity(rate.limit, 'tokens/s')}"
        base = format_quantity(rate.base or 0, "tokens/s").removesuffix(" tokens/s")
        return f"{case.case.phase} {format_change(rate.change_pct or 0)}, from {base} to {head}"
    return of_change(change)


def of_change(change: MetricChange) -> str:
    metric = METRICS[change.name]
    head = format_quantity(change.head, metric.unit)
    if change.name == "accuracy":
        if change.over_limit and change.limit is not None:
            return f"{change.label} {head} is under its limit of {change.limit:g}%"
        base, verb = format_quantity(change.base or 0, "%"), "fell" if (change.change_pct or 0) < 0 else "went"
        return f"{change.label} {verb} from {base} to {head}"
    if change.limit is not None and (change.over_limit or change.head > change.limit):
        return f"{metric.label} {head} is over its limit of {format_quantity(change.limit, metric.unit)}"
    if change.name == "estimated_cost":
        return f"{metric.label} {costs.change_range(change)}"
    if change.name == "portable_operators":
        return f"{plural(round(change.head - (change.base or 0)), 'more operator')} outside the delegate"
    return f"{metric.label} {'rose to ' + head if change.change_pct is None else format_change(change.change_pct)}"
