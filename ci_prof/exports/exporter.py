"""Exports one side's models, each again only if something that it read has changed."""

import contextlib
import functools
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_prof import cache, files, progress, temporary
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config import cases as config_cases
from ci_prof.config.models import ModelSection
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError, ExportError, InputError, SourceMissingError
from ci_prof.exports import fetching, forking, isolation, placing, producers, recalled, store
from ci_prof.exports.dependencies import Surroundings, content_of
from ci_prof.exports.environment import SideEnvironment, import_folders
from ci_prof.exports.locating import Locator
from ci_prof.exports.slots import Crowded, Slot, Slots
from ci_prof.exports.whole_tree import WholeTree
from ci_prof.exports.witness import Witness
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.uses import Use
from ci_prof.records.cases import Case, SideName
from ci_prof.tools import strace

# The packages whose code an export depends on.
_MADE_BY = ("exports", "models", "runtimes")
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
    "needs",
    "sustained",
    "accuracy",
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
class _Entry:
    folder: Path
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Workshop:
    """What the exports of both sides share."""

    servers: forking.Servers
    slots: Slots = field(default_factory=Slots)
    locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))


class _Hindered(Exception):
    """The export has to start again, and not be traced."""


@dataclass(frozen=True)
class Exporter:
    checkout: Checkout
    config: Config
    environment: SideEnvironment
    models_folder: Path
    workshop: Workshop
    use_cache: bool = True
    # For the base: head's config, so that the change which first declares a file is not failed for it.
    head_config: Config | None = None
    title: str = "head"
    # It serves this side's other cases even where the cache is not to be used. Two commits can have the same keys.
    _done: dict[str, _Entry | CiProfError] = field(default_factory=dict)

    def export(self, case: Case) -> Exported:
        try:
            return self._export(case)
        except MemoryError:
            raise ExportError(
                f"ci_prof ran out of memory while it packed {case.id} with its inputs and reference outputs. Free some "
                "memory, or make those smaller."
            ) from None

    def _export(self, case: Case) -> Exported:
        model = self._model(case)
        fetching.check_credentials(model.needs)
        locate = Locator(self.checkout, model)
        use = producers.use_of(model, case, locate)
        shared: tuple[str, ...] = ()
        if self.head_config:
            wanted = dict.fromkeys((*self._shareable(model), *self._shareable(self.head_config.models[case.model])))
            with self.workshop.locks["sharing"]:
                shared = isolation.share_with_base(self.checkout, list(wanted), but=self._written_by(model))
        model = self._declaring_folders(model)
        if not (model.exported_by_us or model.command):
            return self._ready(model, case, replace(producers.ready(model, locate), backend=case.backend), use, shared)
        entry = self._entry(model, case, use)
        if (refusal := entry.folder / f"{use.name}.txt").exists():
            raise InputError(refusal.read_text())
        with self.workshop.locks[entry.folder.name], cache.locked(entry.folder):
            return Exported(placing.link(entry.folder / use.name, self.models_folder), entry.sources, shared)

    def _entry(self, model: ModelSection, case: Case, use: Use) -> _Entry:
        """The base may take what head has exported. Head never takes the base's, which had less within its reach."""
        keys = [self._key(model, case, "head")]
        keys += [self._key(model, case, "base")] if self.checkout.head and self._reads_checkout(model) else []
        key = keys[-1]
        with self.workshop.locks[key], cache.locked(cache.entry(store.SECTION, key)):
            if key not in self._done:
                try:
                    self._done[key] = self._obtained(keys, model, case, use)
                except CiProfError as error:
                    self._done[key] = error
        if isinstance(outcome := self._done[key], CiProfError):
            raise outcome
        return outcome

    def _obtained(self, keys: Sequence[str], model: ModelSection, case: Case, use: Use) -> _Entry:
        here, changes = Surroundings(self.checkout, self.environment), []
        for key in keys if self.use_cache else ():
            for needed in store.candidates(key):
                if change := next(here.differences(needed), None):
                    changes.append(f", since {change} differs")
                elif needed.tree is not None and needed.tree != self._whole_tree.digest(model):
                    changes.append(", since its reads cannot all be seen and a file has changed")
                elif placing.is_whole(folder := store.entry(key, needed), use):
                    if not model.zoo:
                        progress.step(f"Taking {case.id} of {self.title} from the cache")
                    return _Entry(folder, tuple(needed.sources))
        return self._produced(keys[-1], model, case, why=changes[0] if changes else "")

    def _produced(self, key: str, model: ModelSection, case: Case, why: str) -> _Entry:
        if recalled.packages():
            raise recalled.NotCachedError(f"{case.id} of {self.title} has to be exported{why}, which needs torch.")
        with self.workshop.locks["strace"]:
            tracer = strace.obtain() if self._reads_checkout(model) else None
        # A command may use every core, and paths of its own choice. Unseen, any code of the user's may do the latter.
        is_exclusive = bool(model.command) or (self._reads_checkout(model) and not tracer)
        while True:
            with contextlib.ExitStack() as held:
                slot = held.enter_context(self.workshop.slots.taking(is_exclusive=is_exclusive))
                if model.command and not self.checkout.head:
                    # Nor may another ci_prof run one in this tree.
                    held.enter_context(store.locking_tree(self.checkout.root))
                scratch = held.enter_context(temporary.folder("export"))
                progress.step(f"Exporting {case.id} from {self.title}{why}")
                try:
                    return self._attempt(key, self._prepared(model, case, scratch, tracer, slot), slot)
                except Crowded:
                    progress.step(f"{case.id} of {self.title} will be exported again when no other export runs")
                except _Hindered:
                    tracer = None
            is_exclusive = True

    def _attempt(self, key: str, export: producers.Export, slot: Slot) -> _Entry:
        model = export.model
        # Before the export, which the user may edit files during.
        tree = self._whole_tree.digest(model) if self._reads_checkout(model) else ""
        with store.unnamed_entry() as packed:
            try:
                placing.pack_uses(model.runtime, producers.produce(export), export.uses, packed, self.checkout.root)
            except CiProfError:
                self._witness(export, slot)
                raise
            witness = self._witness(export, slot)
            is_known = witness.saw_everything or tree == ""
            needed = witness.dependencies(tree=None if is_known else tree)
            if unsteady := witness.unsteady_path():
                progress.step(f"The export of {export.case.id} will not be reused, since {unsteady} changed as it ran")
            is_reusable = not unsteady and (is_known or tree is not None)
            folder = store.keep(packed, key, needed) if is_reusable else store.hold(packed, key, self.checkout.root)
            return _Entry(folder, tuple(needed.sources))

    def _witness(self, export: producers.Export, slot: Slot) -> Witness:
        """Raises if the export has to start again, whether it failed or not."""
        model, activity = export.model, export.activity()
        if activity and activity.was_hindered:
            raise _Hindered
        # ci_prof itself reads the files that the model's keys name. A command may have written some of them.
        by_keys = export.locate.found
        tensors = map(self.checkout.own_path, (*model.inputs, *model.outputs))
        own_tensors = (path for path in tensors if not activity or activity.may_have_changed(path))
        outputs = (*self._written_by(model), *own_tensors)
        written = (path for path in outputs if model.command and export.guard.has_changed(path))
        declared = isolation.declared_files(self.checkout, model.files).values()
        accounted_for = frozenset(map(files.real_path, (*declared, *written)))
        scripts = filter(Path.is_file, isolation.paths_in_command(self.checkout, model))
        named = (*by_keys, *scripts, *isolation.files_outside(self.checkout, model))
        witness = Witness(export.guard, activity, accounted_for, named, model.command or "")
        if slot.had_company and (export.was_killed or witness.may_have_met_another):
            raise Crowded
        return witness

    def _ready(self, model: ModelSection, case: Case, found: ModelFiles, use: Use, shared: tuple[str, ...]) -> Exported:
        named = (found.path, *found.data, *found.inputs, *found.outputs)
        used = [path for path in named if not path.is_relative_to(cache.root() / "files")]
        if not (found.path.is_relative_to(self.checkout.root) or model.ready_file in model.fetch):
            shared += (found.shown_as,)
        use = producers.with_only_method(model, found, use)
        with contextlib.ExitStack() as held:
            if model.samples:
                slot = held.enter_context(self.workshop.slots.taking(is_exclusive=True))
                scratch = held.enter_context(temporary.folder("export"))
                found = producers.with_samples(found, self._prepared(model, case, scratch, None, slot))
            name = placing.place(model.runtime, found, use, self.models_folder, self.checkout.root)
        declared = {path.resolve() for path in isolation.declared_files(self.checkout, model.files).values()}
        own = (str(path).removeprefix(f"{self.checkout.root}/") for path in used if path.resolve() not in declared)
        return Exported(name, tuple(own), shared)

    def _shareable(self, model: ModelSection) -> tuple[str, ...]:
        """A folder of samples that git holds is each side's own, even where head has new files in it."""
        own = (name for name in model.sample_folders.values() if not self.checkout.own_path(name).exists())
        return (*model.files, *own)

    def _declaring_folders(self, model: ModelSection) -> ModelSection:
        """With its folders of samples among its `files`, so that their content is in the cache's key."""
        folders = {key: name for key, name in model.sample_folders.items() if self.checkout.own_path(name).is_dir()}
        for key, name in model.sample_folders.items():
            if key not in folders and not (self.checkout.head and key == "samples"):
                raise SourceMissingError(
                    f"`{key}` names {name}, which is no folder. Name one of .npz files, or a module:function."
                )
        filled = (name for name in folders.values() if any(files.files_under(self.checkout.own_path(name))))
        return model.model_copy(update={"files": (*model.files, *filled)})

    def _model(self, case: Case) -> ModelSection:
        model = self.config.models[case.model]
        in_head = self.head_config.models.get(case.model) if self.head_config else None
        # Both sides must do the same work, so a change of the counts applies to the base too.
        counts = in_head.llm.model_dump(include={"prefill", "decode"}) if in_head and in_head.llm else {}
        llm = model.llm and model.llm.model_copy(update=counts)
        return model.model_copy(update={"args": model.args | ({} if model.dims else case.shape), "llm": llm})

    def _uses(self, model: ModelSection, case: Case, locate: Locator) -> list[Use]:
        """Of the cases that share this one's export."""
        kin = config_cases.combinations(self.config.model_copy(update={"models": {case.model: model}}))
        uses = (
            producers.use_of(model, each, locate) for each in (case, *kin) if model.dims or each.shape == case.shape
        )
        return sorted({use.name: use for use in uses}.values(), key=lambda use: use.name)

    def _reads_checkout(self, model: ModelSection) -> bool:
        from_hub = model.huggingface and not self.checkout.own_path(model.huggingface).exists()
        return not (model.zoo or from_hub) or bool(model.sample_functions)

    def _key(self, model: ModelSection, case: Case, side: SideName) -> str:
        """Of what is known before the export. The place of the repository is in it, for paths that lead out of it."""
        checkout, installation = self.checkout, self.environment.installation
        declared = isolation.declared_files(checkout, model.files)
        place = [side, str((checkout.head or checkout).root), str(checkout.project.relative_to(checkout.root))]
        return files.digest_value(
            {
                "ci_prof": files.digest_code(*(Path(__file__).parents[1] / name for name in _MADE_BY)),
                "model": [model.model_dump(exclude=_NOT_ABOUT_EXPORT), case.precision, case.backend],
                "sizes": model.shapes if model.dims else None,
                "place": [*place, os.environ.get("PYTHONPATH")] if self._reads_checkout(model) else None,
                "paths": self._whole_tree.digest(model) if model.paths else None,
                "files": {name: content_of(path) for name, path in declared.items()},
                "installed": [installation.python_version, installation.versions, self.config.setup],
            }
        )

    @functools.cached_property
    def _whole_tree(self) -> WholeTree:
        run = self.models_folder.resolve()
        written = (path for model in self.config.models.values() for path in self._written_by(model))
        return WholeTree(self.checkout, (cache.root(), run, run.parent / ".gitignore", *written))

    def _written_by(self, model: ModelSection) -> list[Path]:
        names = (model.ready_file, model.etrecord, *model.data) if model.command else ()
        return [self.checkout.own_path(name) for name in names if name]

    def _prepared(
        self, model: ModelSection, case: Case, scratch: Path, tracer: str | None, slot: Slot
    ) -> producers.Export:
        locate = Locator(self.checkout, model)
        (scratch / "output").mkdir()
        (fetched := scratch / "files").mkdir()
        for name in model.fetch:
            (fetched / name).symlink_to(locate(name))
        return producers.Export(
            model=model,
            case=case,
            guard=isolation.Guard(self.checkout, self.environment, scratch),
            import_folders=import_folders(self.checkout, self.config.setup),
            output=scratch / "output",
            timeout_s=self.config.export_timeout,
            uses=self._uses(model, case, locate),
            locate=locate,
            fetched=fetched,
            servers=self.workshop.servers,
            tracer=tracer,
            check_room=functools.partial(self.workshop.slots.check_room, slot),
            reuses_lowerings=self.use_cache,
        )
