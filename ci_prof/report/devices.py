"""The sentences about a device and its conditions."""

from collections.abc import Sequence

from ci_prof.records.comparison import CaseComparison
from ci_prof.records.devices import Conditions, ConditionsSummary
from ci_prof.records.results import Environment
from ci_prof.units import format_cpus, format_quantity

_MATRIX_FEATURES = ("asimddp", "i8mm", "bf16", "sve2", "sme", "sme2")
_SCREEN_IS_OFF = (
    "With its screen off a phone may run slower, and on Wi-Fi it may suspend. Switch on Stay awake in its developer "
    "options."
)


def processor(environment: Environment) -> list[str]:
    features = [name for name in _MATRIX_FEATURES if name in environment.features]
    clusters = (
        format_cpus(cluster.cpus) + (f" at {cluster.max_khz / 1e6:.2f} GHz" if cluster.max_khz else "")
        for cluster in environment.clusters
    )
    levels = f"ISA levels up to {environment.isa}" + (f" ({', '.join(features)})" if features else "")
    return [
        f"{environment.device}, {environment.os}, {levels if environment.isa else environment.platform}.",
        f"Cores: {', '.join(clusters) or 'clusters unknown'}.",
    ]


def abilities(environment: Environment, now: Conditions) -> list[str]:
    state = _state(now.thermal_status, max(now.temperatures_c.values(), default=None), now.battery_pct)
    advice = [_SCREEN_IS_OFF] if now.screen_on is False else []
    return [*processor(environment), f"Now: {', '.join([state, *_screen(now.screen_on)])}.", *advice]


def smoke(case: CaseComparison) -> str:
    assert case.head_runner
    levels = sorted({use.isa for use in case.kernels or () if use.role == "compute"})
    kernels = f", on KleidiAI's {' and '.join(levels)} kernel" if levels else ""
    built = "the NDK's runner" if case.environment and case.environment.is_phone else "its own runner"
    runner = f"the {case.head_runner.libc} runner" if case.head_runner.libc else built
    return f"A small model ran in {format_quantity(case.metrics[0].head, 'ns')} with {runner}{kernels}."


def conditions(case: CaseComparison) -> list[str]:
    return state_of(case.environment, case.conditions, case.cpus) if case.environment else []


def state_of(where: Environment, worst: ConditionsSummary | None, cpus: Sequence[int]) -> list[str]:
    """Nothing for a machine that shows none of them, and that nothing was asked of."""
    if worst is None or not (where.is_phone or where.tuning or cpus or any(worst.model_dump().values())):
        return []
    place = [where.serial or ("the phone" if where.is_phone else "this machine")]
    place += [f"cores {format_cpus(cpus)}"] if cpus else []
    place[-1] += f" at {worst.clock_khz / 1e6:.2f} GHz" if worst.clock_khz else ""
    place += _screen(worst.screen_on)
    state = f"On {', '.join(place)}. At worst: {_state(worst.thermal_status, worst.hottest_c, worst.battery_pct)}."
    tuning = ", ".join(f"{name} {value}" for name, value in where.tuning.items())
    return [state, *([f"Tuned: {tuning}."] if tuning else [])]


def worst(cases: Sequence[CaseComparison]) -> str:
    """Of a whole run. Nothing if no device showed any."""
    known = [case.conditions for case in cases if case.conditions and conditions(case)]
    statuses = [each.thermal_status for each in known]
    hottest_c = max((each.hottest_c for each in known if each.hottest_c is not None), default=None)
    battery_pct = min((each.battery_pct for each in known if each.battery_pct is not None), default=None)
    status = None if None in statuses else max(filter(None, statuses), default=0)
    return f"At worst: {_state(status, hottest_c, battery_pct)}." if known else ""


def _screen(is_on: bool | None) -> list[str]:
    return [] if is_on is None else [f"screen {'on' if is_on else 'off'}"]


def _state(status: int | None, hottest_c: float | None, battery_pct: float | None) -> str:
    return ", ".join(
        (
            f"thermal status {'unknown' if status is None else status}",
            f"hottest sensor {'unknown' if hottest_c is None else f'{hottest_c:.0f} °C'}",
            f"battery {'unknown' if battery_pct is None else f'{battery_pct:.0f}%'}",
        )
    )
