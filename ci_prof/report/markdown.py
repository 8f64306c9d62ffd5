"""The Markdown report, for a pull-request comment and a job summary."""

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import jinja2
from jinja2.runtime import Context

from ci_prof import files, progress
from ci_prof.errors import InputError
from ci_prof.records.cases import Verdict
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.sources import Source
from ci_prof.report import (
    escaping,
    levels,
    operators,
    placement,
    platforms,
    profiling,
    samples,
    sharing,
    sustained,
    wording,
)
from ci_prof.units import format_change, format_quantity

OWN_TEMPLATE = ".github/ci_prof/report.md.j2"
MAX_TEMPLATE_BYTES = 256 << 10
ICONS: dict[Verdict, str] = {
    "regressed": "🔴",
    "failed": "❌",
    "incomparable": "⚠️",
    "inconclusive": "🟡",
    "no-baseline": "⚪",
    "skipped": "⚪",
    "improved": "🟢",
    "unchanged": "✅",
}


def render(
    comparison: Comparison,
    max_chars: int | None = None,
    rest_url: str | None = None,
    *,
    repository_url: str | None = None,
    own: Path | None = None,
) -> str:
    """With `max_chars`, as many of the gravest cases as fit, and a link to `rest_url` for the others.

    `own` is a template that the user named. The repository's is used without being named, so a fault in that one only
    costs a warning.
    """
    ordered = sorted(comparison.cases, key=wording.is_quiet)
    commit = comparison.head.commit if comparison.head and not comparison.head.dirty else None
    links = {
        "rest_url": rest_url and quote(rest_url, safe=":/?#=&%"),
        "files_url": f"{repository_url}/blob/{commit}" if repository_url and commit and commit.isalnum() else None,
    }

    def by(chosen: jinja2.Template) -> str:
        return fitted(
            lambda count: chosen.render(_values(comparison, ordered[:count]) | links), len(ordered), max_chars
        )

    if path := own or _repositorys_template():
        try:
            with _explained(path):
                return by(_environment().from_string(files.read_text(path, "template", MAX_TEMPLATE_BYTES)))
        except InputError as error:
            if own:
                raise
            progress.warn(f"{error.message} The usual template is used.")
    if profiling.applies(comparison):
        text = template("profile.md.j2").render(links, comparison=comparison)
        # The usual template can leave cases out.
        if max_chars is None or len(text) <= max_chars:
            return text
    return by(template("report.md.j2"))


def fitted(with_cases: Callable[[int], str], cases: int, max_chars: int | None) -> str:
    """The text with the most cases that fit."""
    text = with_cases(cases)
    if max_chars is None or len(text) <= max_chars:
        return text
    fitting = bisect.bisect_right(range(1, cases), max_chars, key=lambda count: len(with_cases(count)))
    text = with_cases(fitting)
    # At the end of a line, since the text of a code span that lost its end would be markup.
    return text if len(text) <= max_chars else text[: text.rfind("\n", 0, max_chars) + 1]


def _values(comparison: Comparison, shown: Sequence[CaseComparison]) -> dict[str, object]:
    notable = [case for case in shown if not wording.is_quiet(case)]
    is_one_line = sharing.is_one_line(comparison)
    whole = len(shown) == len(comparison.cases)
    return {
        "comparison": comparison,
        "notable": notable,
        "detailed": notable[: wording.MOST_IN_DETAIL],
        "brief": notable[wording.MOST_IN_DETAIL :],
        "quiet": shown[len(notable) :],
        "is_one_line": is_one_line,
        "level_tables": comparison.levels[: levels.MOST_TABLES] if whole and not is_one_line else (),
        "targets": platforms.grid(comparison) if whole else None,
        "advice": sharing.advice(comparison) if whole and not is_one_line else (),
        "left_out": len(comparison.cases) - len(shown),
    }


def _repositorys_template() -> Path | None:
    root = next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd())
    return root / OWN_TEMPLATE if (root / OWN_TEMPLATE).exists() else None


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: {wording.stopped(str(error.message))} Fix the template.") from None
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - a template is the user's code, and may raise anything
        raise InputError(f"The template {path} failed: {wording.stopped(str(error))} Fix it.") from None


@jinja2.pass_context
def _source(context: Context, source: Source | None) -> str:
    """Its module, and its line, which is a link if GitHub can show it."""
    if source is None:
        return ""
    module, line = operators.module_of(source), operators.line_of(source)
    if source.partition:
        return f"in the partition {escaping.code(module)}"
    parts = [escaping.code(text) for text in (module, line) if text]
    if source.in_repository and source.file and ".." not in source.file and (url := context.get("files_url")):
        parts[-1] = f"[{parts[-1]}]({url}/{quote(source.file)}#L{source.line})"
    return " at ".join(parts)


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": escaping.code, "text": escaping.text, "block": escaping.block, "source": _source}
    environment.filters |= {"quantity": format_quantity, "change": format_change}
    environment.globals |= {"wording": wording, "levels": levels, "operators": operators, "icons": ICONS}
    environment.globals |= {"sustained": sustained}
    environment.globals |= {"samples": samples, "profiling": profiling, "sharing": sharing, "placement": placement}
    return environment
