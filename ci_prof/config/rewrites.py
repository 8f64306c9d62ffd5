"""The graph rewrites that a model's `rewrites` may list. exports/worker/rewrites/ carries them out."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from ci_prof.sections.values import OneOrMore, one_of

RewriteName = Literal["linear-layers", "plain-softmax", "idle-copies"]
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


REWRITES: dict[str, Rewrite] = {
    each.name: each
    for each in (
        Rewrite(
            "linear-layers",
            "Turns a matrix product with constant, tied or transposed weights into a linear layer.",
            "rounding",
        ),
        Rewrite(
            "plain-softmax",
            "Computes attention without the guard against wholly masked rows.",
            "rounding",
            "a mask hides every key from a query, which then gets an average of the values and not zeros",
        ),
        Rewrite(
            "idle-copies",
            "Drops copies, casts and expands that change nothing, and those that lowering adds to a matrix product.",
            "exact",
        ),
    )
}
