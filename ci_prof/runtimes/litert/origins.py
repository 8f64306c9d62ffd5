"""Which of the model's operators each operator that ran comes from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ci_prof.records.results import Site
from ci_prof.records.sources import Call, Source, SourceMap
from ci_prof.runtimes.litert import trace
from ci_prof.runtimes.litert.tflite import Operator, Subgraph, TfliteModel

# Where XNNPACK has another word for the same work.
_IN_XNNPACK = {
    "LOGISTIC": "Sigmoid", "MAX_POOL_2D": "Max Pooling", "AVERAGE_POOL_2D": "Average Pooling", "PAD": "Constant Pad",
    "RELU6": "Clamp", "HARD_SWISH": "HardSwish", "QUANTIZE": "Convert", "DEQUANTIZE": "Convert",
    "Convolution2DTransposeBias": "Deconvolution",
}  # fmt: skip


def of_operator(graph: Subgraph, operator: Operator) -> Source:
    """A converter names each result after its layer, and joins the names of fused ones with semicolons."""
    name = graph.tensors[operator.outputs[0]].name if operator.outputs else ""
    read = (graph.tensors[number] for number in operator.inputs[:2] if number is not None)
    shapes = ("×".join("?" if at in each.free else str(size) for at, size in enumerate(each.shape)) for each in read)
    return Source(module=name.partition(";")[0] or None, inputs=", ".join(filter(None, shapes)) or None)


def is_in_file(graph: Subgraph, node: int, name: str) -> bool:
    """LiteRT may rewrite the graph, as it does to inline a composite operator."""
    return node < len(graph.operators) and graph.operators[node].name == name


def source_map(model: TfliteModel, sites: Sequence[Site], *, on_gpu: bool = False) -> SourceMap:
    """`sites` are in the order of execution. A trace does not tell the GPU's operators from XNNPACK's."""
    by_subgraph: dict[int, dict[int, Site]] = defaultdict(dict)
    for site in sites:
        if site.instruction is not None and site.kind != "overhead" and not (on_gpu and site.kind == "delegated"):
            subgraph, node = trace.place_of(site.instruction)
            by_subgraph[subgraph].setdefault(node, site)
    calls = {
        trace.instruction_of(subgraph, node): call
        for subgraph, own in by_subgraph.items()
        if subgraph < len(model.subgraphs)
        for node, call in _calls(model.subgraphs[subgraph], own)
    }
    delegated = (site.instruction for site in sites if site.kind == "delegated" and site.instruction is not None)
    return SourceMap(calls=calls, delegates=frozenset(delegated))


def _calls(graph: Subgraph, sites: dict[int, Site]) -> Iterator[tuple[int, Call]]:
    """LiteRT does not tell what a partition holds, but gives each all the delegated operators that can run by then."""
    outside = {node for node, site in sites.items() if site.kind == "portable"}
    if not all(is_in_file(graph, node, sites[node].name) for node in outside):
        return
    waiting = [operator for node, operator in enumerate(graph.operators) if node not in outside]
    missing = {number for operator in graph.operators for number in operator.outputs}
    constant = {number for number, tensor in enumerate(graph.tensors) if tensor.stored_bytes}
    for node in sites:
        if node in outside:
            missing.difference_update(graph.operators[node].outputs)
            yield node, Call(source=of_operator(graph, graph.operators[node]))
            continue
        held, later = [], []
        for operator in waiting:
            if missing.intersection(operator.inputs):
                later.append(operator)
                continue
            missing.difference_update(operator.outputs)
            # XNNPACK computes these as it loads.
            if constant.issuperset(number for number in operator.inputs if number is not None):
                constant.update(operator.outputs)
            else:
                held.append(operator)
        waiting = later
        yield node, _partition(graph, held)


def _partition(graph: Subgraph, held: Sequence[Operator]) -> Call:
    nodes = tuple((_IN_XNNPACK.get(each.name, each.name), of_operator(graph, each)) for each in held)
    modules = list(dict.fromkeys(source.module for _, source in nodes if source.module))
    if len(modules) > 1:
        return Call(source=Source(partition=(modules[0], modules[-1]), modules=len(modules)), nodes=nodes)
    return Call(source=Source(module=modules[0]) if modules else None, nodes=nodes)
