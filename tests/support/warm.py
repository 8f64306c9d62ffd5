"""What the fork server of tests.support.forked loads once, which is most of the time of a short command."""

import contextlib
import gc
import importlib
import pkgutil

import jinja2
import scipy.special  # noqa: F401

import ci_prof
from ci_prof.records.base import Record
from ci_prof.report import markdown, pages
from ci_prof.sections.values import Section
from tests.support import own_packages, shared_server


def _import_all(package):
    """Not the worker's modules, which would bring torch into every command."""
    for module in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if module.name not in ("ci_prof.exports.worker", "ci_prof.__main__"):
            _import_all(importlib.import_module(module.name))


_import_all(ci_prof)
kinds = [Record, Section]
for kind in kinds:
    kinds += kind.__subclasses__()
    kind.model_rebuild()
for environment in (markdown._environment(), pages._environment()):
    for name in environment.list_templates():
        with contextlib.suppress(jinja2.TemplateAssertionError):  # The other one's filters.
            environment.get_template(name)
shared_server.use_if_named()
own_packages.list_once()
gc.freeze()
