"""The data branch: baselines/ID/NAME.json, and runs/NAME.json with each run in brief. Files are only ever added."""

import random
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ci_prof import baselines, progress
from ci_prof.checkouts import git
from ci_prof.errors import CheckoutError, InputError
from ci_prof.records.base import Document
from ci_prof.records.history import StoredRun
from ci_prof.records.results import Baseline

BASELINES = "baselines"
RUNS = "runs"
PUSH_DEADLINE_S = 600
# A push that is refused while the branch stands still has lost no race. It is tried this often.
MOST_REFUSALS = 3
_FILES_A_READ = 500
_AUTHOR = "ci_prof <ci_prof@users.noreply.github.com>"

D = TypeVar("D", bound=Document)


@dataclass(frozen=True)
class Entry:
    path: str
    blob: str

    @property
    def case_id(self) -> str:
        return self.path.split("/")[1]

    @property
    def commit(self) -> str:
        """The start of the commit that was measured."""
        return [*self.path.rpartition("/")[2].split("-"), ""][1]


@dataclass(frozen=True)
class DataBranch:
    """The branch as this clone last fetched it."""

    root: Path
    name: str
    tip: str

    @classmethod
    def open(cls, root: Path, name: str) -> "DataBranch | None":
        tip = git.commit_of(root, tracking_ref(name)) or git.commit_of(root, f"refs/heads/{name}")
        return cls(root, name, tip) if tip else None

    def baselines(self, case_ids: Sequence[str]) -> list[Entry]:
        return self._list([f"{BASELINES}/{case_id}" for case_id in case_ids]) if case_ids else []

    def runs(self) -> list[StoredRun]:
        """A damaged file costs the history that one run."""
        found = list(self.read(self._list([RUNS]), StoredRun))
        for error in (each for each in found if isinstance(each, InputError)):
            progress.warn(error.message)
        return [each for each in found if isinstance(each, StoredRun)]

    def read(self, entries: Sequence[Entry], kind: type[D]) -> Iterator[D | InputError]:
        for start in range(0, len(entries), _FILES_A_READ):
            batch = entries[start : start + _FILES_A_READ]
            # JSON cannot hold this character unescaped, so it parts the files whatever their encoding.
            said = git.ask(self.root, "cat-file", "--batch=\x1e", feed="".join(f"{each.blob}\n" for each in batch))
            texts = said.split("\x1e\n")[1:]
            if len(texts) != len(batch):
                raise InputError(f"The branch {self.name} is damaged near {batch[0].path}. Fetch it again, or mend it.")
            for entry, text in zip(batch, texts, strict=True):
                try:
                    yield kind.parse(text, f"{self.name}:{entry.path}")
                except InputError as error:
                    yield error

    def _list(self, folders: Sequence[str]) -> list[Entry]:
        listed = (line.split("\t", 1) for line in git.listing(self.root, "ls-tree", "-r", self.tip, "--", *folders))
        return [Entry(path, details.rpartition(" ")[2]) for details, path in listed if path.endswith(".json")]


def tracking_ref(name: str) -> str:
    return f"refs/remotes/origin/{name}"


def files_of(run: StoredRun, measured: Sequence[Baseline]) -> dict[str, str]:
    text = run.model_dump_json()
    own = {f"{BASELINES}/{baselines.path_of(each)}": each.model_dump_json() + "\n" for each in measured}
    return own | {f"{RUNS}/{baselines.file_name(run.measured_at, run.commit, text)}": text + "\n"}


def fetch(root: Path, name: str, credentials: Mapping[str, str], *options: str) -> str | None:
    """Brings the branch from origin, and returns its tip. None if origin has no such branch."""
    if not git.ask(root, "ls-remote", "origin", f"refs/heads/{name}", variables=credentials):
        return None
    refs = f"+refs/heads/{name}:{tracking_ref(name)}"
    git.ask(root, "fetch", "--no-tags", "--no-recurse-submodules", *options, "origin", refs, variables=credentials)
    return git.commit_of(root, tracking_ref(name))


def push(url: str, name: str, contents: Mapping[str, str], message: str, credentials: Mapping[str, str]) -> int:
    """Adds files to the remote's branch, and returns how many tries that took.

    No push is forced, and no two jobs write one file, so whoever loses a race puts the same files on the new tip.
    """
    deadline, refusals, tries, previous = time.monotonic() + PUSH_DEADLINE_S, 0, 0, None
    with tempfile.TemporaryDirectory(prefix="ci_prof-data-") as scratch:
        root = Path(scratch)
        git.ask(root, "init", "--quiet", "--bare")
        git.ask(root, "remote", "add", "origin", url)
        while True:
            tries += 1
            # The names of the stored files are needed, and not what they hold.
            tip = fetch(root, name, credentials, "--depth=1", "--filter=blob:none")
            git.ask(root, "fast-import", "--quiet", "--force", feed=_commit(contents, message, tip))
            pushed = git.attempt(root, "push", "--no-thin", "origin", f"next:refs/heads/{name}", variables=credentials)
            if pushed.ok:
                return tries
            refusals, previous = refusals + 1 if tip == previous else 1, tip
            if refusals >= MOST_REFUSALS or time.monotonic() > deadline:
                raise CheckoutError(
                    f"Could not push to the branch {name}. Give the job `contents: write`, and leave that branch out "
                    "of the repository's protection rules.",
                    pushed.evidence,
                )
            time.sleep(random.uniform(0, min(10, 0.25 * 2**tries)))


def _commit(contents: Mapping[str, str], message: str, parent: str | None) -> str:
    """In the language of `git fast-import`."""

    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    head = f"reset refs/heads/next\ncommit refs/heads/next\ncommitter {_AUTHOR} {int(time.time())} +0000\n"
    added = "".join(f"M 100644 inline {path}\n{data(text)}" for path, text in contents.items())
    return head + data(message) + (f"from {parent}\n" if parent else "") + added
