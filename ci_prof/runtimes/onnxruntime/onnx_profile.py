"""Reads ONNX Runtime's profile, a JSON list of events in whole microseconds, and what its observer counted."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.results import Node, OperatorKind
from ci_prof.records.sources import Source
from ci_prof.records.work import Work
from ci_prof.runtimes.onnxruntime import traits
from ci_prof.traces.spans import FRAMEWORK, Label, Spans
from ci_prof.traces.ticks import Ticks

MAX_BYTES = 1 << 30
_NODE, _CPU = "_kernel_time", "CPUExecutionProvider"
_LOADING = ("model_loading_uri", "model_loading_array", "session_initialization")


class _Event(NamedTuple):
    """`inner` are the nodes of its subgraphs, such as a loop's."""

    label: Label
    start_us: int
    end_us: int
    inner: list["_Event"]
    thread: str
    about: Mapping[str, Any]


class Operand(NamedTuple):
    """All that a profile tells of a tensor."""

    dtype: str
    shape: tuple[int, ...]


class RanNode(NamedTuple):
    label: Label
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]


def read(path: Path, *, by_node: bool) -> Spans:
    runs, load_us, count = _runs(path)
    labels: dict[Label, int] = {}
    rows, lengths_us = [], [run.end_us - run.start_us for run in runs]
    for number, run in enumerate(runs):
        for event in _walk(run):
            label = event.label if by_node else Label(*event.label[:2])
            own_us = event.end_us - event.start_us - sum(each.end_us - each.start_us for each in event.inner)
            # Between the nodes of a loop or a branch lies little but the profiler's own work for each of them.
            if event.inner and event is not run:
                lengths_us[number], own_us = lengths_us[number] - own_us, 0
            start_us = event.start_us - run.start_us
            rows.append((labels.setdefault(label, len(labels)), number, 1000 * start_us, 1000 * max(0, own_us)))
    latencies_ns = 1000 * np.maximum(1, np.array(lengths_us, np.int64))
    row, inference, start_ns, self_ns = np.array(rows, np.int64).T
    return Spans(list(labels), row, inference, start_ns, self_ns, latencies_ns, 1000 * load_us or None, count)


def nodes_that_ran(path: Path) -> list[RanNode]:
    """In the last inference. That of a branch which was not taken is not among them."""
    return [
        RanNode(event.label, _operands(event, "input_type_shape"), _operands(event, "output_type_shape"))
        for event in _walk(_runs(path)[0][-1])[1:]
    ]


def _operands(event: _Event, key: str) -> tuple[Operand, ...]:
    return tuple(Operand(dtype, tuple(shape)) for each in event.about.get(key, ()) for dtype, shape in each.items())


def observed(profile: Path, log: str, stretches: Sequence[Work]) -> tuple[Node, ...]:
    """The last inference. What lies between the nodes is left out, since nearly all of it is the profiler's work."""
    ticks = Ticks(log, stretches)
    for event in itertools.islice(_walk(_runs(profile)[0][-1]), 1, None):
        ticks.claim(event.label, event.start_us, event.end_us)
    return ticks.nodes("ONNX Runtime")


def _runs(path: Path) -> tuple[list[_Event], int, int]:
    """Each inference with its nodes, the time of loading, and the number of events."""
    text = files.read_text(path, "profile", MAX_BYTES)
    try:
        events = json.loads(text)
        load_us = sum(int(each["dur"]) for each in events if each["name"] in _LOADING)
        timed = [each for each in events if each["name"] == "model_run" or each["name"].endswith(_NODE)]
        on_cpu: OperatorKind = "portable" if any(map(_is_delegated, timed)) else "builtin"
        known = [_event(each, on_cpu) for each in timed]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} is cut off, or is not a profile of ONNX Runtime. Record it again.") from None
    callers = dict.fromkeys(event.thread for event in known if event.label.name == FRAMEWORK)
    if not callers:
        raise InputError(f"The profile {path} holds no inference. Run the model before it is written.")
    # A thread that calls no inference is one of the runtime's own, which work for a caller.
    by_caller = defaultdict(list)
    for event in known:
        by_caller[event.thread if event.thread in callers else next(iter(callers))].append(event)
    runs = (run for own in by_caller.values() for run in _nested(own))
    return sorted(runs, key=lambda run: run.start_us), load_us, len(events)


def _nested(events: Sequence[_Event]) -> list[_Event]:
    """Events are written as they end, so those that an event contains are the last ones before it."""
    open_: list[_Event] = []
    for event in events:
        while open_ and open_[-1].label.name != FRAMEWORK and _contains(event, open_[-1]):
            event.inner.append(open_.pop())
        event.inner.reverse()
        open_.append(event)
    return [event for event in open_ if event.label.name == FRAMEWORK]


def _contains(outer: _Event, inner: _Event) -> bool:
    """Nodes take under a microsecond all the time, so for one in another only a strictly later start will do."""
    if outer.label.name == FRAMEWORK:
        return inner.start_us >= outer.start_us
    return inner.thread == outer.thread and inner.start_us > outer.start_us


def _is_delegated(written: dict[str, Any]) -> bool:
    return bool(written.get("args", {}).get("provider", _CPU) != _CPU)


def _event(written: dict[str, Any], on_cpu: OperatorKind) -> _Event:
    """`on_cpu` is the kind of the CPU provider's nodes, which are outside the delegate only where there is one."""
    start_us, length_us = int(written["ts"]), int(written["dur"])
    if not (0 <= start_us < 1 << 50 and 0 <= length_us < 1 << 40):
        raise ValueError("impossible time")
    if written["name"] == "model_run":
        return _Event(Label(FRAMEWORK, "overhead"), start_us, start_us + length_us, [], str(written.get("tid")), {})
    about = written["args"]
    shapes = ("×".join(map(str, shape)) for each in about.get("input_type_shape", ())[:2] for shape in each.values())
    source = Source(module=written["name"].removesuffix(_NODE), inputs=", ".join(filter(None, shapes)) or None)
    kind = "delegated" if _is_delegated(written) else on_cpu
    label = Label(str(about["op_name"]), kind, int(about["node_index"]), source, traits.of_node(about))
    return _Event(label, start_us, start_us + length_us, [], str(written.get("tid")), about)


def _walk(event: _Event) -> list[_Event]:
    found, waiting = [], [event]
    while waiting:
        found.append(waiting.pop())
        waiting += reversed(found[-1].inner)
    return found
