"""The words for counted work and its estimated cost. An estimate is always a range, and never called a latency."""

import math

from ci_prof.records.comparison import CaseFigures, CostComparison, MetricChange
from ci_prof.records.results import Unchecked
from ci_prof.records.work import Range, Work, WorkKind, amount, multiplies
from ci_prof.units import format_change, format_quantity

# A kind of work that moved by less than this does not explain a change of mix.
LEAST_MOVE = 0.02
_SME_FACTORS: dict[WorkKind, str] = {
    "outer_products_32": "32-bit",
    "outer_products_16": "16-bit",
    "outer_products_8": "8-bit",
}


def time_range(range_ms: Range) -> str:
    """To two digits, since a third would claim too much."""
    low, high = (format_quantity(float(f"{end:.2g}") * 1e6, "ns").split() for end in range_ms)
    low, high = ([f"{float(number):g}", unit] for number, unit in (low, high))
    return f"{low[0] if low[1] == high[1] else ' '.join(low)} to {' '.join(high)}"


def times(factors: Range) -> str:
    low, high = (f"{end:,.{0 if end >= 9.95 else 1}f}×" for end in factors)
    return low if low == high else f"{low} to {high}"


def parts(fractions: Range) -> str:
    low, high = (f"{end:.{0 if end >= 0.0095 else 1}%}" for end in fractions)
    return low if low == high else f"{low} to {high}"


def change_range(change: MetricChange) -> str:
    low, high = map(format_change, change.interval_pct or (change.change_pct or 0,) * 2)
    return low if low == high else f"{low} to {high}"


def by_profile(cost: CostComparison) -> str:
    return ", ".join(f"{format_change(change)} on {name}" for name, change in cost.changes_pct.items())


def remarks(case: CaseFigures) -> list[str]:
    """Why the cost says something else than the count."""
    if not (case.cost and case.cost.decides):
        return []
    moves = filter(None, (_move(name, *sides) for name, sides in _kinds(case.cost).items()))
    count = f"instructions {format_change(case.change_pct or 0)}"
    return [
        f"The kinds of instruction changed, so their estimated cost decides: {', '.join([count, *moves])}.",
        f"The estimated cost is {by_profile(case.cost)}.",
    ]


def about_estimate(case: CaseFigures) -> list[str]:
    return (
        [f"Head's work is estimated at {time_range(case.estimate_ms)}; nothing was timed."] if case.estimate_ms else []
    )


def not_computed(case: CaseFigures) -> list[str]:
    return [unchecked(case.unchecked)] if case.unchecked and case.unchecked.why == "not-needed" else []


def unchecked(left: Unchecked) -> str:
    expected_s = math.ceil(left.expected_s)
    duration = f"{expected_s} s" if expected_s < 120 else f"{math.ceil(expected_s / 60)} min"
    if left.why == "not-needed":
        return f"Outputs were not computed in this case, which would take about {duration}. `--max-time` asks for them."
    doubt = " The model branches on its values, so its true count may differ a little." if left.count_may_differ else ""
    return (
        f"Outputs were not checked on the Arm kernels: computing them takes about {duration}, which the target's "
        f"`max-time` does not allow. Raise that to check them.{doubt}"
    )


def _kinds(cost: CostComparison) -> dict[str, tuple[int, int]]:
    def figures(work: Work) -> dict[str, int]:
        on_sme = {f"{bits} SME multiplies": amount(work, kind) for kind, bits in _SME_FACTORS.items()}
        return on_sme | {
            "other multiplies": multiplies(work) - sum(on_sme.values()),
            "bytes from memory": amount(work, "distinct_bytes"),
            "scalar instructions": amount(work, "scalar"),
        }

    base, head = figures(cost.base_work), figures(cost.head_work)
    return {name: (base[name], head[name]) for name in base}


def _move(name: str, base: int, head: int) -> str | None:
    if abs(head - base) <= LEAST_MOVE * base:
        return None
    if not (base and head):
        return f"{name} are {'new' if head else 'gone'}"
    return f"{name} {format_change(100 * (head / base - 1))}"
