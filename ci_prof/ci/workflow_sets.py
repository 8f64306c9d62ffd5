"""The workflows of one check, and what `init` chose for them. A repository has a set for each config and suite."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_prof import files
from ci_prof.config import yaml_file
from ci_prof.config.suites import PULL_REQUEST
from ci_prof.errors import InputError

FOLDER = ".github/workflows"
VENDORED = ".github/ci_prof"
KINDS = ("pull-request", "comment", "baselines", "nightly")
ACTION = re.compile(r"[\w-]+/[\w.-]+(/[\w./-]+)?@[0-9a-f]{40}|\./[\w./-]+", re.ASCII)
_OUR_ACTION = re.compile(rf"\./{re.escape(VENDORED)}/?|[\w-]+/ci_prof/action@\w+")
_JOB_ACTION = re.compile(r"/job(?=@|$)")


@dataclass(frozen=True)
class WorkflowSet:
    """The first set has no `name`. `config` is from the repository's root, and `suite` is None for the usual one."""

    name: str = ""
    config: str = "ci_prof.yaml"
    suite: str | None = None
    action: str = f"./{VENDORED}"
    default_branch: str = "main"
    is_minimal: bool = False
    read_only_cache: bool = False

    @property
    def status(self) -> str:
        return f"ci_prof ({self.name})" if self.name else "ci_prof"

    @property
    def job_action(self) -> str:
        path, at, commit = self.action.partition("@")
        return f"{path.rstrip('/')}/job{at}{commit}"

    def title(self, kind: str = "") -> str:
        return " ".join(filter(None, ("ci_prof", self.name, kind)))

    def path(self, kind: str = "") -> str:
        """Without a kind, that of the minimal workflow."""
        return f"{FOLDER}/{self.title(kind).replace(' ', '-')}.yml"

    @property
    def paths(self) -> list[str]:
        return [self.path()] if self.is_minimal else list(map(self.path, KINDS))


def found_in(root: Path) -> dict[str, WorkflowSet]:
    """By name. It reads what any release wrote, and passes over a file that has been edited out of recognition."""
    found = {}
    for path in sorted((root / FOLDER).glob("ci_prof*.yml")):
        name = path.stem.removeprefix("ci_prof")
        try:
            flow = yaml_file.parse(files.read_text(path, "workflow", yaml_file.MAX_BYTES), path.name).data
            if name.endswith("-baselines"):
                each = _whole(root, name.removesuffix("-baselines").lstrip("-"), flow)
            elif minimal := minimal_step(flow):
                each = _minimal(name.lstrip("-"), flow, minimal[1])
            else:
                continue
        except (InputError, LookupError, TypeError, AttributeError, StopIteration):
            continue
        if isinstance(each.config, str) and ACTION.fullmatch(each.action):
            found[each.name] = each
    return found


def _whole(root: Path, name: str, baselines: Any) -> WorkflowSet:
    steps = baselines["jobs"]["prepare"]["steps"]
    ours = next(step for step in steps if {"job", "install-only"} & {*step.get("with", ())})
    pull_request = files.read_or_empty(root / WorkflowSet(name).path("pull-request"))
    return WorkflowSet(
        name,
        config=baselines["env"]["CI_PROF_CONFIG"],
        suite=baselines["env"].get("CI_PROF_SUITE"),
        action=_JOB_ACTION.sub("", ours["uses"]) if "job" in ours["with"] else ours["uses"],
        default_branch=_pushed_branch(baselines),
        read_only_cache="\ncache-mode: read" in pull_request,
    )


def minimal_step(flow: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The job and the step that run the check in a minimal workflow."""
    steps = ((job, step) for job in flow["jobs"].values() for step in job.get("steps", ()))
    return next(((job, step) for job, step in steps if _runs_the_check(step)), None)


def _runs_the_check(step: dict[str, Any]) -> bool:
    """No step of the full workflows names a config, and they use the action itself only to install."""
    inputs = {*step.get("with", ())}
    is_ours = bool(_OUR_ACTION.fullmatch(str(step.get("uses"))))
    return bool(inputs & {"config", "config-suite"}) or (is_ours and "install-only" not in inputs)


def _minimal(name: str, flow: Any, ours: dict[str, Any]) -> WorkflowSet:
    inputs = ours.get("with", {})
    suite = inputs.get("config-suite")
    return WorkflowSet(
        name,
        config=inputs.get("config", WorkflowSet.config),
        suite=None if suite == PULL_REQUEST else suite,
        action=ours["uses"],
        default_branch=_pushed_branch(flow) if "push" in flow["on"] else WorkflowSet.default_branch,
        is_minimal=True,
    )


def _pushed_branch(flow: Any) -> str:
    return str(flow["on"]["push"]["branches"][0]).replace("\\", "")
