"""The words for what the gates on outputs and on kernels found."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_prof import runtimes
from ci_prof.compare.judged import JudgedCase, KernelVerdict, OutputVerdict
from ci_prof.compare.verdict import kernel_gates
from ci_prof.records.cases import Expectation, rank
from ci_prof.records.comparison import CaseFigures
from ci_prof.records.results import Node
from ci_prof.report import placement
from ci_prof.traces import kleidiai
from ci_prof.units import format_isa, plural

_CIRCUMSTANCES = {
    "generated-inputs": ", perhaps because inputs were generated",
    "as-in-base": ", as the base's do",
    "reference-decides": "; the reference outputs decide",
    "reference-changed": "; that alone does not fail, since the model was edited and its export matches it",
    "samples-decide": "; the samples decide",
}
IF_MEANT = (
    "If the outputs are meant to change, list the case under `accepted` in the config. Or give the model reference "
    "outputs, or 30 labelled `samples`, which then decide."
)
MOST_NAMED = 5


class Said(NamedTuple):
    """A headline has room for `brief` alone."""

    brief: str
    rest: str = ""

    @property
    def whole(self) -> str:
        return self.brief + self.rest


def of_outputs(check: OutputVerdict) -> Said:
    circumstance = _CIRCUMSTANCES.get(check.circumstance or "", "")
    if check.against == "finite":
        return Said(f"outputs hold {plural(check.non_finite, 'NaN or infinite value')}", circumstance)
    if check.agreement is None:
        why = "they were not computed" if check.circumstance == "not-computed" else "the two sides' inputs differ"
        return Said(f"outputs must match the base's, and cannot be compared because {why}")
    expected = "the base's" if check.against == "base" else "the reference outputs"
    agreement, worst = check.agreement, check.deviation or check.agreement
    if not agreement.each:
        return Said(f"outputs were not compared with {expected}")
    if worst.mismatch:
        return Said(f"outputs differ from {expected}: {worst.mismatch}", circumstance)
    percent = worst.error_pct or 0
    error = f"{max(percent, 0.001):.3g}%" if percent < 100 else f"{percent:,.0f}%"
    tolerance = f" (tolerance {check.tolerance_pct:g}%){circumstance}"
    if check.deviation is None:
        others = f" other than {_named(agreement.left_out)}" if agreement.left_out else ""
        return Said(f"outputs{others} are within {error} of {expected}", tolerance)
    which = f" in {_named([check.deviation.name])}" if len({each.name for each in agreement.each}) > 1 else ""
    when = " after the first call" if check.deviation.later else ""
    return Said(f"outputs differ from {expected} by {error}{which}{when}", tolerance)


def of_renaming(check: OutputVerdict) -> str | None:
    renamed = check.agreement.renamed if check.agreement and check.against == "base" else {}
    if not renamed:
        return None
    return f"The base's {_named(list(renamed.values()))} is now {_named(list(renamed))}, so callers must change too."


def _named(outputs: Sequence[str]) -> str:
    names = ", ".join(f"`{name}`" for name in outputs[:MOST_NAMED])
    more = f" and {len(outputs) - MOST_NAMED} more" if len(outputs) > MOST_NAMED else ""
    return f"{'output' if len(outputs) == 1 else 'outputs'} {names}{more}"


def of_kernel(check: KernelVerdict, case: JudgedCase) -> Said:
    now = ran_on(check.node, case) if check.node else ""
    if check.expected is None:
        kernel = f"{format_isa(kleidiai.describe(str(check.kernel)).isa)} kernel `{check.kernel}`"
        if check.rule == "lost":
            return Said(f"`{check.operator}` lost its {kernel}", f", and now runs on {now}")
        return Said(f"`{check.operator}` ran the {kernel} on a processor with only {format_isa(case.isa)}")
    wanted = _wanted(check.expected)
    if check.outcome != "failed":
        return Said(f"{wanted} executed, as expected" if check.outcome == "met" else f"{wanted} is unproven")
    if check.operator:
        others = f", and {plural(check.others, 'more operator')} lacked it too" if check.others else ""
        return Said(f"{wanted} is expected, and `{check.operator}` ran on {now}{others}")
    if check.expected.operator:
        return Said(f"{wanted} is expected, and no operator has that name", "; `ci_prof kernels` lists them")
    return Said(f"{wanted} is expected, and none executed")


def ran_on(node: Node, case: CaseFigures) -> str:
    if kernels := kernel_gates.computing(node):
        return " and ".join(f"`{kernel.name}`" for kernel in kernels)
    if node.kernels:
        return f"{' and '.join(f'`{name}`' for name in node.kernels)}, which only packs"
    if node.kind == "delegated":
        return f"{placement.delegate_of(case)}'s own kernels"
    lack = "without SME" if node.kind == "builtin" else "outside the delegate"
    return f"{runtimes.named(case.case.runtime).title}'s kernel, {lack}"


def _wanted(rule: Expectation) -> str:
    kernel = f"an {format_isa(rule.isa)} kernel" if rank(rule.isa) else "a KleidiAI kernel"
    kernel += f" of {rule.variant}" if rule.variant else ""
    kernel += f" named `{rule.kernel}`" if rule.kernel else ""
    return f"{kernel} in `{rule.operator}`" if rule.operator else kernel
