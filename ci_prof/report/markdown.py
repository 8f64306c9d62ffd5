"""The Markdown report, for a pull-request comment and a job summary."""

import functools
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
    report = _render(comparison, len(comparison.cases), rest_url)
    if max_chars is None or len(report) <= max_chars:
        return report
    fitting, too_many = 0, len(comparison.cases)
    while too_many - fitting > 1:
        middle = (fitting + too_many) // 2
        fits = len(_render(comparison, middle, rest_url)) <= max_chars
        fitting, too_many = (middle, too_many) if fits else (fitting, middle)
    return _render(comparison, fitting, rest_url)[:max_chars]


def _render(comparison: Comparison, count: int, rest_url: str | None) -> str:
    ordered = sorted(comparison.cases, key=wording.is_quiet)[:count]
    notable = [case for case in ordered if not wording.is_quiet(case)]
    return _template().render(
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
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.report"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": escaping.code, "text": escaping.text, "block": escaping.block}
    environment.globals |= {"wording": wording, "levels": levels, "icons": ICONS}
    return environment.get_template("report.md.j2")
