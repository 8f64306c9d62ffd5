"""What the operators of a .tflite model tell: its weights, its state, and which inputs are ids."""

from collections.abc import Iterator

from ci_prof.records.artifacts import WeightSizes
from ci_prof.runtimes.litert.operator_names import BY_CODE
from ci_prof.runtimes.litert.tflite import Operator, Signature, Subgraph, TfliteModel

# Their result has the values of their first input.
_UNPACKING = {"DEQUANTIZE", "DENSIFY"}
_PASSING = {"CAST", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE"}
# XNNPACK lays out their second input anew as it loads.
_PACKING = {"FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL"}
# With the places of their ids and of the table.
_LOOKUPS = {"GATHER": (1, 0), "EMBEDDING_LOOKUP": (0, 1)}
_FOLLOWING_VALUES = {
    "IF", "WHILE", "STABLEHLO_WHILE", "STABLEHLO_CASE", "WHERE", "UNIQUE", "TOPK_V2", "STABLEHLO_SORT", "MULTINOMIAL",
    "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5",
}  # fmt: skip
# Their result tells nothing of their input's values.
_OF_SHAPES = {"SHAPE", "RANK"}
_BUILT_IN = frozenset(BY_CODE.values())


def weight_sizes(graph: Subgraph) -> WeightSizes:
    origins = {number: number for number, tensor in enumerate(graph.tensors) if tensor.stored_bytes}
    packed, in_place = set[int](), set[int]()
    for operator in graph.operators:
        read = {place: origins[number] for place, number in enumerate(operator.inputs) if number in origins}
        if operator.name in _UNPACKING and 0 in read:
            origins |= dict.fromkeys(operator.outputs, read[0])
            continue
        for place, weights in read.items():
            (packed if operator.name in _PACKING and place == 1 else in_place).add(weights)
    in_place_bytes, packed_bytes = (sum(graph.tensors[each].stored_bytes for each in own) for own in (in_place, packed))
    return WeightSizes(in_place_bytes=in_place_bytes, packed_bytes=packed_bytes)


def is_stateful(model: TfliteModel) -> bool:
    has_variables = any(tensor.is_variable for graph in model.subgraphs for tensor in graph.tensors)
    return has_variables or any(each.name == "ASSIGN_VARIABLE" for graph in model.subgraphs for each in graph.operators)


def id_limits(model: TfliteModel, signature: Signature) -> dict[str, int]:
    """For each input that picks rows of a table, how many there are."""
    graph, limits = model.subgraphs[signature.subgraph], dict[str, int]()
    origins: dict[int | None, str] = {number: name for name, number in signature.inputs.items()}
    for name, inputs, outputs in (each for each in graph.operators if each.inputs):
        if name in _PASSING and inputs[0] in origins:
            origins.update(dict.fromkeys(outputs, origins[inputs[0]]))
        elif name in _LOOKUPS and len(inputs) == 2 and outputs:
            ids, table = (inputs[place] for place in _LOOKUPS[name])
            if ids is None or table is None or ids not in origins:
                continue
            shape, result = graph.tensors[table].shape, graph.tensors[outputs[0]].shape
            picks_rows = shape and result == graph.tensors[ids].shape + shape[1:] and 0 not in graph.tensors[table].free
            if picks_rows and shape[0] > 0:
                limits[origins[ids]] = min(shape[0], limits.get(origins[ids], shape[0]))
    return limits


def computing(graph: Subgraph, signature: Signature) -> Iterator[Operator]:
    """Those that depend on the values of an input."""
    varying = set(signature.inputs.values())
    for operator in graph.operators:
        if operator.name not in _OF_SHAPES and varying.intersection(operator.inputs):
            varying.update(operator.outputs)
            yield operator


def follows_values(model: TfliteModel) -> bool:
    """By an operator that is known to or is custom, or by integers that come of arithmetic and are used further."""
    for graph in model.subgraphs:
        read = {number for operator in graph.operators for number in operator.inputs if number is not None}
        for name, inputs, outputs in graph.operators:
            if name in _FOLLOWING_VALUES or name not in _BUILT_IN:
                return True
            sources = (graph.tensors[number] for number in inputs if number is not None)
            is_computed = name not in _OF_SHAPES and any("float" in each.dtype or each.quantisation for each in sources)
            if is_computed and any(graph.tensors[each].dtype in ("int32", "int64") for each in read & {*outputs}):
                return True
    return False
