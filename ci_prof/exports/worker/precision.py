"""Casting and quantising an eager model, and laying out its inputs."""

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .problems import ExportProblem
from .source import Arguments, Example, tensors_in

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
    if request.get("memory_format"):
        example, calibration = _with_channels_last(example), map(_channels_last, calibration)
    kept = _modules_to_keep(example.module, request.get("keep_fp32", ()))
    if precision == "fp32":
        return example, []
    if precision == "fp16":
        return _half(example, kept), []
    _as_linear_layers(example.module)
    is_static = precision in ("int8", "int8-tensor")
    converted, share = (
        _int4_in_groups(example, kept)
        if precision == "int4"
        else _pt2e(example, precision, calibration if is_static else [example.fresh_inputs()], kept)
    )
    note = (
        f"As {precision}, {1 - share:.0%} of the weights stay unquantised, since the quantiser skips some layers, "
        "such as embeddings. The model is larger than that precision suggests."
    )
    return converted, [note] if share < 0.5 else []


def _is_picture(tensor: torch.Tensor) -> bool:
    return tensor.dim() == 4 and tensor.is_floating_point()


def _channels_last(call: Arguments) -> Arguments:
    def lay_out(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(memory_format=torch.channels_last) if _is_picture(tensor) else tensor

    laid_out: Arguments = tree_map_only(torch.Tensor, lay_out, call)
    return laid_out


def _with_channels_last(example: Example) -> Example:
    if not any(map(_is_picture, tensors_in((example.args, example.kwargs)))):
        message = "The model has no four-dimensional input of floats, so `memory_format` changes nothing. Remove it."
        raise ExportProblem("misuse", message)
    args, kwargs = _channels_last((example.args, example.kwargs))
    return replace(example, args=args, kwargs=kwargs)


def _modules_to_keep(model: torch.nn.Module, patterns: Sequence[str]) -> set[str]:
    """The paths of the modules that the patterns name, and of all inside those."""
    paths = [path for path, _ in model.named_modules(remove_duplicate=False) if path]
    kept: set[str] = set()
    for pattern in patterns:
        named = {path for path in paths if path == pattern or fnmatchcase(path, pattern)}
        if not named:
            layers = [path for path in paths if hasattr(model.get_submodule(path), "weight")]
            remedy = f"Write paths such as '{layers[-1]}'." if layers else "Remove it."
            raise ExportProblem("misuse", f"`keep_fp32` has '{pattern}', which names no module of the model. {remedy}")
        kept |= {path for path in paths if path in named or path.startswith(tuple(f"{each}." for each in named))}
    return kept


def _as_linear_layers(model: torch.nn.Module) -> None:
    """GPT-2's Conv1D is a linear layer with its weights transposed, and no quantiser knows it."""
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer).__name__ == "Conv1D" and hasattr(layer, "nf"):
                weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
                linear = torch.nn.Linear(weight.shape[0], weight.shape[1], device="meta")
                linear.weight, linear.bias = torch.nn.Parameter(weight.detach().T.contiguous()), bias
                setattr(parent, name, linear)


def _cast(values: Any, dtype: torch.dtype) -> Any:
    return tree_map_only(torch.Tensor, lambda each: each.to(dtype) if each.is_floating_point() else each, values)


def _half(example: Example, kept: Collection[str]) -> Example:
    # Copies, since a kept module may share its weights with one that is cast.
    outermost = (path for path in kept if path.rpartition(".")[0] not in kept)
    whole = {path: copy.deepcopy(example.module.get_submodule(path)) for path in outermost}
    model = example.module.half()
    for path, module in whole.items():
        is_container = isinstance(module, torch.nn.ModuleList | torch.nn.ModuleDict)
        for each in module.children() if is_container else [module]:
            each.register_forward_pre_hook(lambda _, *given: _cast(given, torch.float32), with_kwargs=True)
            each.register_forward_hook(lambda _module, _given, result: _cast(result, torch.float16))
        model.set_submodule(path, module)
    args, kwargs = _cast((example.args, example.kwargs), torch.float16)
    return replace(example, module=model, args=args, kwargs=kwargs)


def _pt2e(
    example: Example, precision: str, calibration: Iterable[Arguments], kept: Collection[str]
) -> tuple[Example, float]:
    """Returns the part of the weights that is quantised too."""
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
        XNNPACKQuantizer,
        get_symmetric_quantization_config,
    )
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    config = get_symmetric_quantization_config(**{"is_per_channel": True} | _PT2E_OPTIONS[precision])
    quantizer = _sparing(XNNPACKQuantizer(), kept)
    if precision == "int4-channel":
        # XNNPACK has four-bit kernels for linear layers alone.
        quantizer.set_operator_type(torch.ops.aten.linear.default, config)
    else:
        quantizer.set_global(config)
    module = example.export().module()
    if not any("batch_norm" in str(node.target) for node in module.graph.nodes):
        # The quantiser spends seconds on tracing these patterns, and none could match.
        quantizer.SUPPORTED_PATTERNS = [each for each in quantizer.SUPPORTED_PATTERNS if "_bn" not in each.name]
    prepared = prepare_pt2e(module, quantizer)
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


def _sparing(quantizer: Any, modules: Collection[str]) -> Any:
    """It leaves those modules alone, and integers too.

    XNNPACK's quantiser turns every sum into one of floats, even those that make a transformer's indices.
    """
    transform = quantizer.transform_for_annotation

    def is_whole(node: torch.fx.Node) -> bool:
        return isinstance(value := node.meta.get("val"), torch.Tensor) and not value.is_floating_point()

    def is_spared(node: torch.fx.Node) -> bool:
        return is_whole(node) or any(path in modules for path, _ in (node.meta.get("nn_module_stack") or {}).values())

    def transformed(model: torch.fx.GraphModule) -> torch.fx.GraphModule:
        kept = {node: node.args for node in model.graph.nodes if is_whole(node)}
        transform(model)
        for node, args in kept.items():
            node.args = args
        model.recompile()
        return model

    quantizer.transform_for_annotation = transformed
    return quantizer.set_filter_function(lambda node: not is_spared(node))


def _int4_in_groups(example: Example, kept: Collection[str]) -> tuple[Example, float]:
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, quantize_
    from torchao.quantization.granularity import PerGroup

    spared = set(map(example.module.get_submodule, kept))

    def fits(module: torch.nn.Module, _name: str = "") -> bool:
        return isinstance(module, torch.nn.Linear) and module.in_features % INT4_GROUP == 0 and module not in spared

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
