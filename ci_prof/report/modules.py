"""Where an operator belongs in the tree of a model's modules."""

import itertools

from ci_prof.records.comparison import OperatorChange

RUNTIME = "(runtime)"


def path_of(row: OperatorChange) -> list[str]:
    """From the outside in. One that is known only by its partition goes under the module that holds all of that."""
    if row.kind == "overhead":
        return [RUNTIME]
    if row.source is None:
        return []
    paths = [_parts(module) for module in row.source.partition or [row.source.module or ""]]
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return [names[0] for names in shared]


def _parts(module: str) -> list[str]:
    """A graph's node is named after its modules, with slashes, and last after its own operator."""
    if "/" not in module:
        return list(filter(None, module.split(".")))
    names = [name for name in module.split("/") if name]
    # A fused node has the name of one of its parts, and then that of the fusion.
    modules = names[:-2] if module.endswith("/") else names[:-1]
    return [part for name in modules for part in name.split(".") if part]
