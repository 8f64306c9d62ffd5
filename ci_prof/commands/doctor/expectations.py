"""Whether the runs of `doctor --self-test` came out as they must on a sound target."""

from collections.abc import Sequence

from ci_prof import runtimes
from ci_prof.records.cases import Isa, rank
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.self_test import Attempt
from ci_prof.units import format_quantity

# A clock that drops between turns costs 20% and more. Taking turns itself costs up to 5%, through the caches.
LOCKSTEP_TOLERANCE_PCT = 10


def not_run(name: str, case: CaseComparison) -> Attempt | None:
    if not (case.failure or case.head_runner is None):
        return None
    return Attempt(
        name=name, status="failed", detail=case.reason, evidence=case.failure.evidence if case.failure else ""
    )


def started(name: str, case: CaseComparison) -> Attempt:
    libc = case.head_runner and case.head_runner.libc
    detail = f"A small model ran{f', on the {libc} that the runner brings' if libc else ''}."
    return not_run(name, case) or Attempt(name=name, status="passed", detail=detail)


def level_took(name: str, isa: Isa, case: CaseComparison) -> Attempt:
    """By the best evidence that the target gives. A runner that cannot confirm its level has failed already."""
    if failed := not_run(name, case):
        return failed
    if case.kernels is not None:
        highest = max((use.isa for use in case.kernels if use.role == "compute"), key=rank, default="neon")
        return _trial(name, rank(highest) == rank(isa), f"The highest kernel that ran is for {highest}.")
    is_packed = runtimes.named(case.case.runtime).chose_sme([operator.name for operator in case.operators])
    if case.operators and is_packed is not None:
        chosen = "SME" if is_packed else "Neon"
        return _trial(
            name, is_packed == (isa != "neon"), f"The runner confirmed it, and XNNPACK chose {chosen} operators."
        )
    return Attempt(name=name, status="passed", detail="The runner confirmed it.")


def kernels_seen(name: str, case: CaseComparison) -> Attempt:
    """`case` ran at the target's own level."""
    assert case.environment
    if case.environment.isa is None or case.environment.platform.startswith("darwin"):
        return Attempt(name=name, status="skipped", detail="Kernels can be observed only on Arm Linux and Android.")
    if case.kernels is None:
        return Attempt(name=name, status="failed", detail=" ".join(case.notes) or "The observer did not run.")
    computing = [f"{use.name} ({use.calls}×)" for use in case.kernels if use.role == "compute"]
    if case.environment.isa == "neon":
        return Attempt(
            name=name, status="passed", detail="The observer ran. Without SME, this model needs no KleidiAI."
        )
    return _trial(name, bool(computing), f"{', '.join(computing) or 'No KleidiAI kernel'} ran.")


def lockstep_agrees(name: str, lockstep: CaseComparison, solos: Sequence[CaseComparison]) -> Attempt:
    """The solo runs came before and after, so a device that drifts widens the range that lockstep must be near."""
    if failed := next(filter(None, (not_run(name, case) for case in (lockstep, *solos))), None):
        return failed
    paired_ns, *alone_ns = (case.metrics[0].head for case in (lockstep, *solos))
    nearest_ns = min(max(paired_ns, min(alone_ns)), max(alone_ns))
    apart_pct = 100 * (paired_ns / nearest_ns - 1)
    alone = " and ".join(format_quantity(each, "ns") for each in alone_ns)
    detail = f"{format_quantity(paired_ns, 'ns')} in lockstep, and {alone} alone."
    if abs(apart_pct) <= LOCKSTEP_TOLERANCE_PCT:
        return Attempt(name=name, status="passed", detail=detail)
    remedy = "The clock may drop between turns: leave `cores` at its default, or set the target's `tuning`."
    return Attempt(name=name, status="failed", detail=f"{detail} That is {apart_pct:+.0f}%. {remedy}")


def has_verdict(name: str, case: CaseComparison, wanted: str) -> Attempt:
    """Of the time or the count alone: a longer model is also a larger file, and that must not pass for it."""
    if failed := not_run(name, case):
        return failed
    change = case.metrics[0]
    bounds = " (between {:+.1f}% and {:+.1f}%)".format(*change.interval_pct) if change.interval_pct else ""
    detail = f"{change.name.capitalize()} {change.change_pct or 0:+.1f}%{bounds}: {change.verdict or 'inconclusive'}."
    if change.verdict == wanted:
        return Attempt(name=name, status="passed", detail=detail)
    remedy = "Stop other work on the device, and try again. `ci_prof doctor --noise` measures its noise."
    if case.state == "short-budget":
        remedy = "The budget was too short for a verdict. Raise --budget, or leave it out."
    return Attempt(name=name, status="failed", detail=f"{detail} {remedy}")


def _trial(name: str, holds: bool, detail: str) -> Attempt:
    return Attempt(name=name, status="passed" if holds else "failed", detail=detail)
