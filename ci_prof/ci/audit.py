"""`doctor --github`: which settings of a repository would stop the check, or expose a self-hosted runner."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from ci_prof.checkouts import git
from ci_prof.ci import shards, written_workflows
from ci_prof.ci.written_workflows import WrittenWorkflow
from ci_prof.commands.doctor.diagnosis import SetupCheck
from ci_prof.config import loader
from ci_prof.config.schema import Config
from ci_prof.errors import ExitCode, InputError
from ci_prof.github import api, event
from ci_prof.github.settings import HiddenError, Settings
from ci_prof.records.plan import TargetSpec

# The rules of a ruleset that refuse the push of a workflow's own commit.
_RULES_AGAINST_PUSHES = {
    *("creation", "update", "pull_request", "merge_queue"),
    *("required_status_checks", "required_signatures", "required_deployments", "workflows"),
}
_IN_SETTINGS = "in Settings > Actions > General"


def examine(config_file: Path | None, repository: str | None) -> list[SetupCheck]:
    root = git.top_level(Path.cwd()) or Path.cwd().resolve()
    workflows = written_workflows.find(root)
    named = {each.config for each in workflows}
    configs = {name: loader.load(loader.locate(config_file or (root / name if name else None))) for name in named}
    if not os.environ.get("GITHUB_TOKEN", "").strip():
        raise InputError("Set GITHUB_TOKEN to an administrator's token, such as the one that `gh auth token` prints.")
    with api.connect() as client:
        settings = Settings(client, event.repository(repository or _origin(root)))
        audit = _Audit(settings, settings.read(), workflows, configs)
        return [
            _checked("actions", audit.actions, "Every action that the workflows name is allowed"),
            _checked("workflows", audit.enabled_workflows, "All are known to GitHub, and enabled"),
            _checked("required check", audit.required_check, "A failing check blocks a merge"),
            _checked("merge queue", audit.merge_queue, "No ruleset's merge queue would give up on the check"),
            _checked("data branch", audit.data_branch, "No rule refuses the push of baselines"),
            _checked("secrets", audit.secrets, "None that the config names is missing"),
            _checked("runners", audit.runners, "No target lacks a runner that is online"),
            _checked("forks", audit.forks, audit.about_the_hook),
        ]


def _checked(name: str, faults: Callable[[], Iterator[str]], if_none: str) -> SetupCheck:
    found: list[str] = []
    try:
        # One at a time, since those that come before an error count.
        for fault in faults():
            found.append(fault)
    except HiddenError as error:
        if not found:
            return SetupCheck(name, "unknown", error.message, ExitCode.NOT_MEASURED)
    return SetupCheck(name, "broken", " ".join(found), ExitCode.BAD_INPUT) if found else SetupCheck(name, "ok", if_none)


def _origin(root: Path) -> str | None:
    url = git.attempt(root, "remote", "get-url", "origin").stdout.strip()
    named = re.fullmatch(r"(?:\w+://[^/]+/|[^/]+:)([^/]+/[^/]+?)(?:\.git)?/?", url)
    return named[1] if named else None


@dataclass(frozen=True)
class _Audit:
    """Each public method gives the faults of one check, with their remedies."""

    settings: Settings
    about: dict[str, Any]
    workflows: list[WrittenWorkflow]
    # By the paths that the workflows have for them.
    configs: dict[str | None, Config]

    def actions(self) -> Iterator[str]:
        if self.about["archived"]:
            yield "The repository is archived, so no workflow runs. Unarchive it."
        policy = self.settings.read("/actions/permissions")
        if not policy["enabled"]:
            yield f"Actions are disabled. Enable them {_IN_SETTINGS}."
        elif policy.get("allowed_actions", "all") != "all":
            is_selected = policy["allowed_actions"] == "selected"
            selection = self.settings.read("/actions/permissions/selected-actions") if is_selected else {}
            used = sorted({action for each in self.workflows for action in each.actions})
            if refused := [action.partition("@")[0] for action in used if not self._is_allowed(action, selection)]:
                yield f"These actions are not allowed: {', '.join(refused)}. Allow them {_IN_SETTINGS}."

    def _is_allowed(self, action: str, selection: dict[str, Any]) -> bool:
        patterns = [pattern.strip().lower() for pattern in selection.get("patterns_allowed", ())]
        patterns += [
            f"{self.about['owner']['login'].lower()}/*",
            *["actions/*"] * selection.get("github_owned_allowed", 0),
        ]
        matching = [pattern for pattern in patterns if fnmatchcase(action.lower(), pattern.removeprefix("!"))]
        return bool(matching) and not any(pattern.startswith("!") for pattern in matching)

    def enabled_workflows(self) -> Iterator[str]:
        states = {each["path"]: each["state"] for each in self.settings.listed("/actions/workflows", "workflows")}
        for each in self.workflows:
            state, name = states.get(each.path, "deleted"), Path(each.path).name
            if state == "deleted":
                yield f"GitHub does not have {name}. Merge it into {self._default_branch}."
            elif state != "active":
                why = " after 60 days without activity" * (state == "disabled_inactivity")
                yield f"{name} was disabled{why}. Enable it on the Actions tab."

    def required_check(self) -> Iterator[str]:
        required = {
            each["context"]
            for own in self._parameters("required_status_checks")
            for each in own["required_status_checks"]
        }
        required.update(
            self.settings.protection(self._default_branch).get("required_status_checks", {}).get("contexts", ())
        )
        for status in sorted({status for each in self.workflows for status in each.statuses} - required):
            yield f"A change can be merged although `{status}` fails. Require that check on {self._default_branch}."
        inner = {job for each in self.workflows for job in each.other_jobs}
        for context in sorted(each for each in required if re.split(r" \(| / ", each)[0] in inner):
            yield f"`{context}` is required, and that job does not run for every pull request. Stop requiring it."

    def merge_queue(self) -> Iterator[str]:
        wait_minutes = max((each.wait_s(self.configs[each.config]) for each in self.workflows), default=0) / 60
        for queue in self._parameters("merge_queue"):
            for each in self.workflows:
                if each.statuses and "merge_group" not in each.events:
                    yield f"{Path(each.path).name} does not run in the queue. Add `merge_group:` to its `on`."
            if (timeout := queue["check_response_timeout_minutes"]) <= wait_minutes:
                yield (
                    f"The queue waits {timeout} minutes for a check, and ci_prof waits {wait_minutes:g} for a device. "
                    "Raise the queue's timeout, or lower the suite's `wait`."
                )

    def data_branch(self) -> Iterator[str]:
        storing = (each for each in self.workflows if each.events & {"schedule", "push"} and not each.is_minimal)
        for branch in sorted({self.configs[each.config].data_branch for each in storing}):
            yield from self._against_pushes(branch)

    def _against_pushes(self, branch: str) -> Iterator[str]:
        if kinds := sorted({rule["type"] for rule in self.settings.rules(branch)} & _RULES_AGAINST_PUSHES):
            yield f"A ruleset refuses the push of baselines to {branch} ({', '.join(kinds)}). Exclude that branch."
        try:
            is_protected = bool(self.settings.protection(branch))
        except HiddenError:
            # The first push makes the branch.
            return
        if is_protected:
            yield f"A protection rule covers {branch}, and may refuse the push of baselines. Exclude that branch."

    def secrets(self) -> Iterator[str]:
        missing = set()
        for workflow in self.workflows:
            missing.update(workflow.secrets_for(self.configs[workflow.config]))
            yield from workflow.unpassed_secrets(self.configs[workflow.config])
        for path in ["/actions/secrets", *["/actions/organization-secrets"] * self._is_in_organisation]:
            if missing:
                known = {each["name"].upper() for each in self.settings.listed(path, "secrets")}
                missing = {name for name in missing if name.upper() not in known}
        for name in sorted(missing):
            yield f"There is no secret {name}. Add it in Settings > Secrets and variables > Actions."

    def runners(self) -> Iterator[str]:
        unlisted = []
        for purpose, labels in self._own_machines.items():
            wanted = {label.lower() for label in labels}
            fitting = [each for each in self._runners if wanted <= {own["name"].lower() for own in each["labels"]}]
            if not fitting:
                unlisted.append(f"No runner of the repository has the labels of {purpose}: {', '.join(labels)}.")
            elif not any(each["status"] == "online" for each in fitting):
                yield f"The runner {fitting[0]['name']}, for {purpose}, is offline. Start its service."
        if unlisted and self._is_in_organisation:
            raise HiddenError(" ".join([*unlisted, "Look for one among the organisation's, which are not listed."]))
        yield from (f"{fault} Register one, or mend `runs-on`." for fault in unlisted)

    def forks(self) -> Iterator[str]:
        """Any runner of the repository is exposed, whether or not the config uses it."""
        if not self.about["private"]:
            if self._own_machines or self._runners:
                approval = self.settings.read("/actions/permissions/fork-pr-contributor-approval")
                if approval["approval_policy"] != "all_external_contributors":
                    yield (
                        "A stranger's pull request can start a job on a self-hosted runner without approval. "
                        f"Require approval for all external contributors {_IN_SETTINGS}."
                    )
            return
        policy = self.settings.read("/actions/permissions/fork-pr-workflows-private-repos")
        if not policy["run_workflows_from_fork_pull_requests"]:
            return
        if policy["send_secrets_and_variables"] or policy["send_write_tokens_to_workflows"]:
            yield f"A fork's workflow is given secrets or a token that may write. Switch that off {_IN_SETTINGS}."
        if not policy["require_approval_for_fork_pr_workflows"] and (self._own_machines or self._runners):
            yield f"A fork can start a job on a self-hosted runner without approval. Require approval {_IN_SETTINGS}."

    @property
    def about_the_hook(self) -> str:
        unseen = ". GitHub does not show whether a runner has the hook of `ci_prof lab hook`"
        return "No fork reaches a runner of the repository or the config without approval" + unseen * bool(
            self._own_machines
        )

    @property
    def _default_branch(self) -> str:
        return str(self.about["default_branch"])

    @property
    def _is_in_organisation(self) -> bool:
        return bool(self.about["owner"]["type"] == "Organization")

    @cached_property
    def _runners(self) -> list[Any]:
        return self.settings.listed("/actions/runners", "runners")

    @cached_property
    def _default_rules(self) -> list[Any]:
        return self.settings.rules(self._default_branch)

    def _parameters(self, kind: str) -> list[Any]:
        return [rule["parameters"] for rule in self._default_rules if rule["type"] == kind]

    @cached_property
    def _own_machines(self) -> dict[str, tuple[str, ...]]:
        """The labels of each runner that is not GitHub's, by what it is for."""
        asked = (each.runners(self.configs[each.config]).items() for each in self.workflows)
        return {
            purpose: labels
            for own in asked
            for purpose, labels in own
            if not shards.has_hosted_runner(TargetSpec(runs_on=labels))
        }
