"""The folder of a tuning: its result and the views of that, and under run/ all that was measured."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_prof import cache, files
from ci_prof.commands import claims, trimming
from ci_prof.errors import InputError
from ci_prof.records.run_folder import RunFolder
from ci_prof.records.tuning import TUNING_FILE, TuningResult
from ci_prof.report import tuning_pages

_GITIGNORE = "# The folder of a ci_prof tuning.\n*\n"
# Enough of a tuning's JSON to hold its key `best`, which no comparison has.
_OPENING_BYTES = 100


@dataclass(frozen=True)
class TuningFolder:
    path: Path

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.path / "run")

    @property
    def result_file(self) -> Path:
        return self.path / TUNING_FILE

    @property
    def report_file(self) -> Path:
        return self.path / "report.md"

    @property
    def page_file(self) -> Path:
        return self.path / "report.html"

    @property
    def is_ours(self) -> bool:
        return files.read_or_empty(self.path / ".gitignore") == _GITIGNORE

    def save(self, result: TuningResult) -> None:
        files.write_text(self.report_file, tuning_pages.as_markdown(result))
        files.write_text(self.page_file, tuning_pages.as_html(result))
        result.save(self.result_file)

    def discard_result(self) -> None:
        for path in (self.result_file, self.report_file, self.page_file):
            path.unlink(missing_ok=True)


def default_for(config_file: Path, model: str, case_id: str) -> Path:
    """The same for each tuning of one case, so that the same command resumes."""
    return cache.entry("tunings", files.digest_value([str(config_file), model, case_id]))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[TuningFolder]:
    folder = TuningFolder(path)
    if path.exists() and not (folder.is_ours or (path.is_dir() and not any(path.iterdir()))):
        found = "is not empty, and holds no tuning" if path.is_dir() else "is a file"
        raise InputError(f"The output folder {path} {found}. Name a new or empty folder.")
    trimming.trim()
    files.write_text(path / ".gitignore", _GITIGNORE)
    with claims.whole(RunFolder(path)):
        yield folder


def stored_at(path: Path) -> Path | None:
    """The tuning that a file is, or that a folder holds."""
    file = path / TUNING_FILE if path.is_dir() else path
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return file if b'"best"' in stream.read(_OPENING_BYTES) else None
    return None


def write_views(stored: Path, output: Path | None) -> tuple[TuningResult, TuningFolder]:
    """For `ci_prof report`."""
    result = TuningResult.load(stored)
    own = stored.parent if TuningFolder(stored.parent).is_ours and stored.name == TUNING_FILE else None
    with opened(output or own or cache.entry("tunings", files.digest_file(stored))) as folder:
        if folder.run.plan_file.exists() and not (own and folder.path.samefile(own)):
            raise InputError(
                f"--output {output} holds another tuning, which would be overwritten. Name another folder."
            )
        folder.save(result)
    return result, folder
