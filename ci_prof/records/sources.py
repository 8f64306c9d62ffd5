"""Where in the model's code an operator comes from."""

from pydantic import Field, PositiveInt

from ci_prof.records.base import Document, Record

SOURCES_FILE = "sources.json"


class Source(Record):
    """`file` is relative to the repository if it is `in_repository`. `inputs` has the shapes that the operator takes.

    Of some delegated operators only the partition is known: `partition` then has the first and last of its `modules`.
    """

    module: str | None = None
    file: str | None = None
    line: PositiveInt | None = None
    in_repository: bool = False
    inputs: str | None = None
    partition: tuple[str, ...] = ()
    modules: int = 0


class Call(Record):
    """One instruction of a method. For XNNPACK, `nodes` has each serialised node's kind and source, in order."""

    source: Source | None
    nodes: tuple[tuple[str, Source | None], ...] = ()


class SourceMap(Document):
    noun = "source map"

    calls: dict[int, Call] = Field(default_factory=dict)
    delegates: frozenset[int] = frozenset()
