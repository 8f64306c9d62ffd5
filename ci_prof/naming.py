"""The tables that list runtimes and kinds of target by their names."""

from typing import Protocol, TypeVar


class _Named(Protocol):
    name: str


N = TypeVar("N", bound=_Named)


def by_name(*listed: N) -> dict[str, N]:
    """A second one of a name would otherwise take the first one's place unnoticed."""
    found: dict[str, N] = {}
    for each in listed:
        if (first := found.setdefault(each.name, each)) is not each:
            raise TypeError(
                f"{type(each).__name__} and {type(first).__name__} are both named '{each.name}'. Rename one."
            )
    return found
