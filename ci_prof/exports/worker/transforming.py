"""All that the config asks to have done to a model before it is lowered."""

from collections.abc import Iterable
from typing import Any

from . import precision
from .source import Arguments, Example


def transform(example: Example, request: dict[str, Any], calibration: Iterable[Arguments]) -> tuple[Example, list[str]]:
    """Returns notes for the report too."""
    return precision.convert(example, request, calibration)
