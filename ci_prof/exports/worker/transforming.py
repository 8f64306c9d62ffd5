"""All that the config asks to have done to a model before it is lowered."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch.export import ExportedProgram

from . import precision, rewrites
from .source import Arguments, Example


@dataclass(frozen=True)
class _Rewritten(Example):
    """Its module runs as before, and its export is the rewritten graph."""

    program: ExportedProgram = field(kw_only=True)

    def export(self) -> ExportedProgram:
        return self.program


def transform(example: Example, request: dict[str, Any], calibration: Iterable[Arguments]) -> tuple[Example, list[str]]:
    """Returns notes for the report too.

    The rewrites come last, or a quantiser would round the masks and sums that they bring in.
    """
    converted, notes = precision.convert(example, request, calibration)
    if not request["rewrites"]:
        return converted, notes
    program, idle = rewrites.rewrite(converted.export(), request["rewrites"])
    if idle:
        names = ", ".join(f"`{name}`" for name in idle)
        notes = [*notes, f"As {request['precision']}, these rewrites found nothing to change: {names}."]
    return _Rewritten(**vars(converted), program=program), notes
