"""What GitHub Actions says about the current run: its event, its repository and the commit to compare with."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import PositiveInt, StringConstraints, ValidationError

from ci_prof import files, progress
from ci_prof.checkouts import git
from ci_prof.errors import CheckoutError, InputError
from ci_prof.records.base import Record

# GitHub caps a webhook payload at 25 MB.
MAX_EVENT_BYTES = 25 << 20

Sha = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class Branch(Record):
    sha: Sha


class PullRequest(Record):
    number: PositiveInt
    base: Branch
    head: Branch


class MergeGroup(Record):
    base_sha: Sha


class Event(Record):
    """The parts of the event's payload that ci_prof uses."""

    pull_request: PullRequest | None = None
    merge_group: MergeGroup | None = None


@dataclass(frozen=True, order=True)
class Run:
    """Later runs sort later. A re-run keeps its id, so re-running an old commit does not make it new."""

    id: int
    attempt: int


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


def current_run() -> Run | None:
    run_id, attempt = os.environ.get("GITHUB_RUN_ID"), os.environ.get("GITHUB_RUN_ATTEMPT") or "1"
    if not run_id:
        return None
    if not all(re.fullmatch(r"[0-9]{1,20}", number) for number in (run_id, attempt)):
        raise InputError("GITHUB_RUN_ID and GITHUB_RUN_ATTEMPT must be whole numbers. Leave them as GitHub sets them.")
    return Run(int(run_id), int(attempt))


def run_url() -> str | None:
    """The page that shows this run's job summaries."""
    run, repository = current_run(), os.environ.get("GITHUB_REPOSITORY")
    if run is None or not repository:
        return None
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return f"{server.rstrip('/')}/{repository}/actions/runs/{run.id}"


def base_commit(repo_root: Path) -> str | None:
    """The commit that this run is judged against, fetched if need be. None if the event has no base."""
    name = os.environ.get("GITHUB_EVENT_NAME")
    if name not in ("pull_request", "merge_group"):
        return None
    event = read_event()
    if name == "pull_request" and event.pull_request:
        parents = _parents_of_head(repo_root)
        # The event's base can lag behind the commit that GitHub merged into, and would then blame the pull
        # request for other people's changes.
        is_merge = len(parents) == 2 and parents[1] == event.pull_request.head.sha
        commit = parents[0] if is_merge else event.pull_request.base.sha
    elif name == "merge_group" and event.merge_group:
        commit = event.merge_group.base_sha
    else:
        raise InputError(f"The {name} event names no base commit. Check GITHUB_EVENT_PATH, or pass --base.")
    _fetch_if_missing(repo_root, commit)
    return commit


def _parents_of_head(repo_root: Path) -> list[str]:
    # The raw object, because `HEAD^` and `git log` hide the parents that a shallow clone has cut off.
    shown = git.attempt(repo_root, "cat-file", "commit", "HEAD")
    if not shown.ok:
        raise CheckoutError(
            f"Cannot read the commit checked out in {repo_root}. Install git, and run actions/checkout first.",
            shown.evidence,
        )
    headers = shown.stdout.partition("\n\n")[0]
    return re.findall(r"^parent ([0-9a-f]+)$", headers, re.MULTILINE)


def _fetch_if_missing(repo_root: Path, commit: str) -> None:
    if git.commit_of(repo_root, commit):
        return
    progress.step(f"Fetching the base commit {commit[:12]}")
    # --depth would turn a full clone into a shallow one.
    depth = ["--depth=1"] if git.ask(repo_root, "rev-parse", "--is-shallow-repository") == "true" else []
    fetched = git.attempt(repo_root, "fetch", "--no-tags", "--no-recurse-submodules", *depth, "origin", commit)
    if not fetched.ok:
        raise CheckoutError(
            f"The base commit {commit[:12]} is not in this clone, and fetching it from origin failed. Give "
            "actions/checkout `fetch-depth: 2`, or `fetch-depth: 0` if it does not check out the merge commit.",
            fetched.evidence,
        )
