"""Expands a config into cases with stable ids, and selects among them."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from ci_prof.config import gates
from ci_prof.config.models import ORIGIN_KEYS, ModelSection
from ci_prof.config.runners import RunnerSection
from ci_prof.config.schema import Config, MatrixSection
from ci_prof.config.targets import TargetSection
from ci_prof.errors import InputError, suggest
from ci_prof.records.cases import CPU_BACKENDS, Acceptance, AccuracyRule, Case, Expectation, Gates

MAX_NAME_BYTES = 60

_S = TypeVar("_S", ModelSection, TargetSection)


def slug(name: str) -> str:
    """A name as part of an id: safe as a folder, a shell word and a CI artifact's content."""
    characters = (c if c.isalpha() or c in "0123456789_.+-" else " " for c in unicodedata.normalize("NFC", name))
    safe = re.sub(" +", "_", "".join(characters))
    return re.sub(r"^\W|\.$", "_", safe.encode()[:MAX_NAME_BYTES].decode(errors="ignore"))


def with_id(case: Case) -> Case:
    """The id leaves defaults out, so that a new dimension or a longer matrix never renames a case."""
    parts = [slug(case.model)]
    for field in (
        "method",
        "phase",
        "shape",
        "precision",
        "backend",
        "runner",
        "kleidiai",
        "target",
        "cores",
        "isa",
        "threads",
    ):
        value = getattr(case, field)
        if field == "shape":
            parts += [slug(f"{name}{size}") for name, size in value.items()]
        elif field == "kleidiai":
            parts += [] if value else ["no-kleidiai"]
        elif value != Case.model_fields[field].default:
            prefix = "t" if field == "threads" else "cpu" if field == "cores" and value[0].isdigit() else ""
            parts.append(f"{prefix}{slug(str(value))}")
    return case.replace(id=".".join(parts))


def expand(config: Config) -> Iterator[Case]:
    return (case for case in combinations(config) if not named_by(config.models[case.model].exclude, case, config))


def combinations(config: Config) -> Iterator[Case]:
    """The cases, with those that their models exclude."""
    for name, model in config.models.items():
        # ci_prof cannot make a ready file hold another precision, so the matrix must not relabel it.
        formats = config.matrix if model.exported_by_us else MatrixSection()
        shape_names = sorted(model.shapes)
        exports = itertools.product(
            itertools.product(*(dict.fromkeys(model.shapes[key]) for key in shape_names)),
            *map(dict.fromkeys, (model.precision or formats.precision, model.backend or formats.backend)),
        )
        for (sizes, precision, backend), part in itertools.product(exports, _parts(model)):
            exported = {"id": "_", "model": name, "precision": precision, "backend": backend}
            exported |= {"runtime": model.runtime.name, **part}
            exported_case = Case.model_validate({**exported, "shape": dict(zip(shape_names, sizes, strict=True))})
            yield from (with_id(exported_case.replace(**settings)) for settings in _settings(model, config))


def _parts(model: ModelSection) -> list[dict[str, Any]]:
    """Each method or phase that is timed by itself."""
    if model.llm:
        phases = {"prefill": model.llm.prefill, "decode": 1}
        return [{"method": model.method[0], "phase": name, "tokens": tokens} for name, tokens in phases.items()]
    if model.scenario:
        return [{"phase": call.phase} for call in model.scenario.calls if call.timed]
    return [{"method": method} for method in dict.fromkeys(model.method)]


def _settings(model: ModelSection, config: Config) -> Iterator[dict[str, object]]:
    """Where and how one export of the model runs."""
    for name in dict.fromkeys(model.targets or config.targets):
        target = config.targets[name]
        fitting = [own for own, runner in config.runners.items() if runner.runs_models_of == model.runtime.name]
        # Only our own runner can count instructions, or follow a script.
        chosen = (
            []
            if target.traits.emulated or model.llm or model.scenario
            else fitting
            if model.runners is None
            else model.runners
        )
        for own in dict.fromkeys(chosen or [""]):
            runner = config.runners.get(own, RunnerSection())
            threads = (1,) if target.traits.emulated else runner.threads or model.threads or config.matrix.threads
            levels = ("native",) if own else model.isa or target.isa or config.matrix.isa
            where = {"target": name, "cores": runner.cores or target.cores, "runner": own or None}
            for kleidiai, isa, count in itertools.product(*map(dict.fromkeys, (model.kleidiai, levels, threads))):
                yield where | {"kleidiai": kleidiai, "isa": None if isa == "native" else isa, "threads": count}


def matches(case: Case, pattern: str) -> bool:
    """A pattern is a case id, a model's or a runner's name, or a glob of ids."""
    return pattern in (case.model, case.runner) or fnmatchcase(case.id, pattern)


def aliases(case: Case, config: Config) -> list[Case]:
    """The case, and then the same under each earlier name of its model and its target."""
    model, target = config.models.get(case.model), config.targets.get(case.target)
    names = itertools.product(
        (case.model, *(model.formerly if model else ())), (case.target, *(target.formerly if target else ()))
    )
    return [case, *(with_id(case.replace(model=old, target=where)) for old, where in list(names)[1:])]


def named_by(patterns: Sequence[str], case: Case, config: Config) -> bool:
    return any(matches(alias, pattern) for pattern in patterns for alias in aliases(case, config))


def in_suite(case: Case, config: Config, suite: str | None) -> bool:
    patterns = config.suite(suite).cases
    return not patterns or named_by(patterns, case, config)


def renamed(earlier: Config, later: Config) -> Config:
    """An earlier config under a later one's names, so that the same case has one id in both."""
    models = _same_origins(earlier.models, later.models) | _new_names(earlier.models, later.models)
    targets = _same_kinds(earlier.targets, later.targets) | _new_names(earlier.targets, later.targets)

    def rename(name: str, section: _S, names: Mapping[str, str]) -> _S:
        return section.model_copy(update={"formerly": (name, *section.formerly)}) if name in names else section

    def retarget(model: ModelSection) -> ModelSection:
        return model.model_copy(update={"targets": model.targets and [targets.get(t, t) for t in model.targets]})

    changes = {
        "models": {models.get(n, n): rename(n, retarget(each), models) for n, each in earlier.models.items()},
        "targets": {targets.get(n, n): rename(n, each, targets) for n, each in earlier.targets.items()},
    }
    return earlier.model_copy(update=changes) if models or targets else earlier


def _new_names(earlier: Mapping[str, _S], later: Mapping[str, _S]) -> dict[str, str]:
    return {old: name for name, each in later.items() if name not in earlier for old in each.formerly if old in earlier}


def _same_origins(earlier: Mapping[str, ModelSection], later: Mapping[str, ModelSection]) -> dict[str, str]:
    return _successors(earlier, later, lambda model: model.model_dump_json(include={*ORIGIN_KEYS, "args"}))


def _same_kinds(earlier: Mapping[str, TargetSection], later: Mapping[str, TargetSection]) -> dict[str, str]:
    return _successors(earlier, later, lambda target: target.kind)


def _successors(earlier: Mapping[str, _S], later: Mapping[str, _S], trait: Callable[[_S], str]) -> dict[str, str]:
    """The only one with a trait that went, and the only one with it that came, are one under two names."""

    def lone(own: Mapping[str, _S], other: Mapping[str, _S]) -> dict[str, str]:
        traits = {name: trait(section) for name, section in own.items() if name not in other}
        return {found: name for name, found in traits.items() if list(traits.values()).count(found) == 1}

    gone, new = lone(earlier, later), lone(later, earlier)
    return {gone[found]: name for found, name in new.items() if found in gone and not later[name].formerly}


def newly_accepted(case: Case, config: Config, before: Config | None) -> Acceptance | None:
    """What `config` accepts for the case and `before` did not. Renaming an entry's cases does not make it new."""

    def entries(own: Config) -> list[Acceptance]:
        listed = (entry for entry in own.accepted if named_by(entry.cases, case, config))
        return [Acceptance(up_to_pct=e.up_to, accuracy_points=e.accuracy, reason=e.reason) for e in listed]

    known = entries(before) if before else []
    return next((entry for entry in reversed(entries(config)) if entry not in known), None)


def select(cases: Sequence[Case], only: Sequence[str]) -> list[Case]:
    for pattern in only:
        if not any(matches(case, pattern) for case in cases):
            raise InputError(f"--only {pattern} matches no case. {suggest(pattern, (case.id for case in cases))}")
    return [case for case in cases if not only or any(matches(case, pattern) for pattern in only)]


def gates_of(case: Case, config: Config, formerly: Case | None = None) -> Gates:
    """`formerly` is the same case under the id that this config knows it by."""
    model = config.models.get(case.model)
    layers, expect = ([config.gates, model.gates], model.expect) if model else ([config.gates], ())
    if model and case.backend not in CPU_BACKENDS and "xnnpack" in (model.backend or ()):
        # The kernels are the CPU's, so the model's case there answers for them.
        expect = ()
    for entry in config.overrides:
        if named_by(entry.cases, formerly or case, config):
            layers.append(entry.gates)
            expect = expect if entry.expect is None else entry.expect
    rules = tuple(Expectation(**rule.model_dump()) for rule in expect)
    accuracy = AccuracyRule(**model.accuracy.model_dump()) if model and model.accuracy else None
    return gates.resolve(layers, case, accuracy).replace(expect=rules)
