"""A digest of all that the lowering of a captured program depends on. Names and source lines are no part of it."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node

# Any other operator is the user's own, and so is the code that lowers it.
_KNOWN_OPERATORS = {"aten", "prims", "quantized_decomposed", "torchao", "higher_order"}
_KNOWN_FUNCTIONS = {"_operator", "math", "builtins", "torch"}
_LOWERING_PACKAGES = ("torch", "torchao", "executorch")
# A file with one of these words may change how a graph is lowered.
_REACHES_INTO_LOWERING = (
    b"executorch",
    b"torchao",
    b"decomp",
    b"torch.library",
    b"py_impl",
    b"torch.backends",
    b"torch.set_default",
)


class Undigestible(Exception):
    """The lowering may depend on something that no digest holds."""


def of(program: ExportedProgram, installed: Sequence[str]) -> str:
    """Package versions stand for the code in the folders `installed`."""
    digest = hashlib.sha256()
    for part in (*_own_code(tuple(installed)), *_signature(program), *_graph(program.graph_module)):
        digest.update(f"{part}\n".encode())
    return digest.hexdigest()


def _own_code(installed: tuple[str, ...]) -> Iterator[str]:
    for package in _LOWERING_PACKAGES:
        for folder in getattr(sys.modules.get(package), "__path__", ()):
            if folder.startswith(installed):
                continue
            if not Path(folder).parent.name.endswith("-packages"):
                raise Undigestible(f"{package} is loaded from its sources")
            # `setup` installed it, and may have patched it.
            yield from (_bytes(path.read_bytes()) for path in sorted(Path(folder).rglob("*.py")))
    for name, module in sorted(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__") or ""
        if os.path.isabs(path) and not path.startswith(installed) and os.path.isfile(path):  # noqa: PTH113, PTH117
            code = Path(path).read_bytes()
            if any(word in code for word in _REACHES_INTO_LOWERING):
                yield f"{name} {_bytes(code)}"


def _signature(program: ExportedProgram) -> Iterator[object]:
    yield from (
        program.call_spec.in_spec,
        program.call_spec.out_spec,
        sorted(map(str, program.range_constraints.items())),
    )
    places = {spec.target or spec.arg.name: place for place, spec in enumerate(program.graph_signature.input_specs)}
    stored = {**program.state_dict, **program.constants}
    storages: list[int] = []
    for spec in program.graph_signature.input_specs:
        yield spec.kind, spec.persistent, getattr(spec.arg, "value", None)
        if spec.kind != InputKind.USER_INPUT:
            yield from _tensor(stored.get(str(spec.target)), storages)
    for output in program.graph_signature.output_specs:
        yield output.kind, places.get(str(output.target))


def _tensor(tensor: Any, storages: list[int]) -> Iterator[object]:
    """`storages` are those met so far, by which tied weights differ from equal ones."""
    if hasattr(tensor, "__tensor_flatten__"):
        names, settings = tensor.__tensor_flatten__()
        yield type(tensor).__name__, settings
        for name in names:
            yield from _tensor(getattr(tensor, name), storages)
        return
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
        raise Undigestible("a constant is no plain tensor")
    storages.append(tensor.untyped_storage().data_ptr())
    yield _layout(tensor), storages.index(storages[-1]), tensor.storage_offset(), tensor.untyped_storage().nbytes()
    elements = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    yield _bytes(elements.view(-1).view(torch.uint8).numpy().data)


def _graph(module: GraphModule) -> Iterator[object]:
    places = {node: f"%{place}" for place, node in enumerate(module.graph.nodes)}

    def argument(value: Any) -> str:
        if isinstance(value, Node):
            return places[value]
        if isinstance(value, torch.Tensor):
            raise Undigestible("a tensor is an argument")
        return repr(value)

    for node in module.graph.nodes:
        yield node.op, torch.fx.node.map_aggregate((node.args, node.kwargs), argument), node.meta.get("custom")
        yield torch.fx.node.map_aggregate(node.meta.get("val"), _layout)
        if node.op == "call_function":
            # XNNPACK's partitioner asks whether a matrix product was once a linear layer.
            came_from = [kind for _, kind in node.meta.get("source_fn_stack", ())], node.meta.get("torch_fn", ())[1:]
            yield _operator(node.target), "linear" in str(came_from).lower()
        elif node.op == "get_attr" and isinstance(inner := getattr(module, node.target, None), GraphModule):
            yield from _graph(inner)
        elif node.op not in ("placeholder", "output"):
            raise Undigestible(f"the graph has a {node.op} node")


def _operator(target: Any) -> str:
    if (namespace := getattr(target, "namespace", None)) in _KNOWN_OPERATORS:
        return str(target)
    if namespace is None and getattr(target, "__module__", None) in _KNOWN_FUNCTIONS:
        return f"{target.__module__}.{target.__name__}"
    raise Undigestible(f"{target} is no operator of torch's")


def _layout(value: Any) -> str:
    return f"{value.dtype} {value.shape} {value.stride()}" if isinstance(value, torch.Tensor) else str(value)


def _bytes(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()
