"""Whether a job has to install torch, which takes minutes and gigabytes."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ci_prof import cache, files, progress, temporary
from ci_prof.ci import vendoring
from ci_prof.config.models import ModelSection
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError
from ci_prof.exports import environment, producers, recalled, store
from ci_prof.exports.environment import Installation
from ci_prof.github import job
from ci_prof.records.plan import Plan
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import toolchains


def builds_from_source(configs: Sequence[Config], plan: Plan) -> bool:
    """A source build generates code with torch."""
    has_sources = any(section.builds_with_torch for config in configs for section in config.runtimes.values())
    return has_sources or any(each.target.platform == toolchains.ANDROID for each in plan.cases if "head" in each.sides)


def exports_models(configs: Sequence[Config], plan: Plan) -> bool:
    return any(model.exported_by_us or model.command for model in _models(configs, plan))


def runs_own_code(configs: Sequence[Config], plan: Plan) -> bool:
    """Whether the exporter's Python has work that no cache saves. Without torch, a `setup` might install its own."""
    scores = any(each.gates.accuracy and each.gates.accuracy.is_function for each in plan.cases)
    ready = (model for model in _models(configs, plan) if not (model.exported_by_us or model.command))
    return scores or any(model.sample_functions for model in ready) or any(config.setup for config in configs)


def cache_may_do(configs: Sequence[Config], plan: Plan) -> bool:
    return not (builds_from_source(configs, plan) or runs_own_code(configs, plan))


def settle(python: str, export: Callable[[RunFolder], None] | None) -> None:
    """Sets the output `torch`, or `recalled` if `export` finds all that it needs in the cache."""
    own = environment.take_inventory(environment.find_python(python))
    if own.versions.keys() >= producers.NEEDED_PACKAGES:
        return
    if export and (noted := _note_for(own)).exists() and _is_cached(export, noted):
        progress.step("Every export is in the cache, so torch is not installed")
        job.set_outputs({"recalled": str(noted)})
    else:
        job.set_outputs({"torch": "true"})


def note(python: str, exporter: str) -> None:
    """Keeps, beside the exports, which packages a job with `python` got when it installed torch."""
    own, installed = (environment.take_inventory(environment.find_python(each)) for each in (python, exporter))
    recalled.RecalledPackages(python_version=installed.python_version, versions=installed.versions).save(_note_for(own))


def _note_for(own: Installation) -> Path:
    """The action's files decide what it would install."""
    action = {name: content.decode(errors="replace") for name, content in vendoring.shipped("action").items()}
    return cache.entry(store.SECTION, files.digest_value([own.python_version, own.versions, action])) / "packages.json"


def _is_cached(export: Callable[[RunFolder], None], noted: Path) -> bool:
    os.environ[recalled.VARIABLE] = str(noted)
    try:
        with temporary.folder("trial") as scratch:
            export(RunFolder(scratch / "run"))
    except CiProfError as error:
        progress.step(error.message)
        return False
    finally:
        del os.environ[recalled.VARIABLE]
    return True


def _models(configs: Sequence[Config], plan: Plan) -> list[ModelSection]:
    names = {each.case_of(side).model for each in plan.cases for side in each.sides}
    return [model for config in configs for name, model in config.models.items() if name in names]
