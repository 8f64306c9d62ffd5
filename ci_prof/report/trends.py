"""What the terminal and the dashboard say of a case's history."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rich.console import Console

from ci_prof.compare.history import trends
from ci_prof.compare.history.trends import Break, Sample, Step
from ci_prof.records.metrics import FOLLOWED, METRICS, MetricName
from ci_prof.report import terminal, wording
from ci_prof.report.wording import NOTHING
from ci_prof.units import format_change, format_quantity

SPARK_RUNS = 24
MOST_EVENTS = 5
_BARS = "▁▂▃▄▅▆▇█"
# The least height of a chart, as a part of its level, so that noise looks like noise.
LEAST_SPAN = 0.1


class Mark(NamedTuple):
    """A step or a break, at the sample `at`, since the sample `since`."""

    at: int
    since: int
    kind: str
    text: str


@dataclass(frozen=True)
class Trend:
    id: str
    samples: Sequence[Sample]
    table: trends.Columns
    steps: Sequence[Step]
    breaks: Sequence[Break]

    @classmethod
    def of(cls, case_id: str, samples: Sequence[Sample]) -> "Trend":
        table = trends.Columns(samples)
        steps = [step for name in FOLLOWED for step in trends.steps(table, name)]
        return cls(case_id, samples, table, steps, trends.breaks(samples))

    @property
    def metrics(self) -> list[MetricName]:
        """Those of the newest run. The first is latency, or under emulation instructions."""
        return [name for name in FOLLOWED if name in self.samples[-1].point.values]

    @property
    def main(self) -> MetricName:
        return next(iter(self.metrics), "latency")

    @property
    def drift(self) -> str:
        """The newest sweep's change against the reference."""
        last = next((each.point.drift for each in reversed(self.samples) if each.point.drift), None)
        return f"{format_change(last.changes_pct.get(self.main, 0))}, {last.verdict}" if last else NOTHING

    @cached_property
    def events(self) -> list[Mark]:
        """Newest first."""
        found = [Mark(each.index, each.index - 1, "break", each.what) for each in self.breaks]
        for step in self.steps:
            is_worse = (step.change_pct > 0) != METRICS[step.metric].higher_is_better
            kind = "machine" if step.source == "machine" else "worse" if is_worse else "better"
            same = ", with the same model" if kind == "machine" else ""
            moved = wording.moved(step.metric, step.change_pct)
            found.append(Mark(step.bad, step.good, kind, f"{METRICS[step.metric].label} {moved}{same}"))
        return sorted(found, key=lambda event: -event.at)

    def commits(self, event: Mark) -> str:
        return "..".join((self.samples[at].commit or "none")[:7] for at in (event.since, event.at))


def figure(sample: Sample, name: MetricName) -> str:
    value = sample.point.values.get(name)
    return format_quantity(value, METRICS[name].unit) if value else NOTHING


def bounds(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    margin = max(0, LEAST_SPAN * high - (high - low)) / 2
    return low - margin, high + margin


def show(out: Console, found: Sequence[Trend]) -> None:
    rows = (
        (
            each.id,
            METRICS[each.main].label,
            figure(each.samples[-1], each.main),
            _spark(each),
            str(len(each.samples)),
            each.drift,
        )
        for each in found
    )
    terminal.table(out, ("Case", "Metric", ">Newest", "Trend", ">Runs", "Against its reference"), rows)
    events = [
        (each.id, f"{each.samples[event.at].measured_at:%Y-%m-%d}", each.commits(event), event.kind, event.text)
        for each in found
        for event in each.events[: MOST_EVENTS if len(found) > 1 else None]
    ]
    if events:
        terminal.table(out, ("Case", "Measured", "Commits", "Kind", "What changed"), events)
    else:
        terminal.say(out, "No steps and no breaks.")


def _spark(trend: Trend) -> str:
    values = list(filter(None, trend.table.values[trend.main][-SPARK_RUNS:].tolist()))
    low, high = bounds(values or [1])
    return "".join(_BARS[round((value - low) / (high - low) * (len(_BARS) - 1))] for value in values)


def as_json(trend: Trend) -> dict[str, Any]:
    samples = trend.samples
    return {
        "id": trend.id,
        "runs": [
            {"commit": each.commit, "measured_at": each.measured_at.isoformat()}
            | each.point.model_dump(include={"device", "os", "runner", "values", "drift"})
            for each in samples
        ],
        "steps": [
            {"metric": s.metric, "good": samples[s.good].commit, "bad": samples[s.bad].commit}
            | {"change_pct": s.change_pct, "source": s.source}
            for s in trend.steps
        ],
        "breaks": [{"commit": samples[each.index].commit, "what": each.what} for each in trend.breaks],
    }
