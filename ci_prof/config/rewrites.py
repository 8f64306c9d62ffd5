"""The graph rewrites that a model's `rewrites` may list. exports/worker/rewrites/ carries them out."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from ci_prof.sections.values import OneOrMore, one_of

RewriteName = Literal[
    "linear-layers",
    "unfolded-convolutions",
    "plain-softmax",
    "shared-heads",
    "cache-writes",
    "small-powers",
    "delegated-means",
    "fold-constants",
    "idle-copies",
    "merged-views",
]
Rewrites = OneOrMore[Annotated[RewriteName, one_of(RewriteName)]]
NAMES: tuple[RewriteName, ...] = get_args(RewriteName)


@dataclass(frozen=True)
class Rewrite:
    name: RewriteName
    summary: str
    exactness: Literal["exact", "rounding"]
    """`exact` computes the same values in the same way. `rounding` is the same mathematics in another order."""
    differs_when: str | None = None
    """The case in which `exactness` does not hold."""
    slower_when: str | None = None
    """The case in which it is known to do harm, so that it is worth measuring apart from the others."""


REWRITES: dict[str, Rewrite] = {
    each.name: each
    for each in (
        Rewrite(
            "linear-layers",
            "Turns a matrix product with constant, tied or transposed weights into a linear layer.",
            "rounding",
        ),
        Rewrite(
            "unfolded-convolutions",
            "Copies a convolution's windows side by side, and runs a linear layer over them.",
            "rounding",
            slower_when="the processor has SME2",
        ),
        Rewrite(
            "plain-softmax",
            "Computes attention without the guard against wholly masked rows.",
            "rounding",
            "a mask hides every key from a query (that row becomes an average, not zeros), "
            "or an fp16 score is over 32,000",
        ),
        Rewrite(
            "shared-heads", "Lets grouped queries share a head of keys and values, without copies of it.", "rounding"
        ),
        Rewrite("cache-writes", "Writes to a KV cache a row at a time, and not a value at a time.", "exact"),
        Rewrite("small-powers", "Turns a cube or a fourth power into products, as GPT-2's GELU needs.", "rounding"),
        Rewrite("delegated-means", "Computes the mean of an RMS norm inside the delegate.", "rounding"),
        Rewrite(
            "fold-constants",
            "Computes at export what depends on no input, such as masks and resized position embeddings.",
            "rounding",
        ),
        Rewrite(
            "idle-copies",
            "Drops copies, casts and expands that change nothing, and those that lowering adds to a matrix product.",
            "exact",
        ),
        Rewrite(
            "merged-views",
            "Joins reshapes or transposes that follow each other, in a form that XNNPACK takes.",
            "exact",
        ),
    )
}
