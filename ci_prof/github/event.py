"""What GitHub Actions says about the current run: its event and its repository."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, JsonValue, PositiveInt, StringConstraints, ValidationError

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.base import Record

# GitHub caps a webhook payload at 25 MB.
MAX_EVENT_BYTES = 25 << 20
_REPOSITORY = re.compile(r"[A-Za-z0-9][\w-]*/(?!\.+$)[\w.-]+", re.ASCII)

Sha = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class Repository(Record):
    full_name: str = ""
    default_branch: str | None = None


class Branch(Record):
    """`repo` is None for a fork that has been deleted."""

    sha: Sha
    repo: Repository | None = None


class PullRequest(Record):
    number: PositiveInt
    base: Branch
    head: Branch


class MergeGroup(Record):
    base_sha: Sha


class TriggeringRun(Record):
    id: PositiveInt
    run_attempt: PositiveInt = 1
    event: str
    head_sha: Sha
    head_repository: Repository | None = None


class Event(Record):
    """The parts of the event's payload that ci_prof uses."""

    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None
    workflow_run: TriggeringRun | None = None
    repository: Repository = Field(default_factory=Repository)
    inputs: dict[str, JsonValue] | None = None

    def input(self, name: str) -> str:
        return str((self.inputs or {}).get(name) or "").strip()

    @property
    def from_fork(self) -> bool:
        head = self.pull_request.head if self.pull_request else None
        return head is not None and (head.repo is None or head.repo.full_name != self.repository.full_name)

    @property
    def on_default_branch(self) -> bool:
        return name() == "schedule" or os.environ.get("GITHUB_REF") == f"refs/heads/{self.repository.default_branch}"


@dataclass(frozen=True, order=True)
class Run:
    """Later runs sort later. A re-run keeps its id, so re-running an old commit does not make it new."""

    id: int
    attempt: int


def name() -> str:
    return os.environ.get("GITHUB_EVENT_NAME", "")


def read_event() -> Event:
    """The event that started the workflow; an empty one outside GitHub Actions."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH")):
        return Event()
    try:
        return Event.model_validate_json(files.read_text(Path(path), "GitHub event file", MAX_EVENT_BYTES))
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path} is not a GitHub event: {problem}. Check GITHUB_EVENT_PATH.") from None


def gets_secrets() -> bool:
    """Whether this is a workflow run that GitHub gives the repository's secrets."""
    return bool(name()) and not (read_event().from_fork or os.environ.get("GITHUB_ACTOR") == "dependabot[bot]")


def attempt() -> int:
    run = current_run()
    return run.attempt if run else 1


def current_run() -> Run | None:
    run_id, attempt = os.environ.get("GITHUB_RUN_ID"), os.environ.get("GITHUB_RUN_ATTEMPT") or "1"
    if not run_id:
        return None
    if not all(re.fullmatch(r"[0-9]{1,20}", number) for number in (run_id, attempt)):
        raise InputError("GITHUB_RUN_ID and GITHUB_RUN_ATTEMPT must be whole numbers. Leave them as GitHub sets them.")
    return Run(int(run_id), int(attempt))


def required_run() -> Run:
    if (run := current_run()) is None:
        raise InputError("GITHUB_RUN_ID is not set. This command is for the workflows that `ci_prof init` writes.")
    return run


def repository(chosen: str | None = None) -> str:
    written = chosen or os.environ.get("GITHUB_REPOSITORY")
    if not written:
        raise InputError("No repository is named. Pass --repository OWNER/NAME, or set GITHUB_REPOSITORY.")
    if not _REPOSITORY.fullmatch(written):
        raise InputError(f"{written!r} is not a repository's name. Write it as OWNER/NAME.")
    return written


def server_url() -> str:
    return (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def repository_url() -> str | None:
    return f"{server_url()}/{repository()}" if os.environ.get("GITHUB_REPOSITORY") else None


def run_url(run: Run | None) -> str | None:
    """The page that shows a run's job summaries."""
    return f"{url}/actions/runs/{run.id}" if run and (url := repository_url()) else None
