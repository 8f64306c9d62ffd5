"""Rewrites of an ATen graph that make it faster under ExecuTorch and XNNPACK. config/rewrites.py describes them."""

from collections.abc import Collection

from torch.export import ExportedProgram

from . import arithmetic, attention, caches, constants, convolutions, copies, linear, views
from .editing import Editor

# In the order in which they are applied, since the later ones tidy up after the earlier.
STEPS = {
    "linear-layers": linear.linear_layers,
    "unfolded-convolutions": convolutions.unfolded_convolutions,
    "plain-softmax": attention.plain_softmax,
    "shared-heads": attention.shared_heads,
    "cache-writes": caches.cache_writes,
    "small-powers": arithmetic.small_powers,
    "delegated-means": arithmetic.delegated_means,
    "fold-constants": constants.fold_constants,
    "idle-copies": copies.idle_copies,
    "merged-views": views.merged_views,
}


def rewrite(program: ExportedProgram, names: Collection[str]) -> tuple[ExportedProgram, list[str]]:
    """Returns the names that changed nothing too. `program` stays as it is."""
    if not names:
        return program, []
    editor = Editor(program)
    idle = [name for name, step in STEPS.items() if name in names and not editor.replace_each(step)]
    return (program if set(idle) == set(names) else editor.finish()), idle
