"""Stored evidence: head against earlier jobs. The error is the variation between jobs, never that within one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ci_prof.compare import metrics, statistics
from ci_prof.records.cases import Gates, MetricName
from ci_prof.records.comparison import MetricChange
from ci_prof.records.plan import Design
from ci_prof.records.results import Baseline, Environment, SideResult


@dataclass(frozen=True)
class History:
    """The jobs of one environment and runner, in `groups` by model. `level` is the group of the accepted model."""

    level: list[SideResult]
    groups: list[list[SideResult]]

    @property
    def jobs_missing(self) -> int:
        return max(0, statistics.LEAST_FREEDOM - sum(len(group) - 1 for group in self.groups))


def comparable(baselines: Sequence[Baseline], head: SideResult, environment: Environment | None) -> History | None:
    """None when the newest baseline's model was never measured here: an older model is no stand-in for it."""
    groups: dict[tuple[str, str], list[SideResult]] = defaultdict(list)
    for baseline in baselines:
        here = environment is not None and baseline.environment.identity == environment.identity
        if here and baseline.result.runner.digest == head.runner.digest:
            groups[_work(baseline.result)].append(baseline.result)
    level = groups.get(_work(baselines[-1].result))
    return History(level, list(groups.values())) if level else None


def what_differs(baseline: Baseline, head: SideResult, environment: Environment | None) -> str:
    there = baseline.environment
    if environment is None or (there.device, there.cores) != (environment.device, environment.cores):
        return f"another device ({there.device}, {there.cores} cores)"
    if there.tuning != environment.tuning:
        return "a device with other tuning"
    if there.identity != environment.identity:
        return f"another OS ({there.os})"
    runner = baseline.result.runner
    same_release = runner.runtime_version == head.runner.runtime_version
    return f"another {'build of the ' if same_release else ''}runner (ExecuTorch {runner.runtime_version})"


def judge(history: History | None, head: SideResult, gates: Gates, design: Design) -> list[MetricChange]:
    """With no history, head's own figures against its limits."""
    changes = []
    for name in metrics.FIELD_OF_NOISY:
        gate, value = gates.metrics.get(name, metrics.NO_GATE), metrics.typical(name, head.launches)
        change = MetricChange(name=name, evidence=None, base=None, head=value)
        if history:
            groups = [_logs(name, group) for group in history.groups]
            estimate = statistics.against_jobs(math.log(value), _logs(name, history.level), groups, design.alpha(name))
            change = metrics.judge_noisy(name, "stored", value / math.exp(estimate.value), estimate, gate)
        if change.interval_pct and change.base:
            # Once it is known how much jobs vary, a limit allows for that too.
            changes.append(metrics.with_limit(change, gate, value, change.base * (1 + change.interval_pct[0] / 100)))
        else:
            changes.append(metrics.with_noisy_limit(change, gate, head.launches, design.alpha(name)))
    return changes


def _work(result: SideResult) -> tuple[str, str]:
    return result.model.digest, result.model.inputs_digest


def _logs(name: MetricName, jobs: Sequence[SideResult]) -> list[float]:
    return [math.log(metrics.typical(name, job.launches)) for job in jobs]
