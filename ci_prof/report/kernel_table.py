"""What `ci_prof kernels` prints: one model in detail, or a row for each of several."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from rich.console import Console

from ci_prof import runtimes
from ci_prof.compare.explain import alignment
from ci_prof.config.cases import with_id
from ci_prof.costs import estimates
from ci_prof.errors import ExitCode
from ci_prof.records.cases import Expectation, rank
from ci_prof.records.comparison import CaseComparison, LevelTable
from ci_prof.records.results import Node, Observation
from ci_prof.records.work import CostProfile, WorkKind, amount, bytes_moved, multiplies, total
from ci_prof.report import checks, costs, escaping, operators, placement, profiling, terminal, wording
from ci_prof.report.wording import NOTHING
from ci_prof.units import format_isa, format_quantity, plural

_COUNTS = "Counts are of one single-threaded inference under QEMU. They do not compare as time between levels."


@dataclass(frozen=True)
class Sighting:
    """One case's head. `levels` is the table that it shares with the same case at other ISA levels."""

    case: CaseComparison
    expect: tuple[Expectation, ...]
    observation: Observation | None
    levels: LevelTable | None
    # Empty where no work was counted.
    profiles: Sequence[CostProfile] = ()

    @property
    def problems(self) -> list[str]:
        if self.observation is None:
            known = self.case.failure or self.case.verdict == "skipped" or self.case.untimed
            return [self.case.reason if known else "its kernels are unproven, since that run did not observe them"]
        failed = [check.detail for check in self.case.kernel_checks if check.outcome == "failed"]
        return failed + [check.detail for check in self.case.outputs if check.outcome == "wrong"]


def exit_code(sightings: Sequence[Sighting]) -> int:
    if any(each.observation and each.problems for each in sightings):
        return ExitCode.GATE_FAILED
    if failures := [each.case.failure.exit_code for each in sightings if each.case.failure and not each.observation]:
        return min(failures)
    return ExitCode.PASSED if any(each.observation for each in sightings) else ExitCode.NOT_MEASURED


def as_json(sightings: Sequence[Sighting]) -> dict[str, Any]:
    """A single case's keys stand at the top too."""
    cases = [_case_as_json(each) for each in sightings]
    tables = {each.levels.id: each.levels.model_dump(mode="json") for each in sightings if each.levels}
    return (cases[0] if len(cases) == 1 else {}) | {"cases": cases, "levels": list(tables.values())}


def _case_as_json(sighting: Sighting) -> dict[str, Any]:
    case, observation = sighting.case, sighting.observation
    nodes = observation.nodes if observation else ()
    rows = [
        {"name": label, "kind": node.kind, "category": node.category, "ran_on": _provider(node, case)}
        | {"instructions": node.instructions if observation and observation.counted else None, "kernels": node.kernels}
        | _work_as_json([node], sighting.profiles)
        | {"bound": _bound(node, sighting.profiles) or None, "source": node.source and node.source.model_dump()}
        for label, node in zip(alignment.labels(nodes), nodes, strict=True)
    ]
    return {
        "id": case.id,
        "evidence": "executed" if observation else "unproven",
        "isa": case.isa,
        "instructions": observation.instructions if observation else None,
        **_work_as_json(nodes, sighting.profiles),
        "profiles": {each.name: estimates.estimate_ms(nodes, [each]) for each in sighting.profiles},
        "kernels": [use.model_dump(mode="json") for use in case.kernels or ()],
        "operators": rows,
        **case.model_dump(mode="json", include={"kernel_checks", "outputs", "unchecked", "failure", "environment"}),
        "problems": sighting.problems,
    }


def _work_as_json(nodes: Sequence[Node], profiles: Sequence[CostProfile]) -> dict[str, Any]:
    if not profiles:
        return dict.fromkeys(("multiplies", "bytes", "distinct_bytes", "work", "estimate_ms"))
    work = total(node.work for node in nodes)
    return {
        "multiplies": multiplies(work),
        "bytes": bytes_moved(work),
        "distinct_bytes": amount(work, "distinct_bytes" if len(nodes) == 1 else "new_bytes"),
        "work": {kind: amount(work, kind) for kind in get_args(WorkKind)},
        "estimate_ms": estimates.estimate_ms(nodes, profiles),
    }


def _bound(node: Node, profiles: Sequence[CostProfile]) -> str:
    return " or ".join(estimates.bounds(node, profiles))


def _provider(node: Node, case: CaseComparison) -> str:
    if node.kernels:
        return "kleidiai"
    return placement.delegate_of(case).lower() if node.kind == "delegated" else case.case.runtime


def show(out: Console, sightings: Sequence[Sighting], top: int) -> None:
    groups = _groups(sightings)
    if len(groups) > 1:
        terminal.table(out, *_summary(groups))
    else:
        for each in sightings:
            _show_case(out, each, top)
        if sightings[0].levels:
            terminal.show_levels(out, sightings[0].levels)
    for each in sightings:
        for problem in each.problems:
            terminal.say(out, f"{each.case.id}: {wording.stopped(problem)}", "red")
        terminal.show_evidence(out, each.case.failure)
    for line in _footnotes(sightings):
        terminal.say(out, line, "dim")


def as_markdown(sightings: Sequence[Sighting]) -> str:
    headings, rows = _summary(_groups(sightings))
    lines = [f"| {' | '.join(heading.lstrip('>') for heading in headings)} |"]
    lines.append(f"|{'|'.join('--:' if heading.startswith('>') else ':--' for heading in headings)}|")
    for name, *cells in rows:
        shown = (escaping.code(cell) if cell.startswith("kai_") else escaping.text(cell) for cell in cells)
        lines.append(f"| {escaping.code(name)} | {' | '.join(shown)} |")
    problems = [
        f"- {escaping.code(each.case.id)}: {escaping.text(wording.stopped(problem))}"
        for each in sightings
        for problem in each.problems
    ]
    blocks = ["\n".join(lines), "\n".join(problems), escaping.text(" ".join(_footnotes(sightings)))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _groups(sightings: Sequence[Sighting]) -> dict[str, list[Sighting]]:
    """Cases that differ in their level alone, highest level first."""
    groups: dict[str, list[Sighting]] = defaultdict(list)
    for each in sorted(sightings, key=lambda each: -rank(each.case.case.isa or each.case.isa)):
        groups[with_id(each.case.case.replace(isa=None, target="local")).id].append(each)
    return groups


def _summary(groups: dict[str, list[Sighting]]) -> tuple[list[str], list[list[str]]]:
    def level(each: Sighting) -> str:
        return each.case.case.isa or each.case.isa or "native"

    levels = sorted({level(each) for group in groups.values() for each in group}, key=lambda name: -rank(name))
    rows = []
    for name, group in groups.items():
        best, counts = group[0], {level(each): _count(each) for each in group}
        executed = [use for use in best.case.kernels or () if use.role == "compute"]
        expected = ", ".join(rule.variant or rule.kernel or rule.isa for rule in best.expect)
        own = "XNNPACK's own" if runtimes.named(best.case.case.runtime).names_kernels else "no SME instruction"
        ran = ", ".join(use.name for use in executed) or (own if best.observation else "unproven")
        sme2 = NOTHING if not best.observation else "yes" if any(use.isa == "sme2" for use in executed) else "no"
        rows.append([name, expected or NOTHING, ran, sme2, *(counts.get(each, NOTHING) for each in levels)])
        rows[-1] += [*_estimates(best), _agreement(group)]
    counted = [f">Instructions, {name}" for name in levels]
    return ["Model", "Expected", "Kernel executed", "SME2", *counted, ">Estimate", ">SME2 buys", "Outputs"], rows


def _estimates(sighting: Sighting) -> list[str]:
    estimate_ms, gain = sighting.case.estimate_ms, sighting.levels and sighting.levels.sme2_gain
    return [costs.time_range(estimate_ms) if estimate_ms else NOTHING, costs.times(gain.speed_up) if gain else NOTHING]


def _count(sighting: Sighting) -> str:
    if sighting.observation is None:
        return sighting.case.failure.kind.replace("-", " ") if sighting.case.failure else "skipped"
    count = sighting.observation.instructions
    return NOTHING if count is None else format_quantity(count, "count")


def _agreement(group: Sequence[Sighting]) -> str:
    """With the reference outputs, at the level where it is worst."""
    checks = [check for each in group for check in each.case.outputs if check.against != "base"]
    if not checks and any(each.case.unchecked for each in group):
        return "not computed"
    if not checks:
        return "no reference" if any(each.observation for each in group) else NOTHING
    if any(check.outcome != "agrees" for check in checks):
        return "wrong" if any(check.outcome == "wrong" for check in checks) else "differ"
    return f"within {max(0.001, *(check.error_pct or 0 for check in checks)):.2g}%"


def _show_case(out: Console, sighting: Sighting, top: int) -> None:
    case, observation = sighting.case, sighting.observation
    if observation is None:
        return
    count, profiles = observation.instructions, sighting.profiles
    counted = "run" if count is None else plural(count, "instruction")
    terminal.say(out, f"{case.id}: {counted} with {format_isa(observation.isa)}", "bold")
    if profiles:
        _show_work(out, observation, profiles)
    if not runtimes.named(case.case.runtime).names_kernels:
        counts = {use.isa: use.calls for use in case.kernels or ()}
        terminal.say(
            out, f"{counts.get('sme2', 0):,} instructions are SME2's own, and {counts.get('sme', 0):,} are SME's."
        )
    elif case.kernels:
        rows = (
            (use.name, use.isa, " ".join(use.data_types), use.tile or NOTHING, f"{use.calls:,}") for use in case.kernels
        )
        terminal.table(out, ("KleidiAI kernel", "ISA", "Data types", "Tile", ">Calls"), rows)
    else:
        terminal.say(out, "No KleidiAI kernel executed.")

    has_sources = any(node.source for node in observation.nodes)

    def row(label: str, node: Node) -> list[str]:
        cells = [f"{node.instructions:,}", f"{node.instructions / count:.1%}"] if count else []
        if profiles:
            cells += [f"{multiplies(node.work):,}", format_quantity(amount(node.work, "distinct_bytes"), "bytes")]
            cells += [costs.time_range(estimates.estimate_ms([node], profiles)), _bound(node, profiles)]
        ran_on = "" if node.kind == "overhead" else checks.ran_on(node, case).replace("`", "")
        return [label, *cells, ran_on, *([operators.place(node.source)] if has_sources else [])]

    def size(node: Node) -> tuple[float, bool]:
        return sum(estimates.cost(node, each) for each in profiles) or node.instructions, bool(node.kernels)

    named = list(zip(alignment.labels(observation.nodes), observation.nodes, strict=True))
    largest = sorted(range(len(named)), key=lambda index: size(named[index][1]), reverse=True)
    headings = ["Operator", *([">Instructions", ">Share"] if count else [])]
    headings += [">Multiplies", ">From memory", ">Estimate", "Bound by"] if profiles else []
    headings += ["Ran on", "Source"] if has_sources else ["Ran on"]
    terminal.table(out, headings, (row(*named[index]) for index in sorted(largest[:top])))
    if rest := [named[index][1] for index in largest[top:]]:
        own = sum(node.kind == "delegated" and not node.kernels for node in rest)
        kernels = f"{placement.delegate_of(case)}'s own kernels"
        terminal.say(out, f"{len(rest)} more are not listed (see --top); {own} of them ran on {kernels}.")
    if remedy := profiling.missing_sources(case):
        terminal.say(out, remedy, "dim")
    for detail in (check.detail for check in case.kernel_checks if check.outcome == "met"):
        terminal.say(out, wording.sentence(detail))
    for detail in (check.detail for check in case.outputs if check.outcome != "wrong"):
        terminal.say(out, wording.sentence(detail))
    if case.unchecked:
        terminal.say(out, costs.unchecked(case.unchecked))


def _show_work(out: Console, observation: Observation, profiles: Sequence[CostProfile]) -> None:
    work = observation.work
    moved, distinct = (format_quantity(each, "bytes") for each in (bytes_moved(work), amount(work, "new_bytes")))
    terminal.say(out, f"It makes {multiplies(work):,} multiplies, and moves {moved}, of which {distinct} are distinct.")
    each = (f"{costs.time_range(estimates.estimate_ms(observation.nodes, [own]))} on {own.name}" for own in profiles)
    terminal.say(out, f"Estimated, and not timed: {', '.join(each)}.")


def _footnotes(sightings: Sequence[Sighting]) -> list[str]:
    seen = [each for each in sightings if each.observation]
    counted = any(each.observation and each.observation.counted for each in seen)
    machines = sorted({wording.machine(each.case) for each in seen})
    return [*([_COUNTS] if counted else []), *([f"Observed on {'; '.join(machines)}."] if machines else [])]
