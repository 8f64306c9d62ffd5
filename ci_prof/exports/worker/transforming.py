"""All that the config asks to have done to a model before it is lowered."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from torch.export import ExportedProgram

from . import precision, rewrites
from .source import Arguments, Example

_LINEAR_LAYERS = "linear-layers"


@dataclass(frozen=True)
class _ForQuantising(Example):
    """A quantiser that captures it finds linear layers where the model has products with weights."""

    applied: set[str] = field(kw_only=True)

    def export(self) -> ExportedProgram:
        program, idle = rewrites.rewrite(super().export(), [_LINEAR_LAYERS])
        self.applied.update({_LINEAR_LAYERS} - set(idle))
        return program


@dataclass(frozen=True)
class _Rewritten(Example):
    """Its module runs as before, and its export is the rewritten graph."""

    program: ExportedProgram = field(kw_only=True)
    idle: list[str] = field(kw_only=True)

    def export(self) -> ExportedProgram:
        return self.program


def transform(example: Example, request: dict[str, Any], calibration: Iterable[Arguments]) -> tuple[Example, list[str]]:
    """Returns notes for the report too.

    All rewrites but one wait for the quantiser, which would round the masks and sums that they bring in.
    """
    names = request["rewrites"]
    if not names:
        return precision.convert(example, request, calibration)
    applied: set[str] = set()
    if _LINEAR_LAYERS in names:
        example = _ForQuantising(**_parts(example), applied=applied)
    converted, notes = precision.convert(example, request, calibration)
    program, idle = rewrites.rewrite(Example(**_parts(converted)).export(), names)
    idle = [name for name in idle if name not in applied]
    if unused := ", ".join(f"`{name}`" for name in idle):
        notes = [*notes, f"As {request['precision']}, these rewrites found nothing to change: {unused}."]
    return _Rewritten(**_parts(converted), program=program, idle=idle), notes


def idle_rewrites(transformed: Example) -> list[str]:
    return transformed.idle if isinstance(transformed, _Rewritten) else []


def _parts(example: Example) -> dict[str, Any]:
    return {each.name: getattr(example, each.name) for each in fields(Example)}
