"""Asking git about a repository."""

import re
from collections.abc import Mapping
from pathlib import Path

from ci_prof import process
from ci_prof.errors import CheckoutError, InputError, suggest

TIMEOUT_S = 600
# Git sets these for hooks. They would point every command at the user's own index and tree.
LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def attempt(
    folder: Path, *arguments: str | Path, feed: str = "", variables: Mapping[str, str] | None = None
) -> process.Finished:
    env = {name: value for name, value in process.inherited().items() if name not in LOCATION_VARIABLES}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(variables or {})}
    return process.run(
        ["git", "-c", "core.hooksPath=/dev/null", "-C", folder, *arguments], timeout_s=TIMEOUT_S, env=env, feed=feed
    )


def ask(folder: Path, *arguments: str | Path, feed: str = "", variables: Mapping[str, str] | None = None) -> str:
    finished = attempt(folder, *arguments, feed=feed, variables=variables)
    if not finished.ok:
        raise CheckoutError(f"`git {arguments[0]}` failed in {folder}. Fix what git reports.", finished.evidence)
    return finished.stdout.removesuffix("\n")


def listing(folder: Path, *arguments: str) -> list[str]:
    return [entry for entry in ask(folder, arguments[0], "-z", *arguments[1:]).split("\0") if entry]


def top_level(folder: Path) -> Path | None:
    finished = attempt(folder, "rev-parse", "--show-toplevel")
    if finished.ok:
        return Path(finished.stdout.removesuffix("\n")).resolve()
    if "dubious ownership" in finished.stderr:
        raise CheckoutError(f"git refuses the repository at {folder}. Follow its advice.", finished.evidence)
    return None


def commit_of(root: Path, ref: str) -> str | None:
    finished = attempt(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    return finished.stdout.strip() if finished.ok else None


def resolve(root: Path, ref: str) -> str:
    # A fresh clone has the default branch only as a remote one.
    if commit := commit_of(root, ref) or commit_of(root, f"origin/{ref}"):
        return commit
    names = ask(root, "for-each-ref", "--format=%(refname:short)").splitlines()
    choices = f" {suggest(ref, names)}" if names else ""
    raise InputError(f"git knows no commit, branch or tag '{ref}' in {root}. If it is on a remote, fetch it.{choices}")


def fork_point(root: Path, commit: str) -> str:
    """Where HEAD left the history of `commit`; `commit` itself when a shallow clone cannot tell."""
    finished = attempt(root, "merge-base", commit, "HEAD")
    return finished.stdout.strip() if finished.ok else commit


def parents(root: Path, commit: str) -> list[str]:
    # The raw object, because `HEAD^` and `git log` hide the parents that a shallow clone has cut off.
    headers = ask(root, "cat-file", "commit", commit).partition("\n\n")[0]
    return re.findall(r"^parent ([0-9a-f]+)$", headers, re.MULTILINE)


def lineage(root: Path, commits: str, most: int = -1) -> list[str]:
    """A commit, or a range, and its first parents, newest first: the states that the branch itself went through."""
    return ask(root, "rev-list", "--first-parent", f"--max-count={most}", commits, "--").split()


def is_ancestor(root: Path, older: str, newer: str) -> bool:
    return attempt(root, "merge-base", "--is-ancestor", older, newer).ok


def is_shallow(root: Path) -> bool:
    return ask(root, "rev-parse", "--is-shallow-repository") == "true"


def submodules(root: Path) -> dict[str, str]:
    """The path and commit of each submodule in the index."""
    entries = (entry.split("\t", 1) for entry in listing(root, "ls-files", "--stage") if entry.startswith("160000"))
    return {path: details.split()[1] for details, path in entries}
