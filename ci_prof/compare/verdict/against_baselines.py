"""Stored evidence: head against earlier jobs. The error is the variation between jobs, never that within one."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ci_prof import files
from ci_prof.compare.verdict import metrics, settled, statistics
from ci_prof.compare.verdict.reasons import Difference
from ci_prof.records.cases import Gates
from ci_prof.records.comparison import MetricChange
from ci_prof.records.history import Drift, Point
from ci_prof.records.metrics import Gate, MetricName
from ci_prof.records.plan import Design, PlannedCase
from ci_prof.records.results import Baseline, Environment, SideResult


@dataclass(frozen=True)
class History:
    """The jobs of one environment and runner, in `groups` by model. `level` is the group of the accepted model."""

    level: list[Point]
    groups: list[list[Point]]
    # The newest whole baseline of `level`, if one is kept.
    newest: SideResult | None

    @property
    def instructions(self) -> float | None:
        return self.level[-1].values.get("instructions")

    @property
    def jobs_missing(self) -> int:
        return max(0, statistics.LEAST_FREEDOM - sum(len(group) - 1 for group in self.groups))


def point_of(baseline: Baseline, drift: Drift | None = None) -> Point:
    result, where = baseline.result, baseline.environment
    values = metrics.exact_values(result.model) | {"instructions": result.instructions or 0} | metrics.of_job(result)
    if result.scores and result.scores.truth != "base":
        # A point holds no zero.
        values["accuracy"] = max(result.scores.mean_pct, 1e-6)
    return Point(
        id=baseline.case.id,
        model=baseline.case.model,
        device=where.device,
        os=where.os,
        runner=f"{result.runner.runtime_version} {result.runner.digest[:7]}",
        setting=_setting(where, result),
        work=files.digest_value([result.model.digest, result.model.inputs_digest])[:12],
        values={name: value for name, value in values.items() if value},
        drift=drift,
        method=where.method,
    )


def comparable(planned: PlannedCase, head: SideResult, environment: Environment | None) -> History | None:
    """None when the newest baseline's model was never measured here: an older model is no stand-in for it."""
    if planned.history[-1].case.tokens != planned.case.tokens:
        return None
    points, here = [*planned.earlier, *map(point_of, planned.history)], environment and _setting(environment, head)
    groups: dict[str, list[Point]] = defaultdict(list)
    for point in (point for point in points if point.setting == here):
        groups[point.work].append(point)
    if not (level := groups.get(points[-1].work)):
        return None
    whole = zip(planned.history, points[len(planned.earlier) :], strict=True)
    alike = [baseline.result for baseline, point in whole if (point.setting, point.work) == (here, level[0].work)]
    return History(level, list(groups.values()), alike[-1] if alike else None)


def what_differs(planned: PlannedCase, head: SideResult, environment: Environment | None) -> Difference:
    there = (baseline := planned.history[-1]).environment
    if not baseline.result.has_figures:
        return "untimed"
    if baseline.case.tokens != planned.case.tokens:
        return "prompt"
    if environment is None or (there.device, there.cores) != (environment.device, environment.cores):
        return "device"
    if there.tuning != environment.tuning:
        return "tuning"
    if there.method != environment.method:
        return "method"
    if there.identity != environment.identity:
        return "os"
    return "build" if baseline.result.runner.runtime_version == head.runner.runtime_version else "runner"


def judge(history: History | None, head: SideResult, gates: Gates, design: Design) -> list[MetricChange]:
    """With no history, head's own figures against its limits."""
    values = metrics.of_job(head).items()
    return [
        _judge(name, value, history, head, gates.metrics.get(name, metrics.NO_GATE), design) for name, value in values
    ]


def _judge(
    name: MetricName, value: float, history: History | None, head: SideResult, gate: Gate, design: Design
) -> MetricChange:
    change, alpha = MetricChange(name=name, evidence=None, base=None, head=value), design.alpha(name)
    if name == settled.NAME and not (history and _was_sustained_alike(history.newest, head)):
        history = None
    if history and (level := _logs(name, history.level)):
        groups = [logs for group in history.groups if (logs := _logs(name, group))]
        at_rate = functools.partial(statistics.against_jobs, math.log(value), level, groups)
        estimate, rates = at_rate(alpha), metrics.Rates(alpha, design.alpha_of_unchanged())
        base = value / math.exp(estimate.value)
        change = metrics.judge_noisy(name, "stored", base, at_rate, rates, gate)
        if estimate.interval:
            # Once it is known how much jobs vary, a limit allows for that too.
            return metrics.with_limit(change, gate, value, at_least=base * math.exp(estimate.interval[0]))
    if name == settled.NAME:
        return settled.with_limit(change, gate, head.sustained)
    if name not in metrics.measured(head.launches):
        return metrics.with_limit(change, gate, value, at_least=0)
    return metrics.with_noisy_limit(change, gate, head.launches, alpha)


def _was_sustained_alike(stored: SideResult | None, head: SideResult) -> bool:
    """A longer run settles at another latency."""
    return not (stored and stored.sustained) or stored.sustained[0].planned_s == head.sustained[0].planned_s


def _setting(environment: Environment, side: SideResult) -> str:
    return files.digest_value([environment.identity, side.runner.digest])[:12]


def _logs(name: MetricName, jobs: Sequence[Point]) -> list[float]:
    return [math.log(job.values[name]) for job in jobs if name in job.values]
