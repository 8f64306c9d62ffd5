"""The traces of any runtime, by their files' names."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ci_prof import runtimes
from ci_prof.records.cases import SideName
from ci_prof.runtimes.protocol import Runtime
from ci_prof.traces import profile
from ci_prof.traces.profile import Profile
from ci_prof.traces.spans import Spans, joined


def name(side: SideName, runtime: str, launch: int = 1) -> str:
    return f"{side}{f'.{launch}' if launch > 1 else ''}{runtimes.named(runtime).trace_ending}"


def of_side(case_folder: Path, side: SideName, runtime: str) -> list[Path]:
    """In the order of their launches."""
    paths = (case_folder / name(side, runtime, launch) for launch in itertools.count(1))
    return list(itertools.takewhile(Path.exists, paths))


def read(path: Path, *, by_node: bool = False, cold: int = 0) -> Profile:
    """One row for each kind of operator, or with `by_node` for each place in the graph where one is called.

    The first `cold` inferences are left out.
    """
    return profile.of(spans_in(path, by_node=by_node).after(cold))


def runtime_of(path: Path) -> Runtime:
    fitting = (each for each in runtimes.RUNTIMES.values() if each.trace_ending.endswith(path.suffix.lower() or "/"))
    return next(fitting, runtimes.DEFAULT)


def spans_in(path: Path, *, by_node: bool) -> Spans:
    return runtime_of(path).read_trace(path, by_node=by_node)


def spans_in_all(paths: Sequence[Path], *, by_node: bool, cold: int) -> Spans:
    """Of several launches, each without its first `cold` inferences."""
    return joined([spans_in(path, by_node=by_node).after(cold) for path in paths])
