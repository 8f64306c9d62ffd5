"""The text of the files that `init` writes under .github."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ci_prof import files
from ci_prof.ci import shards, vendoring
from ci_prof.ci.workflow_sets import KINDS, VENDORED, WorkflowSet
from ci_prof.config.schema import Config
from ci_prof.errors import InputError
from ci_prof.pipeline import target_specs
from ci_prof.pipeline.job_matrix import HOSTED_X86
from ci_prof.pipeline.options import Options
from ci_prof.records.plan import TargetSpec

SETUP = ".github/actions/ci_prof-setup"
ACTIONS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "python": "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0",
}


def whole(check: WorkflowSet, config: Config | None, *, with_nightly: bool = True) -> dict[str, str]:
    """By their paths from the repository's root."""
    labels = config.export_runs_on if config else ()
    _refuse_expressions(*labels)
    values = {
        "export_runs_on": json.dumps(labels).replace("'", "''") if labels else None,
        "target_secrets": target_secrets(config),
        "rents": any(target.rental for target in targets_of(config).values()),
    }
    kinds = (kind for kind in KINDS if with_nightly or kind != "nightly")
    return {check.path(kind): _render(kind, check, config, **values) for kind in kinds}


def minimal(check: WorkflowSet, config: Config | None, root: Path, runs_on: Sequence[str]) -> str:
    _refuse_expressions(*runs_on)
    target = only_target(config, runs_on)
    return _render(
        "minimal",
        check,
        config,
        runs_on=list(runs_on),
        target=target,
        target_secrets=target_secrets(config, target),
        has_submodules=(root / ".gitmodules").exists(),
        has_lfs="filter=lfs" in files.read_or_empty(root / ".gitattributes"),
    )


def only_target(config: Config | None, runs_on: Sequence[str]) -> str | None:
    """The one that a job on such a runner should keep to, if it cannot reach them all."""
    targets, labels = targets_of(config), set(runs_on or [HOSTED_X86])
    is_hosted = shards.has_hosted_runner(TargetSpec(runs_on=tuple(runs_on)))
    within_reach = [
        name
        for name, target in targets.items()
        if labels.issuperset(target.runs_on) and not (is_hosted and shards.is_out_of_reach(target))
    ]
    return None if len(within_reach) == len(targets) else next(iter(within_reach), "qemu")


def targets_of(config: Config | None) -> dict[str, TargetSpec]:
    return {name: target_specs.spec(name, config, Options()) for name in (config.targets if config else ())}


def target_secrets(config: Config | None, only: str | None = None) -> list[str]:
    targets = (target for name, target in targets_of(config).items() if only in (None, name))
    return sorted({secret for target in targets for secret in target.secrets})


def setup() -> str:
    pins = dict(re.findall(r"^(\w+)==([\w.]+)", "\n".join(vendoring.installed().requires or ()), re.MULTILINE))
    return _render("setup", WorkflowSet(), None, torch_version=pins["torch"], executorch_version=pins["executorch"])


def _refuse_expressions(*texts: str) -> None:
    if unsafe := next((text for text in texts if "${{" in text), None):
        raise InputError(f"GitHub would take a part of {unsafe} for an expression. Rename it.")


def _render(template: str, check: WorkflowSet, config: Config | None, **values: object) -> str:
    _refuse_expressions(check.default_branch, check.config)
    # GitHub's expressions have Jinja's usual braces.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.ci"),
        undefined=jinja2.StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.globals |= values | {
        "check": check,
        "actions": ACTIONS,
        "setup": SETUP,
        "vendored": VENDORED,
        "secrets": config.secrets if config else (),
        "branch_pattern": re.sub(r"[*?+!\[\]]", r"\\\g<0>", check.default_branch),
    }
    return environment.get_template(f"{template}.yml.j2").render()
