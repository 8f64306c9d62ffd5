"""Reads YAML into plain data, and remembers the line of every key and item."""

import io
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ci_prof.errors import ConfigError

MAX_BYTES = 256 << 10
MAX_DEPTH = 32
MAX_VALUES = 100_000  # After aliases are expanded.

Location = tuple[str | int, ...]
_TEXT_KEYS = {(("targets",), ("cores",)), (("targets",), ("serial",)), (("runners",), ("cores",))}
_TAG = "tag:yaml.org,2002:"


@dataclass
class YamlFile:
    shown_as: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def where(self, location: Location) -> str:
        """`file:line` of a value, or of the nearest one that contains it."""
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.shown_as}:{self.lines.get(location, 1)}"

    def error(self, location: Location, message: str) -> ConfigError:
        return ConfigError(self.explain(location, message))

    def explain(self, location: Location, message: str) -> str:
        path = ".".join(str(part) for part in location if isinstance(part, str))
        return f"{self.where(location)}: {path + ': ' if path else ''}{message}"


def parse(text: str, shown_as: str) -> YamlFile:
    # Parsing that many would take seconds.
    if text.count(",") + text.count("\n") > MAX_VALUES:
        raise ConfigError(f"{shown_as}: it has more than {MAX_VALUES:,} values or lines. Split it among configs.")
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    document = YamlFile(shown_as)
    try:
        if root := yaml.compose(text):
            document.data = _Converter(yaml, document).convert(root, ())
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        raise ConfigError(f"{shown_as}:{line}: this is not valid YAML. {_advice(error, text)}") from None
    except (YAMLError, ValueError) as error:
        raise ConfigError(f"{shown_as}: this is not valid YAML: {str(error).splitlines()[0]}. Fix it.") from None
    return document


def dump(data: object) -> str:
    yaml, text = YAML(pure=True), io.StringIO()
    yaml.width = 1 << 16
    yaml.dump(data, text)
    return text.getvalue()


def _advice(error: MarkedYAMLError, text: str) -> str:
    if "\N{NO-BREAK SPACE}" in text:
        return "It has no-break spaces, as text from a web page does. Replace them with plain spaces."
    if text.lstrip().startswith("```"):
        return "Remove the ``` lines around it."
    problem = f"{error.context or ''} {error.problem or ''}".strip()
    if "\\t" in problem:
        return "Indent with spaces, not tabs."
    if "max_depth" in problem:
        return f"It nests more than {MAX_DEPTH} levels deep."
    return f"Check the indentation, brackets and quotes ({problem})."


@dataclass
class _Converter:
    yaml: YAML
    document: YamlFile
    values: int = 0

    def convert(self, node: Node, location: Location, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self.document.error(location[:1], f"its aliases expand to more than {limits}. Use fewer.")
        if isinstance(node, MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, SequenceNode):
            self.document.lines |= {(*location, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
            return [self.convert(item, (*location, i), depth + 1) for i, item in enumerate(node.value)]
        # No key takes a date, and a mask of cores or a serial such as 0123 is no number, so these stay text.
        as_text = str(node.tag) == f"{_TAG}timestamp" or ((location[:1], location[2:]) in _TEXT_KEYS and node.value)
        return node.value if as_text else self.yaml.constructor.construct_object(node)

    def _mapping(self, node: MappingNode, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self.document.error(location, "a key must be plain text. Quote it.")
            if str(key.tag) == f"{_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise self.document.error(location, "`<<` merges mappings only. Name one.")
                    merged = self.convert(source, location, depth) | merged
                continue
            here = (*location, key.value)
            earlier = self.document.lines.get(here)
            self.document.lines[here] = key.start_mark.line + 1
            if key.value in own:
                raise self.document.error(here, f"this key is on line {earlier} too. Keep one of the two.")
            own[key.value] = self.convert(value, here, depth)
        return merged | own
