"""A job's clone: the commit that the event is judged against, and fetching what a shallow clone lacks."""

import base64
import os
from pathlib import Path
from urllib.parse import urlsplit

from ci_prof import progress
from ci_prof.checkouts import git
from ci_prof.errors import CheckoutError, InputError
from ci_prof.github import event


def credentials() -> dict[str, str]:
    """Variables that give one git command the job's token, which is then never written to the disk."""
    if not (token := os.environ.get("GITHUB_TOKEN", "").strip()):
        return {}
    header = f"AUTHORIZATION: basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
    # The empty value drops the header that actions/checkout may have left. GitHub refuses a request with two.
    settings = [(_header_key(), ""), (_header_key(), header)]
    if not os.environ.get("SSH_AUTH_SOCK"):
        # As actions/checkout does, for a submodule whose address is for ssh.
        settings.append((f"url.{event.server_url()}/.insteadOf", f"git@{urlsplit(event.server_url()).hostname}:"))
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables


def keeps_credentials(root: Path) -> bool:
    """Whether actions/checkout has left a token or a key in the clone."""
    return any(git.attempt(root, "config", "--get", key).ok for key in (_header_key(), "core.sshCommand"))


def _header_key() -> str:
    return f"http.{event.server_url()}/.extraheader"


def base_commit(root: Path) -> str | None:
    """The commit that this run is judged against, fetched if need be. None if the event has no base."""
    if event.name() not in ("pull_request", "merge_group"):
        return None
    payload = event.read_event()
    if event.name() == "pull_request" and payload.pull_request:
        if git.commit_of(root, "HEAD") is None:
            raise CheckoutError(
                f"Cannot read the commit checked out in {root}. Install git, and run actions/checkout first."
            )
        # The event's base can lag behind the commit that GitHub merged into, and would then blame the pull
        # request for other people's changes.
        commit = _merged_into(root, "HEAD", payload.pull_request.head.sha) or payload.pull_request.base.sha
    elif event.name() == "merge_group" and payload.merge_group:
        commit = payload.merge_group.base_sha
    else:
        raise InputError(f"The {event.name()} event names no base commit. Check GITHUB_EVENT_PATH, or pass --base.")
    if not git.commit_of(root, commit):
        fetch(root, commit, depth=1)
    return commit


def check_out_pull_request(root: Path, number: int, commit: str) -> str:
    """Checks out its merge, if `commit` is still its head, and returns the base."""
    fetch(root, f"refs/pull/{number}/merge", depth=2)
    if (base := _merged_into(root, "FETCH_HEAD", commit)) is None:
        raise InputError(
            f"{commit[:12]} is not the head of pull request {number}, or it has conflicts. Read what was pushed since, "
            "and name the newest commit."
        )
    git.ask(root, "checkout", "--quiet", "--force", "--detach", "FETCH_HEAD")
    git.ask(root, "submodule", "update", "--init", "--recursive", variables=credentials())
    return base


def fetch(root: Path, ref: str, depth: int) -> None:
    progress.step(f"Fetching {ref}")
    arguments = ("fetch", "--no-tags", "--no-recurse-submodules", *depth_option(root, depth), "origin", ref)
    if not (fetched := git.attempt(root, *arguments, variables=credentials())).ok:
        raise CheckoutError(
            f"{ref} is not in this clone, and fetching it from origin failed. Check that it exists. For a base, give "
            "actions/checkout `fetch-depth: 2`, or `fetch-depth: 0` if it does not check out the merge commit.",
            fetched.evidence,
        )


def deepen(root: Path) -> None:
    """Fetches the rest of a shallow clone's history."""
    options = ("--unshallow", "--no-tags", "--no-recurse-submodules")
    git.ask(root, "fetch", *options, "origin", git.resolve(root, "HEAD"), variables=credentials())


def depth_option(root: Path, depth: int) -> list[str]:
    """--depth would turn a full clone into a shallow one."""
    return [f"--depth={depth}"] if git.is_shallow(root) else []


def _merged_into(root: Path, merge: str, head: str) -> str | None:
    parents = git.parents(root, merge)
    return parents[0] if parents[1:] == [head] else None
