"""Notes on the user's binaries that a check cannot tell apart between the sides."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts.checkout import Checkout
from ci_prof.tools import binaries


def notes(side: Checkout, named: Sequence[Path], carried: Sequence[Path], remedy: str) -> tuple[str, ...]:
    """`named` are the side's files that the config names, and `carried` all that its bundle gets.

    The `remedy` makes the bundle carry a further library.
    """
    found = _borrowed(side, side.head, named) if side.head else _left_out(side, carried, remedy)
    return tuple(dict.fromkeys(found))


def _borrowed(base: Checkout, head: Checkout, named: Sequence[Path]) -> Iterator[str]:
    for path in named:
        if path.is_relative_to(head.root) and not path.is_relative_to(base.root) and path.exists():
            yield (
                f"The base has no {path.relative_to(head.root)}, so both sides used head's, and a change to it is "
                "not checked. If it is built from this repository, build it in `setup`."
            )


def _left_out(head: Checkout, carried: Sequence[Path], remedy: str) -> Iterator[str]:
    present = [path for path in carried if path.is_file()]
    names = {name for path in present for name in (path.name, binaries.soname_of(path))}
    for path in present:
        for needed in binaries.libraries_on_own_path(path):
            real = files.real_path(needed)
            if needed.name not in names and real.is_relative_to(head.root) and "site-packages" not in real.parts:
                yield (
                    f"{path.name} loads {real.relative_to(head.root)}, which is no part of the runner, so a change "
                    f"to that is not checked. {remedy}"
                )
