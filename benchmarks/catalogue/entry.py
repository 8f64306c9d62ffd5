"""One pull request of the catalogue, and how it is tried."""

import contextlib
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest

from tests.rig import lab as rig
from tests.support.cli import Outcome, ci_prof
from tests.support.repository import Repository

# Text, a file to copy, a function that writes the file, or None to delete it.
Files = Mapping[str, str | Path | Callable[[Path], object] | None]

CONFIG = "ci_prof.yaml"
# What leaves the verdict to the evidence that has no noise.
WITHOUT_TIMING = ("--budget", "0.1s")
_NO_NOISY_GATES = "overrides: [{cases: '*', gates: {latency: off, load_time: off, peak_memory: off}}]\n"


@dataclass(frozen=True)
class Entry:
    """`head` has only what the pull request changes. A harmless one has the exit code 0.

    The report or the error must have the words in `says`, so that an entry cannot fail for another reason.
    """

    title: str
    base: Files
    head: Files
    code: int
    says: str = ""
    timed: bool = False
    # An earlier push to the same pull request, whose check fills the cache.
    earlier: Files = field(default_factory=dict)
    against: Literal["base", "stored"] = "base"
    phone: bool = False

    def fault(self, folder: Path, *, quick: bool = False) -> str | None:
        """What the check got wrong, if anything. `quick` takes no times, which a `timed` entry needs."""
        repository = Repository.create(folder / "repository")
        with _lab(folder) if self.phone else _no_phones() as reach:

            def run(*arguments: str) -> Outcome:
                budget = WITHOUT_TIMING if quick and arguments[0] != "baseline" else ()
                outcome: Outcome = ci_prof(*arguments, *budget, cwd=repository.path, **reach)
                return outcome

            _commit(repository, self.base, quick)
            if self.against == "stored":
                run("run", "--output", str(folder / "stored"))
                run("baseline", "save", str(folder / "stored"))
                repository.commit({})
            repository.git("switch", "--quiet", "--create", "change")
            command = ("check", "--base", "main") if self.against == "base" else ("run",)
            if self.earlier:
                _commit(repository, self.earlier, quick)
                run(*command, "--output", str(folder / "earlier"))
            _commit(repository, self.head, quick)
            outcome = run(*command, "--output", str(folder / "run"))
        report = folder / "run/report.md"
        said = report.read_text().replace("\\", "") if report.exists() else outcome.stderr
        if outcome.code != self.code:
            return f"It exited with {outcome.code}, not {self.code}.\n{said}"
        return None if self.says.lower() in said.lower() else f"It does not say '{self.says}'.\n{said}"


def _commit(repository: Repository, files: Files, quick: bool) -> None:
    for name, content in files.items():
        path = repository.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if callable(content):
            content(path)
        elif quick and name == CONFIG and isinstance(content, str) and "overrides" not in content:
            path.write_text(f"{content}\n{_NO_NOISY_GATES}")
        elif content is not None:
            repository.write({name: content})
    repository.commit({})


@contextlib.contextmanager
def _lab(folder: Path) -> Iterator[dict[str, object]]:
    with rig.opened(folder / "lab") as lab:
        lab.phone()
        yield {"lab": lab}


@contextlib.contextmanager
def _no_phones() -> Iterator[dict[str, object]]:
    """The adb server's port is one of ours that takes no connection, and no server can be started."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("ANDROID_ADB_SERVER_PORT", str(closed.getsockname()[1]))
        patch.setenv("ADBUTILS_ADB_PATH", "/bin/false")
        yield {}
