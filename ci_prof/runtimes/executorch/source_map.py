"""Makes a model's source map: for each instruction and each node of an XNNPACK partition, its module, file and line."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ci_prof.errors import InputError
from ci_prof.records.sources import Call, Source, SourceMap
from ci_prof.runtimes.executorch.origins import GraphNode, Origins
from ci_prof.runtimes.executorch.pte import Partition

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.MULTILINE)
_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages/(.+)|(ci_prof/exports/worker/.+))")
# Lines that every model passes through, and that say nothing of this one.
_PLUMBING = re.compile(
    r"<|.*/(torch|torchao|executorch|python3[\d.]*(?!.*-packages))/|.*/ci_prof/exports/worker/(?!zoo|kv_cache)"
)
# They take the debug handle of a neighbour, and the lines of another.
_BORROWERS = ("quantized_decomposed", "getitem")


def build(origins: Origins, partitions: Mapping[int, Partition] | None, root: Path | None) -> SourceMap:
    """Without the model's `partitions`, a delegated operator can be placed only in its partition."""
    if partitions is not None and partitions.keys() != origins.delegates:
        raise InputError("The ETRecord is of another program than the .pte. Save both from one export.")
    located = functools.cache(functools.partial(_located, root=root))
    sources: dict[int, Source] = {}
    for node in origins.nodes:
        if node.handle not in sources and not any(word in node.target for word in _BORROWERS):
            sources[node.handle] = _source(node, origins, located)
    calls = {}
    for instruction, handles in origins.instructions.items():
        own = [
            sources[each]
            for each in dict.fromkeys([handles] if isinstance(handles, int) else handles)
            if each in sources
        ]
        nodes = (partitions or {}).get(instruction, ())
        calls[instruction] = Call(
            source=_together(own), nodes=tuple((kind, sources.get(handle)) for kind, handle in nodes)
        )
    return SourceMap(calls=calls, delegates=origins.delegates)


def _source(node: GraphNode, origins: Origins, located: Callable[[str], tuple[str, bool] | None]) -> Source:
    """The user's innermost line that calls it, or else the one that made its layer, or else a library's."""
    module = node.modules[-1] if node.modules else ""
    called = [(path, int(line)) for path, line in _FRAME.findall(node.trace)]
    frames = [
        (where, line) for path, line in (*origins.constructors.get(module, ()), *called) if (where := located(path))
    ]
    (file, in_repository), line = max(reversed(frames), key=lambda frame: frame[0][1], default=((None, False), None))
    # The symbol of a dynamic size says nothing to a reader, and may be another in the next export.
    sizes = ([size if size.isdecimal() else "?" for size in shape] for shape in node.inputs[:2] if shape)
    shapes = ", ".join(map("×".join, sizes))
    return Source(
        module=module or None, file=file, line=line or None, in_repository=in_repository, inputs=shapes or None
    )


def _located(path: str, root: Path | None) -> tuple[str, bool] | None:
    """A file's name for a report, which never has the exporting machine's folders, and whether it is the user's."""
    if library := _LIBRARY.fullmatch(path):
        return None if _PLUMBING.match(f"/{library[1] or library[2]}") else (library[1] or library[2], False)
    real = (root / path).resolve() if root else None
    if root and real and real.is_relative_to(root) and real.is_file():
        return real.relative_to(root).as_posix(), True
    return None if _PLUMBING.match(path) else ("/".join(Path(path).parts[1:][-2:]) or path, False)


def _together(sources: Sequence[Source]) -> Source | None:
    if len({(each.module, each.file, each.line) for each in sources}) <= 1:
        return sources[0].replace(inputs=sources[0].inputs if len(sources) == 1 else None) if sources else None
    modules = list(dict.fromkeys(each.module for each in sources if each.module))
    return Source(partition=tuple(dict.fromkeys((modules[0], modules[-1]))), modules=len(modules)) if modules else None
