"""Git LFS, whose downloads GitHub bills."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ci_prof import progress
from ci_prof.checkouts import git

_SKIP = "GIT_LFS_SKIP_SMUDGE"


def is_used(root: Path) -> bool:
    return any(map(_has_files, _repositories(root)))


def pull(folder: Path) -> None:
    """Replaces the pointers that `lfs.fetchinclude` allows. A model that needs one that is left will say so."""
    root = git.top_level(folder)
    for repository in filter(_has_files, _repositories(root) if root else ()):
        progress.step(f"Fetching the LFS files of {repository.name}")
        git.attempt(repository, "lfs", "install", "--local", "--skip-repo")
        if not (pulled := git.attempt(repository, "lfs", "pull")).ok:
            progress.warn(f"`git lfs pull` failed in {repository}: {pulled.evidence}")


@contextlib.contextmanager
def pointers_only() -> Iterator[None]:
    """What is checked out meanwhile downloads no LFS file."""
    was_set = _SKIP in os.environ
    os.environ.setdefault(_SKIP, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[_SKIP]


def _has_files(repository: Path) -> bool:
    return bool(git.attempt(repository, "ls-files", "--", ":(attr:filter=lfs)").stdout)


def _repositories(root: Path) -> Iterator[Path]:
    yield root
    for path in git.submodules(root) if (root / ".gitmodules").exists() else ():
        if (root / path / ".git").exists():
            yield from _repositories(root / path)
