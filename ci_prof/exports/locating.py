"""From a name in a model's keys to its file on one side."""

from dataclasses import dataclass, field
from pathlib import Path

from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.models import ModelSection
from ci_prof.exports import fetching


@dataclass(frozen=True, eq=False)
class Locator:
    """It remembers the files that it was asked for, since an export depends on them."""

    checkout: Checkout
    model: ModelSection
    _paths: dict[str, Path] = field(default_factory=dict)

    def __call__(self, written: str) -> Path:
        if written not in self._paths:
            own, checkout = self.model.fetch.get(written), self.checkout
            found = fetching.obtain(written, own.sha256, own.command, checkout.project) if own else None
            self._paths[written] = found or checkout.own_path(written)
        return self._paths[written]

    @property
    def found(self) -> list[Path]:
        return list(self._paths.values())
