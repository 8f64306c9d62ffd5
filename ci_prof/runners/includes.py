"""The files that a user's C++ source includes. No compiler is asked, since only a Mac may have the right one."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ci_prof import files

_HEADERS = (".h", ".hpp", ".inc")
# With its continuation lines. A `#define` may name the file that an `#include` takes.
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_QUOTED = re.compile(rb'"([^"\0\n]{1,1000})"')


def headers_in(folder: Path) -> list[Path]:
    return [each for each in sorted(folder.rglob("*")) if each.suffix in _HEADERS and each.is_file()]


def reached_from(sources: Sequence[Path]) -> list[Path]:
    """The sources, and the files that they name, directly or through others and under any `#if`."""
    waiting = list(sources)
    found: dict[Path, Path] = {}
    for path in waiting:
        is_file = os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a long name
        # A link counts apart from its target, since what it includes is looked for beside the link.
        if is_file and (place := files.real_path(path.parent) / path.name) not in found:
            found[place] = path
            waiting += _named_in(path)
    return list(found.values())


def _named_in(path: Path) -> Iterator[Path]:
    for directive in _DIRECTIVE.findall(path.read_bytes().removeprefix(codecs.BOM_UTF8)):
        yield from (path.parent / os.fsdecode(name) for name in _QUOTED.findall(directive))
