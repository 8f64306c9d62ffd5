"""Asks of each export of the base whether it is really the base's, and why it failed if it did."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_prof import cache
from ci_prof.config.models import ModelSection
from ci_prof.errors import ExportError, SourceMissingError
from ci_prof.exports import isolation
from ci_prof.pipeline.projects import Project
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case

_MOST_FILES_NAMED = 3


@dataclass(frozen=True)
class ExportedSide:
    """One side's export of one case. The lists of files are those of models.export.Exported."""

    files: SideFiles
    sources: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()


@dataclass(frozen=True)
class BaseAudit:
    base: Project
    head: Project

    def vet(self, case: Case, base: ExportedSide, head: ExportedSide) -> SideFiles | None:
        """The base's side with notes on whatever makes it less than its own; None if the model is new in head."""
        model, failure = self.base.config.models[case.model], base.files.failure
        suspects = [name for name in head.sources if name not in self.head.checkout.contents]
        suspects += self._ignored_files_named_in(failure) if failure else []
        lacking = [name for name in dict.fromkeys(suspects) if not (self.base.checkout.root / name).exists()]
        if failure and not lacking and self._is_new(model, failure):
            return None
        notes = [self._advice(model, lacking)] if lacking else []
        if base.shared:
            notes.append(f"Both sides used the same {_some(base.shared)}, which git does not hold.")
        if base.files.model == head.files.model and (model.source or model.command):
            for path, mentioned_in in isolation.mentions_of_head(self.base.checkout, base.sources).items():
                message = (
                    f"The base's {mentioned_in} names {self.head.checkout.root / path}, which this change touches, and "
                    "both sides gave the same model, so the base may have read head's files. Use a relative path."
                )
                # A folder's name is weaker evidence: the change may be to a file in it that no export reads.
                if (self.head.checkout.root / path).is_file():
                    return SideFiles(failure=Failure.of(ExportError(message)))
                notes.append(message)
        return base.files.replace(notes=(*base.files.notes, *notes))

    @cached_property
    def _ignored(self) -> list[str]:
        return list(self.head.checkout.ignored_files(but=[cache.root()]) or ())

    def _ignored_files_named_in(self, failure: Failure) -> list[str]:
        words = set(re.findall(r"[^\s/'\"`:]+", failure.evidence))
        return [name for name in self._ignored if Path(name).name in words]

    def _is_new(self, model: ModelSection, failure: Failure) -> bool:
        """A base with a config of its own lists its models. Without one, a model is new if its source or script is."""
        if not self.base.borrowed or self.base.broken:
            return False
        in_head, in_base = (isolation.paths_in_command(side.checkout, model) for side in (self.head, self.base))
        new_script = any(new.is_file() and not old.exists() for new, old in zip(in_head, in_base, strict=True))
        return failure.kind == SourceMissingError.kind or new_script

    def _advice(self, model: ModelSection, lacking: Sequence[str]) -> str:
        checkout = self.base.checkout
        if model.ready_file and os.path.relpath(checkout.own_path(model.ready_file), checkout.root) in lacking:
            return (
                f"Git does not hold {model.ready_file}, so the base has none. Commit it, make it with `command`, or "
                "compare with stored baselines."
            )
        return (
            f"Head uses {_some(lacking)}, which git does not hold and the base lacks. If both sides should use that, "
            "list it under the model's `files`."
        )


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_FILES_NAMED
    return ", ".join(names[:_MOST_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
