"""A digest of all that an export could read in a checkout, for one whose reads cannot be seen."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.models import ModelSection
from ci_prof.errors import InputError
from ci_prof.exports import isolation
from ci_prof.exports.dependencies import content_of
from ci_prof.records.results import BASELINE_NAME


@dataclass(frozen=True)
class WholeTree:
    """`outputs` are the files and folders that the run itself writes."""

    checkout: Checkout
    outputs: Sequence[Path]
    _walking: threading.Lock = field(default_factory=threading.Lock)

    def digest(self, model: ModelSection) -> str | None:
        """Of the model's `paths`, if it has some. None where there is no telling."""
        if model.paths:
            return files.digest_value([self._matching(pattern) for pattern in model.paths])
        with self._walking:
            states = self._states
        if states is None:
            return None
        # Their content is in the cache's key, and outlasts a fresh download.
        declared = isolation.declared_files(self.checkout, model.files).values()
        ignored = {os.path.relpath(path, self.checkout.root) for path in declared} - self.checkout.contents.keys()
        return files.digest_value({name: state for name, state in states.items() if name not in ignored})

    @cached_property
    def _states(self) -> dict[str, str] | None:
        """Ignored files count too. Baselines, which every saved run adds to, do not."""
        ignored = self.checkout.ignored_files(but=self.outputs) if self.checkout.in_git else None
        if ignored is None:
            return None
        listed = self.checkout.contents | ignored
        return {name: state for name, state in listed.items() if not BASELINE_NAME.fullmatch(Path(name).name)}

    def _matching(self, pattern: str) -> dict[str, str]:
        matches = isolation.expand(self.checkout, pattern)
        # A mistyped pattern would let every change pass. The base may be older than the files.
        if not (matches or self.checkout.head):
            raise InputError(f"`paths` lists {pattern}, which matches no file. Paths start from the config's folder.")
        own = (name for name, path in matches.items() if not any(map(path.is_relative_to, self.outputs)))
        return {name: content_of(matches[name]) for name in own if "__pycache__" not in name}
