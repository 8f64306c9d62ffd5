"""The cells and sentences that set ISA levels side by side."""

from collections.abc import Mapping, Sequence

from ci_prof.records.comparison import Level, LevelTable
from ci_prof.records.work import Range
from ci_prof.report import costs
from ci_prof.report.wording import NOTHING
from ci_prof.units import format_quantity

MOST_OPERATORS = 8
# The others are in comparison.json.
MOST_TABLES = 10


def headings(table: LevelTable) -> list[str]:
    return [*(level.isa for level in table.levels), *(["Estimated speed-up"] if table.sme2_gain else [])]


def total_row(table: LevelTable) -> list[str]:
    title = "All instructions" if table.unit == "instructions" else "Latency"
    row = [title, *(level.problem or _amount(level.total or 0, table) for level in table.levels)]
    return [*row, costs.times(table.sme2_gain.speed_up)] if table.sme2_gain else row


def category_rows(table: LevelTable) -> list[list[str]]:
    rows = _rows(table, [{str(name): part for name, part in level.categories.items()} for level in table.levels])
    return (
        _with_gains(rows, {str(name): own for name, own in gain.categories.items()})
        if (gain := table.sme2_gain)
        else rows
    )


def operator_rows(table: LevelTable) -> list[list[str]]:
    rows = _rows(table, [level.operators for level in table.levels])[:MOST_OPERATORS]
    return _with_gains(rows, table.sme2_gain.operators) if table.sme2_gain else rows


def _with_gains(rows: list[list[str]], gains: Mapping[str, Range]) -> list[list[str]]:
    return [[*row, costs.times(gains[row[0]]) if row[0] in gains else NOTHING] for row in rows]


def summary(table: LevelTable) -> str:
    """What SME2 buys where that is estimated, and else where the largest part lies."""
    if (gain := table.sme2_gain) is None:
        return bottleneck(table)
    if gain.untouched[0] == 1:
        return "SME2 changes no operator of this model."
    start = f"SME2 is estimated to make it {costs.times(gain.speed_up)} as fast as Neon ({', '.join(gain.profiles)})."
    if gain.ceiling is None:
        return f"{start} It changes every operator."
    rest = f"SME2 cannot speed up {costs.parts(gain.untouched)} of the time with Neon"
    return f"{start} {rest}. Even if the rest took no time, the speed-up would be {costs.times(gain.ceiling)}."


def bottleneck(table: LevelTable) -> str:
    known = [level for level in table.levels if level.bottleneck]
    if not known:
        return "No level has figures by operator."
    of = "of the instructions" if table.unit == "instructions" else "of the traced time"
    low, high = known[0], known[-1]
    start = f"The largest part {of} is {low.bottleneck} at {low.isa} ({_share(low):.0%})"
    if low is high:
        return f"{start}."
    if low.bottleneck != high.bottleneck:
        return f"{start}, and moves to {high.bottleneck} at {high.isa} ({_share(high):.0%})."
    return f"{start}, and still at {high.isa} ({_share(high):.0%})."


def caveat(table: LevelTable) -> str:
    if table.unit == "instructions":
        return "One SME instruction does the work of many Neon ones, so these counts do not compare as time."
    return "Each level was measured by itself, so a small difference between them may be noise."


def _share(level: Level) -> float:
    return level.categories[level.bottleneck] / (sum(level.categories.values()) or 1) if level.bottleneck else 0


def _rows(table: LevelTable, columns: Sequence[Mapping[str, float]]) -> list[list[str]]:
    """Those with the largest share at any level come first."""
    shares = [{name: part / (sum(column.values()) or 1) for name, part in column.items()} for column in columns]
    names = sorted({name for column in columns for name in column})
    names.sort(key=lambda name: -max(share.get(name, 0) for share in shares))

    def cell(name: str, column: Mapping[str, float], share: Mapping[str, float]) -> str:
        return f"{_amount(column[name], table)} ({share[name]:.0%})" if name in column else NOTHING

    return [[name, *(cell(name, *each) for each in zip(columns, shares, strict=True))] for name in names]


def _amount(value: float, table: LevelTable) -> str:
    return format_quantity(value, "count" if table.unit == "instructions" else "ns")
