"""The layout of a run folder, through which the stages hand on their work."""

import contextlib
import functools
import json
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import ARTIFACT_FILE, BUNDLE_FILE, LINK_FILE, Sides
from ci_prof.records.base import MAX_DOCUMENT_BYTES
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Plan
from ci_prof.records.results import CaseResult

RESULT_FILE = "result.json"
METRICS_CSV, OPERATORS_CSV, TRACE_JSON = "metrics.csv", "operators.csv", "perfetto.json"
KIT_MANIFEST, KIT_METRICS, KIT_SUMMARY = "manifest.json", "metrics.json", "analysis_summary.json"
SYSTEM_LOG_FILE = "logcat.txt"
_GITIGNORE = "# A ci_prof run folder.\n*\n"
_START = '{\n "format_version"'


def log_file(side: SideName) -> str:
    """What a user's program printed."""
    return f"{side}.log"


# Each of a run's hundreds of results is checked against the same text.
_parsed_sides = functools.lru_cache(maxsize=1)(Sides.parse)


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
    def page_file(self) -> Path:
        return self.path / "report.html"

    @property
    def views(self) -> tuple[Path, ...]:
        """All that is made from the comparison."""
        return (
            self.report_file,
            self.page_file,
            *(self.path / name for name in (METRICS_CSV, OPERATORS_CSV, TRACE_JSON)),
        )

    @property
    def kit_files(self) -> list[Path]:
        """Those under the names of Arm's kit. The manifest lists the others, so it comes last."""
        listed: list[str] = []
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            listed = [
                Path(name).name for name in json.loads((self.path / KIT_MANIFEST).read_bytes())["ci_prof"]["files"]
            ]
        return [self.path / name for name in (*listed, KIT_METRICS, KIT_SUMMARY, KIT_MANIFEST)]

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def runners(self) -> Path:
        return self.path / "runners"

    @property
    def links(self) -> Path:
        return self.path / "links"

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
        if not path.exists():
            return None
        result = CaseResult.load(path)
        if result.exported and self.sides_file.exists():
            text = files.read_text(self.sides_file, Sides.noun, MAX_DOCUMENT_BYTES)
            own = _parsed_sides(text, self.sides_file).cases.get(case_id, {})
            if result.exported != {name: side.exported for name, side in own.items()}:
                raise InputError(
                    f"{path} is of other models, runners or settings than this run's. Copy the right shard's cases "
                    f"here, or measure it again with `ci_prof run {self.path} --resume`."
                )
        return result

    def discard_result(self, case_id: str) -> None:
        """So that a run that is cut short leaves no earlier result to be taken for its own."""
        if (self.cases / case_id / RESULT_FILE).exists():
            files.remove_folder(self.cases / case_id)

    def check_usable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"The output folder {self.path} is a file. Name a folder.")
        names = (*self._files(), self.cases, self.models, self.runners)
        if not self.was_ours() and (taken := [path.name for path in names if path.exists()]):
            raise InputError(
                f"The output folder {self.path} is not a run folder, and has its own {taken[0]}. "
                "Name a new or empty folder."
            )

    def start(self) -> None:
        """Make the folder ready for a new run. An earlier run in it is removed, so that none of it is read again."""
        self.check_usable()
        self.clear()
        self.path.mkdir(parents=True, exist_ok=True)
        if not any(self.path.iterdir()):
            files.write_text(self.path / ".gitignore", _GITIGNORE)

    def holds(self, path: Path) -> bool:
        """Whether starting a run here would remove that file or run."""
        real = path.resolve()
        return real == self.path.resolve() or any(real.is_relative_to(part.resolve()) for part in self._folders())

    def clear(self) -> None:
        """Removes only what ci_prof wrote. The files that prove it ours go last, in case this is cut short."""
        for folder in self._folders():
            files.remove_folder(folder)
        for parent in (self.cases, self.models, self.runners, self.links):
            with contextlib.suppress(OSError):
                parent.rmdir()
        for path in self._files():
            path.unlink(missing_ok=True)

    def move_to(self, other: "RunFolder") -> None:
        """It takes the place of any run there."""
        other.start()
        for path in (*self._folders(), *filter(Path.exists, self._files())):
            (moved := other.path / path.relative_to(self.path)).parent.mkdir(exist_ok=True)
            path.rename(moved)

    def _files(self) -> tuple[Path, ...]:
        return *self.views, *self.kit_files, self.sides_file, self.comparison_file, self.plan_file

    def _folders(self) -> list[Path]:
        manifests = {
            self.cases: RESULT_FILE,
            self.models: ARTIFACT_FILE,
            self.runners: BUNDLE_FILE,
            self.links: LINK_FILE,
        }
        made = [path.parent for parent, manifest in manifests.items() for path in parent.glob(f"*/{manifest}")]
        partial = [path for parent in manifests for path in parent.glob(f"{files.PARTIAL}*") if path.is_dir()]
        return sorted({*made, *partial})

    def was_ours(self) -> bool:
        marks = {self.path / ".gitignore": _GITIGNORE, self.plan_file: _START, self.comparison_file: _START}
        return any(path.is_file() and path.read_bytes().startswith(mark.encode()) for path, mark in marks.items())
