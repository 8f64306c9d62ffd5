"""The Markdown report, for a pull-request comment and a job summary."""

import bisect
import functools
from collections.abc import Callable
from urllib.parse import quote

import jinja2

from ci_prof.records.cases import Verdict
from ci_prof.records.comparison import Comparison
from ci_prof.report import escaping, levels, wording

# Further cases that need attention get a row and a line, which keeps a large report readable.
MOST_IN_DETAIL = 10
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


def render(comparison: Comparison, max_chars: int | None = None, rest_url: str | None = None) -> str:
    """With `max_chars`, as many of the gravest cases as fit, and a link to `rest_url` for the others."""
    return fitted(lambda count: _render(comparison, count, rest_url), len(comparison.cases), max_chars)


def fitted(with_cases: Callable[[int], str], cases: int, max_chars: int | None) -> str:
    """The text with the most cases that fit."""
    text = with_cases(cases)
    if max_chars is None or len(text) <= max_chars:
        return text
    fitting = bisect.bisect_right(range(1, cases), max_chars, key=lambda count: len(with_cases(count)))
    text = with_cases(fitting)
    # At the end of a line, since the text of a code span that lost its end would be markup.
    return text if len(text) <= max_chars else text[: text.rfind("\n", 0, max_chars) + 1]


def _render(comparison: Comparison, count: int, rest_url: str | None) -> str:
    ordered = sorted(comparison.cases, key=wording.is_quiet)[:count]
    notable = [case for case in ordered if not wording.is_quiet(case)]
    return template("report.md.j2").render(
        comparison=comparison,
        notable=notable,
        detailed=notable[:MOST_IN_DETAIL],
        brief=notable[MOST_IN_DETAIL:],
        quiet=ordered[len(notable) :],
        level_tables=comparison.levels[: levels.MOST_TABLES] if count == len(comparison.cases) else (),
        left_out=len(comparison.cases) - count,
        rest_url=rest_url and quote(rest_url, safe=":/?#=&%"),
    )


@functools.cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": escaping.code, "text": escaping.text, "block": escaping.block}
    environment.globals |= {"wording": wording, "levels": levels, "icons": ICONS}
    return environment.get_template(name)
