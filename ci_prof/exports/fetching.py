"""Files that a command of the user's fetches or stores, known by their digest."""

import os
from collections.abc import Sequence
from pathlib import Path

from ci_prof import cache, files, process, progress
from ci_prof.errors import CredentialsError, DeadlineError, FetchError

TIMEOUT_S = 3 * 3600


def check_credentials(needs: Sequence[str]) -> None:
    """GitHub gives a fork's and Dependabot's workflows an empty value for each secret."""
    if lacking := [name for name in needs if not os.environ.get(name)]:
        raise CredentialsError(f"it needs the secret {', '.join(lacking)}, which this run lacks")


def obtain(name: str, digest: str, command: str, folder: Path) -> Path:
    """The file, from the cache. `command` runs in `folder`, and only if no file of that digest is there."""
    entry = cache.entry("files", digest)
    with cache.locked(entry):
        if not ((entry / digest).is_file() and files.digest_file(entry / digest) == digest):
            progress.step(f"Fetching {name}")
            with files.building(entry) as partial:
                transfer(command, partial / digest, digest, folder, f"fetch {name}")
                if not (partial / digest).is_file():
                    raise FetchError(f"The command that fetches {name} wrote nothing. It must write to $CI_PROF_FILE.")
                files.refuse_pointer(partial / digest)
                if (found := files.digest_file(partial / digest)) != digest:
                    raise FetchError(
                        f"The fetched {name} has the SHA-256 {found}, not {digest}. Fix the digest or the command."
                    )
        # Under its own name too, which tells its format.
        if not _is_same(entry / name, entry / digest):
            files.remove_folder(entry / name)
            files.link_file(entry / digest, entry / name)
    return entry / name


def _is_same(path: Path, original: Path) -> bool:
    """It is a copy where the file system has no hard links, and in a copy of the cache."""
    return path.is_file() and (path.samefile(original) or files.digest_file(path) == original.name)


def transfer(command: str, path: Path, digest: str, folder: Path, purpose: str) -> None:
    """What it prints goes to the log alone, where GitHub masks secrets. An error's evidence would reach the comment."""
    variables = process.inherited() | {"CI_PROF_FILE": str(path.absolute()), "CI_PROF_DIGEST": digest}
    try:
        finished = process.run(process.shell_words(command), timeout_s=TIMEOUT_S, cwd=folder, env=variables)
    except DeadlineError:
        raise FetchError(f"The command to {purpose} did not end within 3 hours. Check the network.") from None
    if not finished.ok:
        for line in finished.evidence.splitlines():
            progress.warn(line)
        raise FetchError(f"The command to {purpose} {finished.ending}. The log has its output; check its credentials.")
