"""Which operators the GPU accelerator took, from the trace of a run without XNNPACK."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof.records.placement import PlacedOperator, Placement
from ci_prof.runtimes.litert import origins, trace
from ci_prof.runtimes.litert.accelerator import GPU
from ci_prof.runtimes.litert.tflite import Subgraph, TfliteModel
from ci_prof.traces.spans import Label

_REFUSALS = re.compile(r"not supported by GPU delegate:\n((?:[\w ]+:.*\n)*)")


def read(path: Path, model: TfliteModel) -> Placement:
    """A branch that did not run is no part of it."""
    log, ran = trace.log_and_operators(path)
    by_subgraph: dict[int, dict[int, Label]] = defaultdict(dict)
    for label in ran:
        subgraph, node = trace.place_of(label.instruction or 0)
        by_subgraph[subgraph].setdefault(node, label)
    reasons, partitions, outside, inside = _reasons(log), 0, list[PlacedOperator](), list[PlacedOperator]()
    for subgraph, labels in by_subgraph.items():
        graph = model.subgraphs[subgraph] if subgraph < len(model.subgraphs) else Subgraph((), ())
        on_cpu = {node: label.name for node, label in labels.items() if label.kind == "portable"}
        partitions += sum(kind == "delegated" for kind, _ in itertools.groupby(each.kind for each in labels.values()))
        outside += [_on_cpu(graph, node, name, reasons.get(name)) for node, name in on_cpu.items()]
        inside += _on_gpu(graph, on_cpu)
    return Placement(delegate=GPU.title, partitions=partitions, outside=outside, inside=inside)


def _reasons(log: str) -> dict[str, str]:
    """The accelerator gives them for a kind of operator, and not for a node. It puts CUSTOM before a custom one."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for line in "".join(_REFUSALS.findall(log)).splitlines():
        name, _, reason = line.removeprefix("CUSTOM ").partition(":")
        if reason := reason.strip().rstrip("."):
            found[name][reason] = None
    return {name: "; ".join(reasons) for name, reasons in found.items()}


def _on_cpu(graph: Subgraph, node: int, name: str, reason: str | None) -> PlacedOperator:
    source = origins.of_operator(graph, graph.operators[node]) if origins.is_in_file(graph, node, name) else None
    return PlacedOperator(name=name, source=source, reason=reason)


def _on_gpu(graph: Subgraph, on_cpu: Mapping[int, str]) -> Sequence[PlacedOperator]:
    """All the others, unless LiteRT has rewritten the graph."""
    if not all(origins.is_in_file(graph, node, name) for node, name in on_cpu.items()):
        return ()
    others = (operator for node, operator in enumerate(graph.operators) if node not in on_cpu)
    return [PlacedOperator(name=each.name, source=origins.of_operator(graph, each)) for each in others]
