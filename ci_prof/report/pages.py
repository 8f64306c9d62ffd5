"""Self-contained HTML pages. Every value is escaped unless a template says otherwise."""

import functools

import jinja2

MARK = '<meta name="generator" content="ci_prof">'


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


@functools.cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.report"),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
