"""From judged data to comparison.json, whose sentences every other view shows."""

from collections.abc import Mapping

from ci_prof.compare.judged import JudgedCase, KernelVerdict, OutputVerdict
from ci_prof.compare.verdict import idle_gates, run
from ci_prof.records.comparison import CaseComparison, CaseFigures, Comparison, KernelCheck, OutputCheck
from ci_prof.records.plan import Plan
from ci_prof.records.results import CaseResult
from ci_prof.report import advice, checks, sentences, wording


def comparison(plan: Plan, results: Mapping[str, CaseResult | None]) -> Comparison:
    whole, cases = run.judge(plan, results)
    idle = (
        f"The gate `{name}` checked nothing, since none of its cases in this run has that figure."
        for name in idle_gates.of_run(plan.cases, cases)
    )
    return whole.replace(cases=tuple(map(told, cases)), notes=(*whole.notes, *idle))


def told(case: JudgedCase) -> CaseComparison:
    reason = sentences.of(case.reason, case)
    return CaseComparison(
        **{name: getattr(case, name) for name in CaseFigures.model_fields},
        reason=reason.whole,
        summary=reason.brief.replace("`", "") + (_first_cause(case) if reason.by_measure else ""),
        outputs=tuple(map(_output_check, case.outputs)),
        kernel_checks=tuple(_kernel_check(each, case) for each in case.kernel_checks),
        findings=tuple(advice.finding(lead, case) for lead in case.leads),
        notes=tuple(note if isinstance(note, str) else sentences.of(note, case).whole for note in case.notes),
    )


def _first_cause(case: JudgedCase) -> str:
    if not (causes := wording.causes(case)):
        return ""
    first = causes[0]
    module = first.sources[0].module if first.sites == 1 and first.sources else None
    # A layer of an nn.Sequential has only a number, which says nothing in a headline.
    where = f" of {module}" if module and not module.replace(".", "").isdecimal() else ""
    what = f"where {wording.replacement(first).replace('`', '')}" if first.replaced else f"in {first.operator}{where}"
    return f", {'mostly' if first.share > 0.5 else 'most of all'} {what}"


def _output_check(check: OutputVerdict) -> OutputCheck:
    return OutputCheck(
        against=check.against,
        outcome=check.outcome,
        error_pct=worst.error_pct if (worst := check.deviation or check.agreement) else None,
        tolerance_pct=check.tolerance_pct,
        detail=checks.of_outputs(check).whole,
        remedy=checks.IF_MEANT if check.circumstance == "may-be-meant" else checks.of_renaming(check),
    )


def _kernel_check(check: KernelVerdict, case: JudgedCase) -> KernelCheck:
    detail = checks.of_kernel(check, case).whole
    return KernelCheck(
        rule=check.rule, outcome=check.outcome, detail=detail, operator=check.operator, kernel=check.kernel
    )
