"""Whether two sides did the same amount of work, as far as their inputs tell."""

import math
from collections.abc import Sequence

from ci_prof.records.artifacts import InputFacts


def unchosen_difference(base: Sequence[InputFacts], head: Sequence[InputFacts]) -> tuple[InputFacts, InputFacts] | None:
    """An input whose size differs though the model did not ask for that. One that head must fix comes first."""
    unequal = [(old, new) for old, new in _matched(base, head) if _is_guessed_apart(old, new) or has_shrunk(old, new)]
    return max(unequal, key=lambda pair: (pair[1].guessed, has_shrunk(*pair)), default=None)


def has_shrunk(old: InputFacts, new: InputFacts) -> bool:
    """A smaller file makes no model faster, and would hide one that is slower."""
    return new.sized_by_file and not old.guessed and math.prod(new.shape) < math.prod(old.shape)


def _is_guessed_apart(old: InputFacts, new: InputFacts) -> bool:
    return math.prod(old.shape) != math.prod(new.shape) and (old.guessed or new.guessed)


def _matched(base: Sequence[InputFacts], head: Sequence[InputFacts]) -> list[tuple[InputFacts, InputFacts]]:
    """By name, and those that are left by their order, since a change may rename them."""
    old, new = ({each.name: each for each in side} for side in (base, head))
    left_over = ([each for name, each in own.items() if name not in other] for own, other in ((old, new), (new, old)))
    return [*((old[name], new[name]) for name in old if name in new), *zip(*left_over, strict=False)]
