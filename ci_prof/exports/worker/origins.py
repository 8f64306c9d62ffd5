"""What the exported graph says of where its nodes come from. runtimes/executorch/source_map.py reads it."""

import contextlib
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch

_BUILT_AT = "_ci_prof_built_at"
_MOST_FRAMES = 12
_MARK = "\n# captured node "


@contextlib.contextmanager
def noting_constructors() -> Iterator[None]:
    """A layer in an nn.Sequential is called by none of the user's lines, so the one that made it stands in."""
    original = torch.nn.Module.__init__

    def noting(self: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        frames: list[tuple[str, int]] = []
        frame: FrameType | None = sys._getframe(1)
        while frame and len(frames) < _MOST_FRAMES:
            frames.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        self.__dict__[_BUILT_AT] = frames[::-1]

    torch.nn.Module.__init__ = noting  # type: ignore[method-assign]
    try:
        yield
    finally:
        torch.nn.Module.__init__ = original  # type: ignore[method-assign]


def constructors(model: torch.nn.Module) -> dict[str, list[tuple[str, int]]]:
    return {path: module.__dict__.pop(_BUILT_AT, []) for path, module in model.named_modules()}


def mark(program: torch.export.ExportedProgram) -> list[dict[str, Any]]:
    """Numbers the nodes in their stack traces, which lowering passes on. Returns each one's modules and lines.

    So a lowering knows its nodes' origins by number alone, and serves the same graph from other source lines.
    """
    places: list[dict[str, Any]] = []
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            trace = node.meta.get("stack_trace") or ""
            if node.op == "call_function":
                node.meta["stack_trace"] = f"{trace}{_MARK}{len(places)}"
                modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
                places.append({"modules": modules, "trace": trace})
    return places


def placed(nodes: list[dict[str, Any]], places: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The nodes of a lowering, with the modules and lines that `mark` found for them."""
    nowhere = {"modules": [], "trace": ""}
    return [node | (nowhere if node["captured"] is None else places[node["captured"]]) for node in nodes]


def nodes_of(graph: torch.fx.GraphModule) -> Iterator[dict[str, Any]]:
    """Those inside delegates too. Ask before to_executorch, which numbers the debug handles again."""
    for node in graph.graph.nodes:
        if node.op == "get_attr" and (inner := getattr(getattr(graph, node.target, None), "original_module", None)):
            yield from nodes_of(inner.graph_module)
        elif node.op == "call_function" and node.meta.get("debug_handle"):
            values = (each.meta.get("val") for each in node.all_input_nodes)
            marked = re.search(rf"{_MARK}(\d+)", node.meta.get("stack_trace") or "")
            yield {
                "handle": node.meta["debug_handle"],
                "target": getattr(node.target, "__name__", ""),
                "captured": int(marked[1]) if marked else None,
                "inputs": [list(map(str, value.shape)) for value in values if isinstance(value, torch.Tensor)],
            }
