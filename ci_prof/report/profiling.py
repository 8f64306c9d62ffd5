"""The words of a profile: a run that has nothing to be compared with, told model by model."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ci_prof import runtimes
from ci_prof.compare.explain import alignment
from ci_prof.config.cases import with_id
from ci_prof.records.cases import rank
from ci_prof.records.comparison import CaseComparison, Comparison, Finding, LevelTable, OperatorChange
from ci_prof.records.results import Category
from ci_prof.report import costs, levels, memory, wording
from ci_prof.report.platforms import Grid
from ci_prof.traces.categories import MATRIX
from ci_prof.units import format_isa, format_quantity, listed, plural

MOST_CHANGES = 3
MOST_KINDS_OF_WORK = 5
NOT_COMPARED = "Nothing was compared, since there is no stored baseline yet. `ci_prof baseline save` stores one."
OVERVIEW = ("Model", "Time", "Peak memory", "Size", "Outside the delegate", "SME2 buys")
_WORK: dict[Category, str] = {
    "Convolution": "convolutions",
    "GEMM": "matrix products",
    "Data Movement": "data movement",
    "Elementwise": "elementwise operators",
}
# In the place of a share. A leak matters more than any cost, and the leading case does not pay for more threads.
_WEIGHTS = {"memory-growth": 1.0, "threads": 0.0}


class Fact(NamedTuple):
    """`figure` is the short answer, and `text` the whole of it."""

    label: str
    figure: str
    text: str
    estimated: bool = False


@dataclass(frozen=True)
class Subject:
    """One exported model, with its cases. The first leads: the plainest timed one, or else an emulated one."""

    name: str
    cases: Sequence[CaseComparison]
    tables: Sequence[LevelTable] = ()

    @property
    def lead(self) -> CaseComparison:
        return self.cases[0]

    @property
    def counted(self) -> CaseComparison | None:
        """The emulated case with SME2, where another leads."""
        return next((each for each in self.cases[1:] if each.measure == "instructions" and each.isa == "sme2"), None)

    @property
    def with_kernels(self) -> CaseComparison | None:
        return max((each for each in self.cases if each.kernels), key=lambda each: rank(each.isa), default=None)


def applies(comparison: Comparison) -> bool:
    """Whether something ran, and no case has a base, a stored baseline or a partner."""
    return comparison.base is None and any(map(_ran, comparison.cases)) and not any(map(_is_compared, comparison.cases))


def _ran(case: CaseComparison) -> bool:
    return case.metric(case.measure) is not None


def _is_compared(case: CaseComparison) -> bool:
    has_base = any(each.base is not None for each in case.metrics)
    return has_base or bool(case.against) or case.verdict == "incomparable" or case.state == "registered"


def subjects(comparison: Comparison) -> list[Subject]:
    groups: dict[str, list[CaseComparison]] = defaultdict(list)
    for case in sorted(filter(_ran, comparison.cases), key=_leading_first):
        groups[with_id(case.case.replace(target="local", cores=None, isa=None, threads=1)).id].append(case)

    def tables(cases: Sequence[CaseComparison]) -> list[LevelTable]:
        ids = {case.id for case in cases}
        return [table for table in comparison.levels if any(level.case_id in ids for level in table.levels)]

    return [Subject(name, groups[name], tables(groups[name])) for name in sorted(groups)]


def _leading_first(case: CaseComparison) -> tuple[object, ...]:
    """A phone is what a model is shipped to, so it goes before this machine."""
    is_phone = bool(case.environment and case.environment.is_phone)
    return case.measure != "latency", not is_phone, -rank(case.case.isa or "sme2"), case.case.threads, case.id


def problems(comparison: Comparison) -> list[CaseComparison]:
    """The cases that failed, broke a limit or did not run."""
    return [case for case in comparison.cases if case.verdict != "no-baseline" or case.untimed]


def headline(comparison: Comparison) -> str:
    if comparison.exit_code or comparison.verdict != "no-baseline" or comparison.partial:
        return wording.headline(comparison)
    first, *others = subjects(comparison)
    if not others:
        return answer(first)
    if others[2:]:
        return f"A profile of {1 + len(others)} models"
    return wording.one_line(listed([f"{each.name} {_main_figure(each.lead)}" for each in (first, *others)]))


def answer(subject: Subject) -> str:
    return wording.one_line(f"{subject.name} {gist(subject.lead)}")


def gist(case: CaseComparison) -> str:
    largest = [f"{part:.0%} {'is' if case.measure == 'latency' else 'are'} in {name}" for name, part in work(case)[:1]]
    return "; ".join([_main_figure(case), *largest])


def _main_figure(case: CaseComparison) -> str:
    if rate := case.metric("prefill_rate") or case.metric("decode_rate"):
        return f"runs at {format_quantity(rate.head, 'tokens/s')}"
    return f"takes {_head(case)}" if case.measure == "latency" else f"executes {_head(case)} instructions"


def _head(case: CaseComparison) -> str:
    main = case.metric(case.measure)
    return wording.metric_row(main).head if main else wording.NOTHING


def work(case: CaseComparison) -> list[tuple[str, float]]:
    """Each kind of work with its part of an inference, largest first."""
    amounts: dict[str, float] = defaultdict(float)
    for row in case.operators:
        amounts[_kind_of_work(row)] += row.head or 0
    whole = sum(amounts.values())
    return sorted(((name, amount / whole) for name, amount in amounts.items() if amount), key=lambda each: -each[1])


def _kind_of_work(row: OperatorChange) -> str:
    if row.kind == "overhead":
        return "the runtime itself"
    if row.trait == "softmax-guard":
        return "attention's safe softmax"
    if row.category == "GEMM" and row.trait:
        return "linear layers"
    return _WORK.get(row.category) or alignment.family(row.name)


def facts(subject: Subject) -> list[Fact]:
    found = (_time(subject), _memory(subject.lead), where(subject.lead), delegation(subject), _sme2(subject))
    return [fact for fact in found if fact]


def _time(subject: Subject) -> Fact:
    lead, timed = subject.lead, [case for case in subject.cases if case.measure == "latency"]
    if not timed:
        count = f"{_head(lead)} instructions with {format_isa(lead.isa)}"
        if lead.estimate_ms is None:
            return Fact("Time", "not timed", f"Not timed. An inference executes {count}.")
        estimate = costs.time_range(lead.estimate_ms)
        return Fact("Time", estimate, f"Estimated at {estimate}, from {count}. Nothing was timed.", estimated=True)
    times = listed([f"{_head(case)} {_setting(case, timed)}" for case in timed])
    latency, load = lead.metric("latency"), lead.metric("load_time")
    text = f"The {latency.label} is {times}." if latency and latency.label else f"{times}."
    return Fact("Time", _head(lead), text + (f" Loading takes {format_quantity(load.head, 'ns')}." if load else ""))


def _setting(case: CaseComparison, timed: Sequence[CaseComparison]) -> str:
    own = case.case
    on = f"on {own.target} " if len({each.case.target for each in timed}) > 1 else ""
    level = f"{format_isa(own.isa)} and " if own.isa else ""
    return f"{on}with {level}{plural(own.threads, 'thread')}"


def _memory(case: CaseComparison) -> Fact | None:
    peak, size = case.metric("peak_memory"), case.metric("size")
    owners = memory.owners(case.memory.get("head"))
    parts = listed([f"{format_quantity(amount, 'bytes')} for {name}" for name, amount in owners.items()])
    file = f" The file has {format_quantity(size.head, 'bytes')}." if size else ""
    if peak:
        figure = format_quantity(peak.head, "bytes")
        return Fact("Memory", figure, f"{figure} at its peak{f': {parts}' if parts else ''}.{file}")
    if not owners:
        return None
    figure = format_quantity(sum(owners.values()), "bytes")
    return Fact("Memory", f"over {figure}", f"{parts}. The peak was not measured.{file}")


def _of_what(case: CaseComparison) -> str:
    return "of the time" if case.measure == "latency" else "of the instructions"


def where(case: CaseComparison) -> Fact | None:
    if not (kinds := [each for each in work(case)[:MOST_KINDS_OF_WORK] if each[1] >= 0.005]):
        return None
    (first, part), *others = kinds
    parts = [f"{part:.0%} {_of_what(case)} in {first}", *(f"{part:.0%} in {name}" for name, part in others)]
    return Fact("Where", f"{part:.0%} {first}", f"{listed(parts)}.")


def outside_share(case: CaseComparison) -> float | None:
    """None for a runtime that has no delegate."""
    always_has_one = "portable_operators" in runtimes.named(case.case.runtime).file_metrics
    if not ((always_has_one or case.metric("portable_operators")) and case.operators):
        return None
    whole = sum(row.head or 0 for row in case.operators) or 1
    return sum(row.head or 0 for row in case.operators if row.kind == "portable") / whole


def delegation(subject: Subject) -> Fact | None:
    lead, counted = subject.lead, subject.counted
    if (share := outside_share(lead)) is None:
        return None
    calls, delegate = lead.metric("portable_operators"), lead.placement.delegate if lead.placement else "the delegate"
    if calls and not calls.head and share < 0.005:
        return Fact("Outside the delegate", "nothing", f"Every operator runs in {delegate}.")
    verb = "is" if lead.measure == "latency" else "are"
    text = f"{share:.0%} {_of_what(lead)} {verb} outside {delegate}"
    text += f", in {plural(round(calls.head), 'call')}" if calls else ""
    text += f" beside {plural(lead.partitions, 'partition')}." if calls and lead.partitions else "."
    if counted and lead.measure == "latency" and (with_sme2 := outside_share(counted)):
        text += f" With SME2, {with_sme2:.0%} of the instructions are."
    return Fact("Outside the delegate", f"{share:.0%}", text)


def _sme2(subject: Subject) -> Fact:
    """A device's times go before an estimate."""
    if placed := subject.lead.placement:
        return Fact("SME2 buys", wording.NOTHING, f"Nothing in what {placed.delegate} takes.")
    for table in (table for table in subject.tables if table.unit == "ns"):
        times = {level.isa: level.total for level in table.levels}
        if (sme2 := times.get("sme2")) and (neon := times.get("neon")):
            both = f"{format_quantity(sme2, 'ns')} against {format_quantity(neon, 'ns')}"
            figure = costs.times((neon / sme2,) * 2)
            return Fact("SME2 buys", figure, f"It was timed at {figure} as fast as with Neon: {both}.")
    for table in subject.tables:
        if gain := table.sme2_gain:
            figure = costs.times(gain.speed_up)
            untouched = f"SME2 cannot speed up {costs.parts(gain.untouched)} of the time with Neon."
            text = f"An estimated {figure} the speed of Neon. {_reach(subject.counted or subject.lead)} {untouched}"
            return Fact("SME2 buys", figure, levels.summary(table) if gain.untouched[0] == 1 else text, estimated=True)
    remedy = "`--target qemu --isa sme2,neon` estimates it, and `--isa sme2,neon` times it on a device that has SME2."
    return Fact("SME2 buys", "not measured", f"Not measured. {remedy}")


def _reach(case: CaseComparison) -> str:
    uses = (use for use in case.kernels or () if use.isa == "sme2" and use.role == "compute")
    reached = len({label for use in uses for label in use.operators})
    matrix = max(reached, sum(row.category in MATRIX for row in case.operators))
    return f"SME2 runs in {reached:,} of {plural(matrix, 'matrix operator')}."


def changes(subject: Subject) -> list[Finding]:
    """The findings of all its cases, each once, and the costliest first.

    A lower level's case has none of its own to add. One that the leading case has too is told with that one's figures.
    """
    found: dict[tuple[str, str], Finding] = {}
    weights: dict[tuple[str, str], float] = {}
    for case in subject.cases:
        is_main = case is subject.lead or case is subject.counted
        for finding in (each for each in case.findings if is_main or each.kind == "threads"):
            if finding.kind == "sme2-headroom" and case.isa != "sme2":
                continue
            key = finding.kind, finding.remedy if finding.kind in ("outside-delegate", "threads") else ""
            weights[key] = max(weights.get(key, 0), _WEIGHTS.get(finding.kind, finding.share or 0))
            if case is not subject.counted:
                found.setdefault(key, finding)
            elif key in found:
                more = f" With SME2 it is {finding.share or 0:.0%} of the instructions."
                found[key] = found[key].replace(detail=found[key].detail + more)
            else:
                found[key] = finding.replace(detail=f"{finding.detail} That was counted under emulation, with SME2.")
    return [found[key] for key in sorted(found, key=lambda key: -weights[key])]


def next_step(subject: Subject, comparison: Comparison | None = None) -> str:
    words = comparison.reproduce if comparison else ()
    model = words[1] if words[:1] == ("profile",) and words[1:] else "MODEL"
    model = subject.lead.case.model if words[:1] in (("run",), ("check",)) else model
    config = [word for pair in itertools.pairwise(words) if pair[0] in ("--config", "--dim") for word in pair]
    start = "" if changes(subject) else "No avoidable cost stands out. "
    command = wording.command(("tune", model, *config))
    if model.lower().endswith(runtimes.DEFAULT.endings):
        return f"{start}`ci_prof tune` can try rewrites and precisions once the model's source is in the config."
    command = "ci_prof tune MODEL" if "`" in command else command
    return f"{start}`{command}` tries faster forms of the model, and checks their accuracy."


def missing_sources(case: CaseComparison) -> str:
    """How to get them, for a case whose operators have none."""
    own = [row for row in case.operators if row.kind != "overhead"]
    remedy = runtimes.named(case.case.runtime).advice.no_sources
    return f"Its operators have no sources. {remedy}" if own and remedy and not any(row.source for row in own) else ""


def small_print(subject: Subject) -> list[str]:
    """Its inputs, what was checked, the device's state, and anything else that a reader should know."""
    checks = (check for case in subject.cases for check in case.outputs if check.outcome == "agrees")
    agreed = [wording.sentence(check.detail) for check in checks][:1]
    remarks = [remark for case in subject.cases if case.verdict == "no-baseline" for remark in wording.remarks(case)]
    estimate = costs.about_estimate(subject.lead)
    checked = [sentence for sentence in wording.passed_checks(subject.lead) if sentence not in estimate]
    told = [*checked, *agreed, *remarks, missing_sources(subject.lead)]
    return list(dict.fromkeys(filter(None, told)))


def notes(comparison: Comparison) -> list[str]:
    """`profile` asks for no comparison, so it is not told that there was none."""
    was_asked = comparison.reproduce[:1] in (("run",), ("check",))
    return [*([NOT_COMPARED] if was_asked else []), *comparison.notes]


def overview(models: Sequence[Subject]) -> list[list[str]]:
    return list(map(_overview_row, models))


def figures(subject: Subject) -> Grid:
    """Every metric, with a column for each case."""
    columns = [{row.metric: row.head for row in map(wording.metric_row, case.metrics)} for case in subject.cases]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [[name, *(column.get(name, wording.NOTHING) for column in columns)] for name in names]
    return Grid([case.id for case in subject.cases], rows)


def _overview_row(subject: Subject) -> list[str]:
    told = {fact.label: fact.figure + (", estimated" if fact.estimated else "") for fact in facts(subject)}
    sizes = (subject.lead.metric(name) for name in ("peak_memory", "size"))
    cells = [format_quantity(each.head, "bytes") if each else wording.NOTHING for each in sizes]
    return [subject.name, told["Time"], *cells, told.get("Outside the delegate", wording.NOTHING), told["SME2 buys"]]
