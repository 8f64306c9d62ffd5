"""Expands a config into cases with stable ids, and selects among them."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ci_prof.config import gates
from ci_prof.config.schema import Config, MatrixSection
from ci_prof.errors import InputError, suggest
from ci_prof.records.cases import Case, Gates

MAX_NAME_BYTES = 60


def slug(name: str) -> str:
    """A name as part of an id: safe as a folder, a shell word and a CI artifact's content."""
    characters = (c if c.isalpha() or c in "0123456789_.+-" else " " for c in unicodedata.normalize("NFC", name))
    safe = re.sub(" +", "_", "".join(characters))
    return re.sub(r"^\W|\.$", "_", safe.encode()[:MAX_NAME_BYTES].decode(errors="ignore"))


def with_id(case: Case) -> Case:
    """The id leaves defaults out, so that a new dimension or a longer matrix never renames a case."""
    parts = [slug(case.model)]
    for field, prefix in (("method", ""), ("precision", ""), ("backend", ""), ("target", ""), ("threads", "t")):
        value = getattr(case, field)
        if value != Case.model_fields[field].default:
            parts.append(f"{prefix}{slug(str(value))}")
    return case.replace(id=".".join(parts))


def expand(config: Config) -> Iterator[Case]:
    for name, model in config.models.items():
        # ci_prof cannot make a ready file hold another precision, so the matrix must not relabel it.
        formats = config.matrix if model.exported_by_us else MatrixSection()
        choices = (
            model.precision or formats.precision,
            model.backend or formats.backend,
            model.targets or config.targets,
            model.threads or config.matrix.threads,
        )
        for values in itertools.product(*map(dict.fromkeys, choices)):
            settings = dict(zip(("precision", "backend", "target", "threads"), values, strict=True))
            yield with_id(Case.model_validate({"id": "_", "model": name, "method": model.method, **settings}))


def matches(case: Case, pattern: str) -> bool:
    """A pattern is a case id, a model name, or a glob of ids."""
    return pattern == case.model or fnmatchcase(case.id, pattern)


def select(cases: Sequence[Case], only: Sequence[str]) -> list[Case]:
    for pattern in only:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(f"--only {pattern} matches no case. {suggest(pattern, (case.id for case in cases))}")
    return [case for case in cases if not only or any(matches(case, pattern) for pattern in only)]


def gates_of(case: Case, config: Config) -> Gates:
    layers = [config.gates]
    if case.model in config.models:
        layers.append(config.models[case.model].gates)
    layers += [entry.gates for entry in config.overrides if any(matches(case, pattern) for pattern in entry.cases)]
    return gates.resolve(layers, case.precision)
