"""Finds and validates ci_prof.yaml. Every error gives the file, the line and a remedy."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ci_prof import files
from ci_prof.config import cases, kit, yaml_file
from ci_prof.config.gates import GatesSection
from ci_prof.config.schema import Config
from ci_prof.config.yaml_file import Location, YamlFile
from ci_prof.errors import ConfigError, suggest
from ci_prof.records.cases import Case
from ci_prof.sections.values import Section

S = TypeVar("S", bound=Section)

FILE_NAMES = ("ci_prof.yaml", "ci_prof.yml")
MAX_CASES = 2000
_MAX_ERRORS = 10
_MAPPING = "expected keys and values here. Check the indentation, and the colon after each key."
_MESSAGES = {
    "missing": "this key is required. Add it.",
    "too_short": "this is empty. List at least one, or remove the key.",
    "string_too_short": "this is empty. Give it a value, or remove the key.",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "string_type": "expected text here. Put quotes around it.",
    "tuple_type": "expected a list here. Start each entry with a dash.",
}


def find(start: Path) -> Path | None:
    """The nearest config in `start` or above it, within one git repository."""
    for folder in (start, *start.parents):
        for name in FILE_NAMES:
            if (folder / name).exists():
                return folder / name
        if (folder / ".git").exists():
            break
    return None


def locate(chosen: Path | None) -> Path:
    path = chosen or find(Path.cwd())
    if path is None:
        raise ConfigError("There is no ci_prof.yaml here or above. Write one with `ci_prof init`, or use --config.")
    return path.absolute().parent.resolve() / path.name


def load(path: Path, shown_as: str | None = None) -> Config:
    return parse(files.read_text(path, "config", yaml_file.MAX_BYTES), shown_as or os.path.relpath(path))


def parse(text: str, shown_as: str) -> Config:
    document = yaml_file.parse(text, shown_as)
    if kit.is_kit(document.data):
        document = YamlFile(shown_as, kit.translate(_validated(kit.KitConfig, document), document))
    config = _validated(Config, document)
    _check_former_names(config, document)
    _check_references(config, document)
    return config


def kit_as_yaml(path: Path, folder: Path) -> str:
    """The config that does what the kit's does, for a file in `folder`."""
    document = yaml_file.parse(files.read_text(path, "config", yaml_file.MAX_BYTES), str(path))
    data = kit.translate(_validated(kit.KitConfig, document), document)
    for section in (data, *data["models"].values(), *data["runners"].values()):
        for key in section.keys() & {"output", "pte", "etrecord", "path"}:
            is_inside = Path(section[key]).is_relative_to(folder)
            section[key] = os.path.relpath(section[key], folder) if is_inside else section[key]
    return yaml_file.dump({key: value for key, value in data.items() if value})


def _validated(section: type[S], document: YamlFile) -> S:
    try:
        return section.model_validate(document.data)
    except ValidationError as error:
        # A list whose entries are all wrong is also said to be too short.
        real = (each for each in error.errors() if each["type"] != "too_short" or not each["input"])
        problems = [document.explain(*_describe(details)) for details in real]
        raise ConfigError("\n".join(list(dict.fromkeys(problems))[:_MAX_ERRORS])) from None


def _describe(details: ErrorDetails) -> tuple[Location, str]:
    location, context = details["loc"], details.get("ctx", {})
    if details["type"] == "key":
        return (*location, context["key"]), context["message"]
    if details["type"] == "value_error":
        return location, str(context["error"])
    if details["type"] == "too_long":
        return location, f"this has more than {context['max_length']} entries. Remove some."
    wanted = details["msg"].removeprefix("Input ").partition(", unable")[0]
    return location, _MESSAGES.get(details["type"], f"'{str(details['input'])[:80]}' {wanted}.")


def _check_references(config: Config, document: YamlFile) -> None:
    for name, model in config.models.items():
        for target in model.targets or ():
            if target not in config.targets:
                remedy = suggest(target, config.targets)
                raise document.error(("models", name, "targets"), f"there is no target '{target}'. {remedy}")
        for own in model.runners or ():
            fitting = [each for each, runner in config.runners.items() if runner.runs_models_of == model.runtime.name]
            if own not in fitting:
                raise document.error(
                    ("models", name, "runners"), f"its runtime has no runner '{own}'. {suggest(own, fitting)}"
                )
    # Folded, because ids are folder names and some file systems ignore case.
    by_id: dict[str, Case] = {}
    for case in cases.combinations(config):
        if other := by_id.get(case.id.casefold()):
            message = f"its case '{case.id}' has the same id as one of '{other.model}'. Rename a model or a target."
            raise document.error(("models", case.model), message)
        by_id[case.id.casefold()] = case
        if len(by_id) > MAX_CASES:
            raise document.error(("models",), f"there are more than {MAX_CASES:,} cases. Split them among configs.")
    for index, pair in enumerate(config.pairs):
        bases, heads = ([case for case in by_id.values() if choice.fits(case)] for choice in (pair.base, pair.head))
        if not any(pair.joins(base, head) for base in bases for head in heads):
            raise document.error(
                ("pairs", index), "no two cases differ in just these settings. `ci_prof plan` lists them."
            )
    for location, patterns in _patterns(config):
        known = [case for case in by_id.values() if location[0] != "models" or case.model == location[1]]
        for pattern in patterns:
            if not any(cases.named_by([pattern], case, config) for case in known):
                remedy = suggest(pattern, (case.id for case in known))
                raise document.error(location, f"'{pattern}' matches no case. {remedy}")
    _check_settled_gates(config, list(by_id.values()), document)


def _check_settled_gates(config: Config, every: Sequence[Case], document: YamlFile) -> None:
    """A gate on a figure that no run measures would always pass."""
    suites = [name for name, suite in config.suites.items() if suite.sustained]
    sustained = [
        case
        for case in every
        if config.models[case.model].sustained or any(cases.in_suite(case, config, name) for name in suites)
    ]
    scopes: list[tuple[Location, GatesSection, Sequence[str]]] = [((), config.gates, ["*"])]
    scopes += [(("models", name), model.gates, [name]) for name, model in config.models.items()]
    scopes += [(("overrides", index), entry.gates, entry.cases) for index, entry in enumerate(config.overrides)]
    for location, section, patterns in scopes:
        gate = section.settled_latency  # type: ignore[attr-defined]
        is_on = gate is not None and (gate.change, gate.limit) != (None, None)
        if is_on and not any(cases.named_by(patterns, case, config) for case in sustained):
            remedy = "Add `sustained: 2min` to the model or to a suite that has it, or remove this gate."
            raise document.error(
                (*location, "gates", "settled_latency"), f"only a `sustained` run measures this. {remedy}"
            )


def _patterns(config: Config) -> Iterator[tuple[Location, Sequence[str]]]:
    yield from ((("overrides", index, "cases"), entry.cases) for index, entry in enumerate(config.overrides))
    yield from ((("accepted", index, "cases"), entry.cases) for index, entry in enumerate(config.accepted))
    yield from ((("suites", name, "cases"), suite.cases) for name, suite in config.suites.items())
    yield from ((("models", name, "exclude"), model.exclude) for name, model in config.models.items())


def _check_former_names(config: Config, document: YamlFile) -> None:
    for key in ("models", "targets"):
        sections = getattr(config, key)
        taken = set(sections)
        for name, old in ((name, old) for name, section in sections.items() for old in section.formerly):
            if old in taken:
                raise document.error(
                    (key, name, "formerly"),
                    f"'{old}' still exists, so its history cannot be taken over. Remove this name.",
                )
            taken.add(old)
