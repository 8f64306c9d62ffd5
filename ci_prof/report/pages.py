"""Self-contained HTML pages. Every value is escaped unless a template says otherwise."""

import functools
import re

import jinja2
from markupsafe import Markup

MARK = '<meta name="generator" content="ci_prof">'


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["prose"] = _prose
    return environment


def _prose(text: str) -> Markup:
    """What stands between backticks is code, as ci_prof's own messages mean it."""
    parts = enumerate(re.split(r"`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)
