"""Reads the events of LiteRT's profiler, as native/litert.cpp writes them, and what the observer counted in them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.results import Node, OperatorKind
from ci_prof.records.work import Work
from ci_prof.traces.spans import FRAMEWORK, Label, Spans
from ci_prof.traces.ticks import Ticks

MAX_BYTES = 1 << 30
_HEADING = re.compile(r"LiteRT trace 1\nload (\d{1,18})\n((?:said .*\n)*)")
_EVENT = re.compile(r"event (\d{1,9}) (-?\d{1,19}) (-?\d{1,19}) (\d{1,20}) (\d{1,20}) (.*)")
# The types of events: a step of the runtime, an operator of LiteRT's own, one within a delegate, and the whole call.
_STEP, _OPERATOR, _DELEGATED, _WHOLE = 1, 2, 8, 16
# An instruction numbers a node through all subgraphs. A partition's node comes after those of the file.
_NODES, _FIRST_PARTITION = 1_000_000, 900_000
# A partition of the GPU is one operator, such as LITERT_WEBGPU. Its kernels follow it, and unlike XNNPACK's have
# names in lower case. The profiler runs each many times to time it, so the partition's own time means nothing.
_OF_THE_GPU = "LITERT_"


class _Event(NamedTuple):
    """A delegated one has no start, and its `node` counts the operators of its partition."""

    type: int
    subgraph: int
    node: int
    start_us: int
    length_us: int
    name: str


class _Inference(NamedTuple):
    latency_ns: int
    events: list[_Event]


class _Trace(NamedTuple):
    load_ns: int
    log: str
    inferences: list[_Inference]


@dataclass
class _Call:
    """`place` tells the operators of one partition apart. A loop, a branch or a GPU's partition `encloses` others."""

    label: Label
    place: int
    start_us: int
    length_us: int
    inner_us: int = 0
    encloses: bool = False

    @property
    def numbered(self) -> Label:
        is_delegated = self.label.kind == "delegated"
        return self.label._replace(name=f"{self.label.name} #{self.place + 1}") if is_delegated else self.label


def instruction_of(subgraph: int, node: int) -> int:
    return subgraph * _NODES + node


def place_of(instruction: int) -> tuple[int, int]:
    """Its subgraph and its node."""
    return divmod(instruction, _NODES)


def read(path: Path, *, by_node: bool) -> Spans:
    load_ns, _, inferences = _parsed(path)
    labels: dict[Label, int] = {Label(FRAMEWORK, "overhead"): 0}
    rows, latencies_ns = [], []
    for number, (latency_ns, events) in enumerate(inferences):
        calls, origin_us = list(_calls(events)), min((each.start_us for each in events if each.start_us), default=0)
        # Between the operators that another encloses lies little but the profiler's own work for each of them.
        latency_ns -= 1000 * sum(max(0, call.length_us - call.inner_us) for call in calls if call.encloses)
        latency_ns -= 1000 * _reading_memory_us(events)
        own_ns = [0 if call.encloses else 1000 * call.length_us for call in calls]
        latencies_ns.append(max(1, latency_ns, sum(own_ns)))
        for call, self_ns in zip(calls, own_ns, strict=True):
            row = labels.setdefault(call.numbered if by_node else Label(*call.label[:2]), len(labels))
            rows.append((row, number, 1000 * max(0, call.start_us - origin_us), self_ns))
        rows.append((0, number, 0, latencies_ns[-1] - sum(own_ns)))
    columns, count = np.array(rows, np.int64).T, sum(len(each.events) for each in inferences)
    row_of, inference, start_ns, times_ns = columns
    return Spans(list(labels), row_of, inference, start_ns, times_ns, np.array(latencies_ns), load_ns or None, count)


def observed(path: Path, log: str, stretches: Sequence[Work]) -> tuple[Node, ...]:
    """The last inference. What lies between the operators is left out, since most of it is the profiler's own work."""
    ticks, plain = Ticks(log, stretches), {}
    for call in _calls(_parsed(path).inferences[-1].events):
        ticks.claim(call.numbered, call.start_us, call.start_us + call.length_us)
        plain[call.numbered.name] = call.label.name
    return tuple(node.replace(name=plain[node.name]) for node in ticks.nodes("LiteRT"))


def log_and_operators(path: Path) -> tuple[str, list[Label]]:
    """What LiteRT said as it compiled the model, and the calls of the last inference."""
    _, log, inferences = _parsed(path)
    return log, [call.label for call in _calls(inferences[-1].events)]


def _reading_memory_us(events: Sequence[_Event]) -> int:
    """The profiler reads the memory in use at both ends of each step, which can take longer than a small model.

    A step that handles the buffers holds one reading, and next to nothing else.
    """
    for_buffers = [each.length_us for each in events if each.type == _STEP and each.name.startswith("LiteRT::Run")]
    steps = len(for_buffers) + 1 + any(each.type == _WHOLE for each in events)
    return 2 * steps * min(for_buffers, default=0)


def _calls(events: Sequence[_Event]) -> Iterator[_Call]:
    """XNNPACK reads the clock once before a partition and then after each operator, so those follow on each other."""
    # For each subgraph that is running, from the outermost, its latest operator.
    running: dict[int, _Call | None] = {}
    partitions, now_us = Counter[int](), 0
    on_gpu: _Call | None = None
    for event in events:
        if event.type == _STEP and event.name == "Invoke":
            partitions[event.subgraph] = 0
        elif event.type not in (_OPERATOR, _DELEGATED):
            continue
        running.setdefault(event.subgraph, None)
        while next(reversed(running)) != event.subgraph:
            if (ended := running.popitem()[1]) and ended.encloses:
                now_us = max(now_us, ended.start_us + ended.length_us)
        if event.type == _STEP:
            running[event.subgraph], now_us = None, event.start_us
            continue
        if event.type == _OPERATOR:
            kind: OperatorKind = "delegated" if event.name.startswith(_OF_THE_GPU) else "portable"
            label = Label(event.name, kind, instruction_of(event.subgraph, event.node))
            call = _Call(label, 0, event.start_us, event.length_us)
            on_gpu = call if kind == "delegated" else None
        elif on_gpu and event.name[:1].islower():
            label = on_gpu.label._replace(name=event.name)
            call = _Call(label, event.node, on_gpu.start_us + on_gpu.inner_us, event.length_us)
            on_gpu.encloses, on_gpu.inner_us = True, on_gpu.inner_us + call.length_us
        else:
            if event.node == 0:
                partitions[event.subgraph] += 1
                last = running[event.subgraph]
                now_us = 1 + max(now_us, last.start_us + last.length_us if last else 0)
            node = _FIRST_PARTITION + partitions[event.subgraph]
            label = Label(event.name, "delegated", instruction_of(event.subgraph, node))
            call = _Call(label, event.node, now_us, event.length_us)
        running[event.subgraph], now_us = call, call.start_us + call.length_us
        if parent := next(filter(None, list(running.values())[-2::-1]), None):
            parent.encloses, parent.inner_us = True, parent.inner_us + call.length_us
        yield call


def _parsed(path: Path) -> _Trace:
    text = files.read_text(path, "trace", MAX_BYTES)
    damaged = InputError(f"{path} is cut off, or is not a trace of LiteRT that ci_prof wrote. Record it again.")
    if not ((heading := _HEADING.match(text)) and text.endswith("\n")):
        raise damaged
    found: list[_Inference] = []
    for line in text[heading.end() :].split("\n")[:-1]:
        if began := re.fullmatch(r"inference (\d{1,15})", line):
            found.append(_Inference(int(began[1]), []))
        elif found and (match := _EVENT.fullmatch(line)):
            event = _Event(int(match[1]), int(match[2]), int(match[3]), int(match[4]), int(match[5]), match[6])
            if event.type in (_STEP, _OPERATOR, _DELEGATED, _WHOLE):
                if not (event.start_us < 1 << 52 and event.length_us < 1 << 36):
                    raise damaged
                found[-1].events.append(event)
        else:
            raise damaged
    if not found:
        raise InputError(f"The trace {path} holds no inference. Run the model before it is written.")
    return _Trace(int(heading[1]), re.sub(r"(?m)^said ", "", heading[2]), found)
