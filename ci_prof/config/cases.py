"""Expands a config into cases with stable ids, and selects among them."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ci_prof.config import gates
from ci_prof.config.schema import Config, MatrixSection, ModelSection
from ci_prof.errors import InputError, suggest
from ci_prof.records.cases import Case, Expectation, Gates

MAX_NAME_BYTES = 60


def slug(name: str) -> str:
    """A name as part of an id: safe as a folder, a shell word and a CI artifact's content."""
    characters = (c if c.isalpha() or c in "0123456789_.+-" else " " for c in unicodedata.normalize("NFC", name))
    safe = re.sub(" +", "_", "".join(characters))
    return re.sub(r"^\W|\.$", "_", safe.encode()[:MAX_NAME_BYTES].decode(errors="ignore"))


def with_id(case: Case) -> Case:
    """The id leaves defaults out, so that a new dimension or a longer matrix never renames a case."""
    parts = [slug(case.model)]
    for field in ("method", "shape", "precision", "backend", "target", "cores", "isa", "threads"):
        value = getattr(case, field)
        if field == "shape":
            parts += [slug(f"{name}{size}") for name, size in value.items()]
        elif value != Case.model_fields[field].default:
            prefix = "t" if field == "threads" else "cpu" if field == "cores" and value[0].isdigit() else ""
            parts.append(f"{prefix}{slug(str(value))}")
    return case.replace(id=".".join(parts))


def expand(config: Config) -> Iterator[Case]:
    for name, model in config.models.items():
        # ci_prof cannot make a ready file hold another precision, so the matrix must not relabel it.
        formats = config.matrix if model.exported_by_us else MatrixSection()
        shape_names = sorted(model.shapes)
        exports = itertools.product(
            itertools.product(*(dict.fromkeys(model.shapes[key]) for key in shape_names)),
            *map(dict.fromkeys, (model.precision or formats.precision, model.backend or formats.backend)),
        )
        for sizes, precision, backend in exports:
            exported = {"id": "_", "model": name, "method": model.method, "precision": precision, "backend": backend}
            exported_case = Case.model_validate({**exported, "shape": dict(zip(shape_names, sizes, strict=True))})
            yield from (with_id(exported_case.replace(**settings)) for settings in _settings(model, config))


def _settings(model: ModelSection, config: Config) -> Iterator[dict[str, object]]:
    """Where and how one export of the model runs."""
    for name in dict.fromkeys(model.targets or config.targets):
        target = config.targets[name]
        threads = (1,) if target.kind == "qemu" else model.threads or config.matrix.threads
        for isa, count in itertools.product(
            *map(dict.fromkeys, (model.isa or target.isa or config.matrix.isa, threads))
        ):
            yield {"target": name, "cores": target.cores, "isa": None if isa == "native" else isa, "threads": count}


def matches(case: Case, pattern: str) -> bool:
    """A pattern is a case id, a model name, or a glob of ids."""
    return pattern == case.model or fnmatchcase(case.id, pattern)


def select(cases: Sequence[Case], only: Sequence[str]) -> list[Case]:
    for pattern in only:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(f"--only {pattern} matches no case. {suggest(pattern, (case.id for case in cases))}")
    return [case for case in cases if not only or any(matches(case, pattern) for pattern in only)]


def gates_of(case: Case, config: Config, formerly: Case | None = None) -> Gates:
    """`formerly` is the same case under the id that this config knows it by."""
    model = config.models.get(case.model)
    layers, expect = ([config.gates, model.gates], model.expect) if model else ([config.gates], ())
    for entry in config.overrides:
        if any(matches(formerly or case, pattern) for pattern in entry.cases):
            layers.append(entry.gates)
            expect = expect if entry.expect is None else entry.expect
    rules = tuple(Expectation(**rule.model_dump()) for rule in expect)
    return gates.resolve(layers, case.precision).replace(expect=rules)
