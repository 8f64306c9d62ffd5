"""A repository as GitHub keeps it, with the merge commit and the event of a pull request."""

import os
import subprocess
from pathlib import Path

from tests.rig.fake_github import PULL_REQUEST
from tests.rig.github_server import REPOSITORY

MERGE_REF = f"refs/pull/{PULL_REQUEST}/merge"
_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **dict.fromkeys(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"], "Test"),
    **dict.fromkeys(["GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"], "test@example.com"),
}


def git(folder: Path, *arguments: str | Path) -> str:
    done = subprocess.run(
        ["git", "-C", folder, *arguments], env=os.environ | _ENV, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder: Path, message: str, files: dict[str, str] | None = None) -> str:
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def open_pull_request(origin: Path, source: str = REPOSITORY) -> dict:
    """Merge the checked-out branch with main under MERGE_REF, and return the event that its push sends."""
    branch, head = git(origin, "branch", "--show-current"), git(origin, "rev-parse", "HEAD")
    base = git(origin, "rev-parse", "main")
    git(origin, "switch", "--detach", base)
    git(origin, "merge", "--no-ff", "--message", f"Merge {head} into {base}", head)
    git(origin, "update-ref", MERGE_REF, "HEAD")
    git(origin, "switch", branch)
    return {
        "action": "synchronize",
        "number": PULL_REQUEST,
        "repository": {"full_name": REPOSITORY, "default_branch": "main"},
        "pull_request": {
            "number": PULL_REQUEST,
            "base": {"ref": "main", "sha": base},
            "head": {"ref": branch, "sha": head, "repo": {"full_name": source}},
        },
    }


def check_out(origin: Path, ref: str, destination: Path, depth: int | None = 1) -> Path:
    """A clone of one ref, made as actions/checkout makes it."""
    destination.mkdir()
    git(destination, "init")
    git(destination, "remote", "add", "origin", origin.as_uri())
    git(destination, "fetch", "--no-tags", *([f"--depth={depth}"] if depth else []), "origin", ref)
    git(destination, "switch", "--detach", "FETCH_HEAD")
    return destination
