"""Exports one side's models, each at most once for the same sources, files and installed versions."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import cache, files, progress
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.schema import Config, ModelSection
from ci_prof.errors import CiProfError, InputError
from ci_prof.models import artifact, isolation, producers
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.environment import SideEnvironment
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact
from ci_prof.records.cases import Case
from ci_prof.records.results import BASELINE_NAME

_NOT_ABOUT_EXPORT = {
    "gates",
    "threads",
    "targets",
    "precision",
    "backend",
    "isa",
    "shapes",
    "expect",
    "exclude",
    "formerly",
    "kleidiai",
    "runners",
}


@dataclass(frozen=True)
class Exported:
    """`name` is the artifact's folder.

    `sources` are the files that it is known to have come from, apart from `files`; relative if inside the checkout.
    `shared` are those that the base took from head, and a ready model that lies outside the repository.
    """

    name: str
    sources: tuple[str, ...]
    shared: tuple[str, ...]


@dataclass(frozen=True)
class Exporter:
    checkout: Checkout
    config: Config
    environment: SideEnvironment
    models_folder: Path
    use_cache: bool = True
    # For the base: head's config, so that the change which first declares a file is not failed for it.
    head_config: Config | None = None

    def export(self, case: Case) -> Exported:
        model = self._model(case)
        shared: tuple[str, ...] = ()
        if self.head_config:
            wanted = dict.fromkeys((*model.files, *self.head_config.models[case.model].files))
            shared = isolation.share_with_base(self.checkout, list(wanted), but=self._written_by(model))
        if not (model.exported_by_us or model.command):
            found = producers.ready(model, self.checkout)
            used = (found.path, *found.data, *found.inputs, *found.outputs)
            if not found.path.is_relative_to(self.checkout.root):
                shared += (found.shown_as,)
            name = place(found, model.method, model.seed, self.models_folder, self.checkout.root)
            return Exported(name, self._names(model, used), shared)
        from_hub = model.huggingface and not self.checkout.own_path(model.huggingface).exists()
        tree = [] if model.zoo or from_hub else self._tree(model)
        entry = cache.entry("exports", self._key(model, case, tree))
        with cache.locked(entry):
            if (reads := self._cached_reads(entry) if self.use_cache and tree is not None else None) is None:
                progress.step(f"Exporting {case.id} from {self._side}")
                with files.building(entry) as partial:
                    reads = self._produce(model, case, partial)
            elif not model.zoo:
                progress.step(f"Taking {case.id} of {self._side} from the cache")
            return Exported(_link(entry / "artifact", self.models_folder), tuple(reads), shared)

    def export_bundled(self, cases: Sequence[Case]) -> None:
        """Fill the cache with the bundled models in one process, since starting torch takes longer than they do.

        They run none of the user's code, so they need no isolation. `export` meets any failure again, and reports it.
        """
        bundled = [(model, case) for case in cases if (model := self._model(case)).zoo and not model.files]
        entries = {cache.entry("exports", self._key(model, case, [])): (model, case) for model, case in bundled}
        missing = [entry for entry in entries if not entry.exists()]
        if len(missing) < 2 or not self.use_cache:
            return
        progress.step(f"Exporting {len(missing)} bundled models")
        with tempfile.TemporaryDirectory(prefix="ci_prof-export-") as name, contextlib.suppress(CiProfError):
            jobs = {entry: self._job(*entries[entry], Path(name, entry.name).resolve()) for entry in missing}
            producers.run_worker(list(jobs.values()))
            for entry, job in jobs.items():
                with contextlib.suppress(CiProfError, OSError), cache.locked(entry), files.building(entry) as partial:
                    self._keep(job, producers.from_reply(job), partial)

    def _model(self, case: Case) -> ModelSection:
        model = self.config.models[case.model]
        return model.model_copy(update={"args": model.args | case.shape})

    @property
    def _side(self) -> str:
        return "the base" if self.checkout.head else "head"

    def _key(self, model: ModelSection, case: Case, tree: object) -> str:
        declared = isolation.declared_files(self.checkout, model.files)
        installation = self.environment.installation
        return files.digest_value(
            {
                "ci_prof": [files.digest_file(path) for path in sorted(Path(__file__).parent.rglob("*.py"))],
                "model": [model.model_dump(exclude=_NOT_ABOUT_EXPORT), case.precision, case.backend],
                "tree": tree,
                "variables": [os.environ.get(name) for name in re.findall(r"\$\{?(\w+)", model.command or "")],
                "files": {name: files.digest_file(path) for name, path in declared.items()},
                "installed": [installation.python_version, installation.versions, self.config.setup],
            }
        )

    def _tree(self, model: ModelSection) -> list[object] | None:
        """All that an export could read in the checkout, or None when that cannot be told.

        Ignored files count, since a shell or a native library reads them unseen. Baselines, which every saved run adds
        to, do not.
        """
        checkout = self.checkout
        run = self.models_folder.resolve()
        outputs = [cache.root(), run, run.parent / ".gitignore", *self._written_by(model)]
        ignored = checkout.ignored_files(but=outputs) if checkout.in_git else None
        if ignored is None:
            return None
        # Their content is in the key, and outlasts a fresh download.
        for path in isolation.declared_files(checkout, model.files).values():
            ignored.pop(os.path.relpath(path, checkout.root), None)
        listed = checkout.contents | ignored
        sources = {name: state for name, state in listed.items() if not BASELINE_NAME.fullmatch(Path(name).name)}
        return [str(checkout.project.relative_to(checkout.root)), sources]

    def _written_by(self, model: ModelSection) -> list[Path]:
        names = (model.ready_file, model.etrecord, *model.data) if model.command else ()
        return [self.checkout.own_path(name) for name in names if name]

    def _cached_reads(self, entry: Path) -> dict[str, str] | None:
        """The files read for a cache entry that is whole and still true, or None."""
        try:
            artifact.open_artifact(entry / "artifact")
            reads: dict[str, str] = json.loads((entry / "reads.json").read_text())
            files.verify_folder(self.checkout.root, reads, "")
        except (InputError, OSError, ValueError):
            return None
        return reads

    def _produce(self, model: ModelSection, case: Case, entry: Path) -> dict[str, str]:
        with tempfile.TemporaryDirectory(prefix="ci_prof-export-") as name:
            job = self._job(model, case, Path(name).resolve())
            return self._keep(job, producers.by_command(job) if model.command else producers.by_worker(job), entry)

    def _job(self, model: ModelSection, case: Case, scratch: Path) -> producers.Job:
        checkout = self.checkout
        # An installed copy of the project must not come before the side's own code, unless `setup` installed it.
        import_folders = [checkout.project, *([] if self.config.setup else checkout.project.glob("src"))]
        (scratch / "output").mkdir(parents=True)
        watch = isolation.Watch(checkout, self.environment, scratch)
        return producers.Job(model, case, watch, import_folders, scratch / "output", self.config.export_timeout)

    def _keep(self, job: producers.Job, produced: ModelFiles, entry: Path) -> dict[str, str]:
        """Fills the cache entry, and returns the digests of the files that the export read."""
        model, root = job.model, self.checkout.root
        (entry / "artifact").mkdir()
        artifact.pack(produced, model.method, model.seed, entry / "artifact", root)
        scripts = filter(Path.is_file, isolation.paths_in_command(self.checkout, model))
        reads = {name: files.digest_file(root / name) for name in self._names(model, (*job.watch.reads(), *scripts))}
        (entry / "reads.json").write_text(json.dumps(reads))
        return reads

    def _names(self, model: ModelSection, paths: Iterable[Path]) -> tuple[str, ...]:
        declared = {path.resolve() for path in isolation.declared_files(self.checkout, model.files).values()}
        return tuple(str(p).removeprefix(f"{self.checkout.root}/") for p in paths if p.resolve() not in declared)


def place(model: ModelFiles, method: str, seed: int, models_folder: Path, root: Path | None = None) -> str:
    """Pack ready files into a run's models, and return the artifact's name."""
    models_folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=files.PARTIAL, dir=models_folder) as scratch:
        artifact.pack(model, method, seed, Path(scratch), root)
        return _link(Path(scratch), models_folder)


def _link(folder: Path, models_folder: Path) -> str:
    facts = ModelArtifact.load(folder / ARTIFACT_FILE).facts
    name = files.digest_value(facts.model_dump())[:16]
    if not (models_folder / name).exists():
        files.link_folder(folder, models_folder / name)
    return name
