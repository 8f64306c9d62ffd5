"""A few values of each layer's result, which an export notes for the example input."""

from ci_prof.records.base import Document, Record

LAYERS_FILE = "layers.json"


class Sketch(Record):
    operator: str
    values: tuple[float, ...]


class Sketches(Document):
    """By module, in the order in which they ran: of the eager model, and of the one that was cast or quantised."""

    noun = "list of layers"

    eager: dict[str, Sketch]
    exported: dict[str, Sketch]
    # The rewrites that were asked for, and changed no layer.
    idle_rewrites: tuple[str, ...] = ()
