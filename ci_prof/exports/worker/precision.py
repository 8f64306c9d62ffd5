"""Casting and quantising an eager model."""

from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .problems import ExportProblem
from .source import Arguments, Example

INT4_GROUP = 32
_PT2E_OPTIONS: dict[str, dict[str, Any]] = {
    "int8": {},
    "int8-tensor": {"is_per_channel": False},
    "int8-dynamic": {"is_dynamic": True},
    "int4-channel": {"is_dynamic": True, "weight_qmin": -8, "weight_qmax": 7},
}


def convert(example: Example, request: dict[str, Any], calibration: Iterable[Arguments]) -> tuple[Example, list[str]]:
    """Returns notes for the report too. Only the static precisions read `calibration`."""
    precision = request["precision"]
    if precision == "fp32":
        return example, []
    if precision == "fp16":
        return _half(example), []
    _as_linear_layers(example.module)
    is_static = precision in ("int8", "int8-tensor")
    converted, share = (
        _int4_in_groups(example)
        if precision == "int4"
        else _pt2e(example, precision, calibration if is_static else [example.fresh_inputs()])
    )
    note = (
        f"As {precision}, {1 - share:.0%} of the weights stay unquantised, as those of embeddings do. The model is "
        "larger than that precision suggests."
    )
    return converted, [note] if share < 0.5 else []


def _as_linear_layers(model: torch.nn.Module) -> None:
    """GPT-2's Conv1D is a linear layer with its weights transposed, and no quantiser knows it."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer).__name__ == "Conv1D" and hasattr(layer, "nf"):
                weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
                linear = torch.nn.Linear(weight.shape[0], weight.shape[1], device="meta")
                linear.weight, linear.bias = torch.nn.Parameter(weight.detach().T.contiguous()), bias
                setattr(parent, name, linear)


def _half(example: Example) -> Example:
    def cast(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.half() if tensor.is_floating_point() else tensor

    args, kwargs = tree_map_only(torch.Tensor, cast, (example.args, example.kwargs))
    return replace(example, module=example.module.half(), args=args, kwargs=kwargs)


def _pt2e(example: Example, precision: str, calibration: Iterable[Arguments]) -> tuple[Example, float]:
    """Returns the part of the weights that is quantised too."""
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
        XNNPACKQuantizer,
        get_symmetric_quantization_config,
    )
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = get_symmetric_quantization_config(**{"is_per_channel": True} | _PT2E_OPTIONS[precision])
    quantizer = _sparing_integers(XNNPACKQuantizer())
    if precision == "int4-channel":
        # XNNPACK has four-bit kernels for linear layers alone.
        quantizer.set_operator_type(torch.ops.aten.linear.default, config)
    else:
        quantizer.set_global(config)
    prepared = prepare_pt2e(example.export().module(), quantizer)
    observed = replace(example, module=prepared)
    with observed.keeping_buffers(but="activation_post_process"):
        for call in calibration:
            observed.run(call)
    converted = convert_pt2e(prepared)
    if not any("quantized_decomposed" in str(node.target) for node in converted.graph.nodes):
        raise _nothing_to_quantise(precision, "layer that XNNPACK's quantiser takes")
    used = {node.target for node in converted.graph.nodes if node.op == "get_attr" and node.users}
    weights = [each for each in (attrgetter(name)(converted) for name in used) if getattr(each, "ndim", 0) > 1]
    quantised = sum(each.numel() for each in weights if each.dtype == torch.int8)
    floating = sum(each.numel() for each in weights if isinstance(each, torch.nn.Parameter))
    return replace(example, module=converted), 1 - floating / max(1, quantised + floating)


def _sparing_integers(quantizer: Any) -> Any:
    """XNNPACK's quantiser turns every sum into one of floats, even those that make a transformer's indices."""
    transform = quantizer.transform_for_annotation

    def is_whole(node: torch.fx.Node) -> bool:
        return isinstance(value := node.meta.get("val"), torch.Tensor) and not value.is_floating_point()

    def transformed(model: torch.fx.GraphModule) -> torch.fx.GraphModule:
        kept = {node: node.args for node in model.graph.nodes if is_whole(node)}
        transform(model)
        for node, args in kept.items():
            node.args = args
        model.recompile()
        return model

    quantizer.transform_for_annotation = transformed
    return quantizer.set_filter_function(lambda node: not is_whole(node))


def _int4_in_groups(example: Example) -> tuple[Example, float]:
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, quantize_
    from torchao.quantization.granularity import PerGroup

    def fits(module: torch.nn.Module, _name: str = "") -> bool:
        return isinstance(module, torch.nn.Linear) and module.in_features % INT4_GROUP == 0

    if not any(map(fits, example.module.modules())):
        raise _nothing_to_quantise("int4", f"linear layer whose input width is a multiple of {INT4_GROUP}")
    int4 = torch.int4  # type: ignore[attr-defined]
    config = Int8DynamicActivationIntxWeightConfig(weight_dtype=int4, weight_granularity=PerGroup(INT4_GROUP))
    sizes = {layer: sum(p.numel() for p in layer.parameters(recurse=False)) for layer in example.module.modules()}
    quantize_(example.module, config, filter_fn=fits)
    return replace(example), sum(size for layer, size in sizes.items() if fits(layer)) / sum(sizes.values())


def _nothing_to_quantise(precision: str, layer: str) -> ExportProblem:
    message = f"The model has no {layer}, so as {precision} it would still be fp32. Remove that precision from it."
    return ExportProblem("misuse", message)
