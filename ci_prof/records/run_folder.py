"""The layout of a run folder, through which the stages hand on their work."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import Sides
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Plan
from ci_prof.records.results import CaseResult

RESULT_FILE = "result.json"
_GITIGNORE = "# A ci_prof run folder.\n*\n"


def trace_file(side: SideName) -> str:
    return f"{side}.etdump"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def sides_file(self) -> Path:
        return self.path / "sides.json"

    @property
    def comparison_file(self) -> Path:
        return self.path / "comparison.json"

    @property
    def report_file(self) -> Path:
        return self.path / "report.md"

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def runners(self) -> Path:
        return self.path / "runners"

    @property
    def cases(self) -> Path:
        return self.path / "cases"

    def plan(self) -> Plan:
        if not self.plan_file.exists():
            found = "has no plan.json" if self.path.is_dir() else "is not a folder"
            raise InputError(f"{self.path} {found}. Name a run folder that ci_prof wrote with --output.")
        return Plan.load(self.plan_file)

    def sides(self) -> Sides:
        if not self.sides_file.exists():
            raise InputError(f"{self.path} holds no exported models. Run `ci_prof export --output {self.path}` first.")
        return Sides.load(self.sides_file)

    def result(self, case_id: str) -> CaseResult | None:
        path = self.cases / case_id / RESULT_FILE
        return CaseResult.load(path) if path.exists() else None

    def start(self) -> None:
        """Make the folder ready for a new run. An earlier run in it is removed, so that none of it is read again."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The output folder {self.path} is a file. Name a folder.")
        ours = (self.plan_file, self.sides_file, self.comparison_file, self.report_file)
        folders = (self.models, self.runners, self.cases)
        if not self._was_ours() and (taken := [path.name for path in (*ours, *folders) if path.exists()]):
            raise InputError(
                f"The output folder {self.path} is not a run folder, and ci_prof would overwrite its {taken[0]}. "
                "Name a new or empty folder."
            )
        for path in ours:
            path.unlink(missing_ok=True)
        for folder in folders:
            if folder.exists():
                shutil.rmtree(folder)
        self.path.mkdir(parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            files.write_text(self.path / ".gitignore", _GITIGNORE)

    def _was_ours(self) -> bool:
        for path in (self.plan_file, self.comparison_file):
            if path.is_file():
                with path.open("rb") as stream:
                    if b'"format_version"' in stream.read(64):
                        return True
        return False
