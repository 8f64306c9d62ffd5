"""Exports one side's models, each at most once for the same sources, files and installed versions."""

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ci_prof import cache, files, progress
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.schema import Config, ModelSection
from ci_prof.errors import InputError
from ci_prof.models import artifact, isolation, producers
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.environment import SideEnvironment
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact
from ci_prof.records.cases import Case

_NOT_ABOUT_EXPORT = {"gates", "threads", "targets", "precision", "backend"}


@dataclass(frozen=True)
class Exported:
    """`name` is the artifact's folder.

    `undeclared` are the files it came from that are neither in git nor under `files`, relative if inside the checkout.
    `shared` are those that the base took from head, and a ready model that lies outside the repository.
    """

    name: str
    undeclared: tuple[str, ...]
    shared: tuple[str, ...]


@dataclass(frozen=True)
class Exporter:
    checkout: Checkout
    config: Config
    environment: SideEnvironment
    models_folder: Path
    use_cache: bool = True

    def export(self, case: Case) -> Exported:
        model = self.config.models[case.model]
        shared = isolation.share_with_base(self.checkout, model.files) if self.checkout.head else ()
        if not (model.exported_by_us or model.command):
            found = producers.ready(model, self.checkout)
            used = (found.pte, *found.data, *found.inputs, *found.outputs)
            if not found.pte.is_relative_to(self.checkout.root):
                shared += (found.shown_as,)
            name = place(found, model.method, model.seed, self.models_folder)
            return Exported(name, self._undeclared(model, used), shared)
        entry = cache.entry("exports", self._key(model, case))
        with cache.locked(entry):
            if (reads := self._cached_reads(entry, model)) is None:
                progress.step(f"Exporting {case.id} from {self._side}")
                with files.building(entry) as partial:
                    reads = self._produce(model, case, partial)
            else:
                progress.step(f"Taking {case.id} of {self._side} from the cache")
            return Exported(_link(entry / "artifact", self.models_folder), tuple(reads), shared)

    @property
    def _side(self) -> str:
        return "the base" if self.checkout.head else "head"

    def _key(self, model: ModelSection, case: Case) -> str:
        declared = isolation.declared_files(self.checkout, model.files)
        installation = self.environment.installation
        return files.digest_value(
            {
                "ci_prof": [files.digest_file(path) for path in sorted(Path(__file__).parent.rglob("*.py"))],
                "model": [model.model_dump(exclude=_NOT_ABOUT_EXPORT), case.precision, case.backend],
                "tree": None if model.zoo else self._tree(),
                "files": {name: files.digest_file(path) for name, path in declared.items()},
                "installed": [installation.python_version, installation.versions, self.config.setup],
            }
        )

    def _tree(self) -> object:
        """Without the baselines, which every saved run adds to and no export reads."""
        baselines = os.path.relpath(self.checkout.own_path(self.config.baselines), self.checkout.root)
        contents = {name: d for name, d in self.checkout.contents.items() if not name.startswith(f"{baselines}/")}
        return [str(self.checkout.project.relative_to(self.checkout.root)), contents]

    def _cached_reads(self, entry: Path, model: ModelSection) -> dict[str, str] | None:
        """The undeclared reads of a cache entry that is whole and still true, or None."""
        if not self.use_cache or not (self.checkout.in_git or model.zoo):
            return None
        try:
            artifact.open_artifact(entry / "artifact")
            reads: dict[str, str] = json.loads((entry / "reads.json").read_text())
            files.verify_folder(self.checkout.root, reads, "")
        except (InputError, OSError, ValueError):
            return None
        return reads

    def _produce(self, model: ModelSection, case: Case, entry: Path) -> dict[str, str]:
        checkout = self.checkout
        # An installed copy of the project must not come before the side's own code, unless `setup` installed it.
        import_folders = [checkout.project, *([] if self.config.setup else checkout.project.glob("src"))]
        with tempfile.TemporaryDirectory(prefix="ci_prof-export-") as name:
            scratch = Path(name).resolve()
            (scratch / "output").mkdir()
            watch = isolation.Watch(checkout, self.environment, scratch)
            job = producers.Job(model, case, watch, import_folders, scratch / "output", self.config.export_timeout)
            produced = producers.by_command(job) if model.command else producers.by_worker(job)
            (entry / "artifact").mkdir()
            artifact.pack(produced, model.method, model.seed, entry / "artifact")
            reads = {name: files.digest_file(checkout.root / name) for name in self._undeclared(model, watch.reads())}
        (entry / "reads.json").write_text(json.dumps(reads))
        return reads

    def _undeclared(self, model: ModelSection, paths: Iterable[Path]) -> tuple[str, ...]:
        declared = {path.resolve() for path in isolation.declared_files(self.checkout, model.files).values()}
        names = (str(path).removeprefix(f"{self.checkout.root}/") for path in paths if path.resolve() not in declared)
        return tuple(name for name in names if name not in self.checkout.contents)


def place(model: ModelFiles, method: str, seed: int, models_folder: Path) -> str:
    """Pack ready files into a run's models, and return the artifact's name."""
    models_folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=models_folder) as scratch:
        artifact.pack(model, method, seed, Path(scratch))
        return _link(Path(scratch), models_folder)


def _link(folder: Path, models_folder: Path) -> str:
    facts = ModelArtifact.load(folder / ARTIFACT_FILE).facts
    name = files.digest_value(facts.model_dump())[:16]
    if not (models_folder / name).exists():
        files.link_folder(folder, models_folder / name)
    return name
