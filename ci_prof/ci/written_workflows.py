"""What the workflows in a repository that use ci_prof ask of GitHub. The user may have edited them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_prof import files
from ci_prof.ci import shards, vendoring, workflow_sets, workflow_texts
from ci_prof.config import cases, yaml_file
from ci_prof.config.schema import Config
from ci_prof.config.suites import PULL_REQUEST
from ci_prof.errors import InputError
from ci_prof.pipeline import target_specs

_USES = re.compile(r"^[ -]*uses: *[\"']?([\w.-]+/[\w./-]+@[\w./-]+)", re.MULTILINE)


@dataclass(frozen=True)
class WrittenWorkflow:
    """`statuses` are the checks that a pull request should require, and `other_jobs` those that it must not.

    Only a minimal workflow has a `target` and `runs_on` of its own.
    """

    path: str
    events: frozenset[str]
    statuses: frozenset[str]
    other_jobs: frozenset[str]
    actions: frozenset[str]
    passed_secrets: frozenset[str]
    config: str | None
    suite: str
    is_minimal: bool
    measures: bool
    target: str | None
    runs_on: tuple[str, ...]

    def secrets_for(self, config: Config) -> list[str]:
        return [*config.secrets, *workflow_texts.target_secrets(config, self.target)] if self.measures else []

    def unpassed_secrets(self, config: Config) -> Iterator[str]:
        """A sentence for each, with its remedy."""
        for name in (name for name in self.secrets_for(config) if name.upper() not in self.passed_secrets):
            if not self.is_minimal:
                remedy = "Run `ci_prof init --force`."
            elif name in config.secrets:
                remedy = f"Add `{name}: ${{{{ secrets.{name} }}}}` to the `env` of ci_prof's step."
            else:
                remedy = f"Add the line `{name}=${{{{ toJSON(secrets.{name}) }}}}` to the input `target-secrets`."
            yield f"{Path(self.path).name} does not pass the secret {name} on. {remedy}"

    def left_out(self, config: Config) -> Iterator[str]:
        """What of the config goes unchecked because the workflow keeps to one target, with the remedy."""
        if not self.target or "${{" in self.target:
            return
        name = Path(self.path).name
        if self.target not in target_specs.BUILT_IN | config.targets:
            yield f"{name} names the target {self.target}, which the config does not have. Edit its `target:` line."
            return
        if others := [each for each in config.targets if each != self.target]:
            yield (
                f"{name} measures on {self.target} alone, and not on {', '.join(others)}. "
                "For all targets, run `ci_prof init --full --force`."
            )
        measured = {case.model for case in cases.expand(config) if case.target == self.target}
        if self.target in config.targets and (missed := [model for model in config.models if model not in measured]):
            yield f"{name} never checks {', '.join(missed)}. Add {self.target} to the `targets` of each such model."

    def runners(self, config: Config) -> dict[str, tuple[str, ...]]:
        """The labels that its jobs ask for, by what each is for."""
        if self.is_minimal:
            return {Path(self.path).name: self.runs_on}
        of_targets = {f"the target {name}": each.runs_on for name, each in workflow_texts.targets_of(config).items()}
        return of_targets | {"the export": config.export_runs_on}

    def wait_s(self, config: Config) -> float:
        """The longest that its status waits for a device."""
        has_devices = not all(map(shards.is_hosted, workflow_texts.targets_of(config).values()))
        return config.suite(self.suite).wait if self.statuses and has_devices and not self.is_minimal else 0


def find(root: Path) -> list[WrittenWorkflow]:
    paths = sorted(root.glob(".github/workflows/ci_prof*.y*ml"))
    if not paths:
        raise InputError(f"{root} has no workflow of ci_prof. Run `ci_prof init` there first.")
    return [read(root, path) for path in paths]


def read(root: Path, path: Path) -> WrittenWorkflow:
    text = files.read_text(path, "workflow", yaml_file.MAX_BYTES)
    try:
        return _parsed(root, path, text, yaml_file.parse(text, path.name).data)
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path} is not a workflow. Mend it, or write it again with `ci_prof init --force`.") from None


def _parsed(root: Path, path: Path, text: str, flow: Any) -> WrittenWorkflow:
    events = frozenset([flow["on"]] if isinstance(flow["on"], str) else flow["on"])
    names = {str(job.get("name", key)) for key, job in flow["jobs"].items()}
    statuses = {name for name in names if name.startswith("ci_prof") and "pull_request" in events}
    # GitHub adds a matrix's values in brackets, and a called job's name after a slash.
    others = {name.partition(" (")[0] for name in names - statuses if statuses}
    job, step = workflow_sets.minimal_step(flow) or ({}, {})
    inputs = step.get("with", {})
    labels, env = job.get("runs-on", ()), flow.get("env", {})
    # GitHub's rules for actions hold for those that an action uses, too.
    inner = [vendoring.shipped("action")["action.yml" if job else "job/action.yml"].decode()]
    inner += [files.read_or_empty(root / workflow_texts.SETUP / "action.yml")] * (workflow_texts.SETUP in text)
    config = inputs.get("config") or env.get("CI_PROF_CONFIG")
    return WrittenWorkflow(
        path=path.relative_to(root).as_posix(),
        events=events,
        statuses=frozenset(statuses),
        other_jobs=frozenset(others),
        actions=frozenset(_USES.findall("\n".join([text, *inner]))),
        passed_secrets=frozenset(name.upper() for name in re.findall(r"\bsecrets\.(\w+)", text)),
        config=str(Path(inputs.get("working-directory", ""), config)) if config else None,
        suite=env.get("CI_PROF_SUITE", PULL_REQUEST),
        is_minimal=bool(job),
        measures=bool(job) or "prepare" in flow["jobs"],
        target=inputs.get("target"),
        runs_on=(labels,) if isinstance(labels, str) else tuple(labels),
    )
