"""Packs a model's files as artifacts, and puts those in a run folder."""

import threading
from collections.abc import Sequence
from pathlib import Path

from ci_prof import files, seals, temporary
from ci_prof.errors import InputError
from ci_prof.exports import producers, sample_packing
from ci_prof.exports.worker import lowering_cache
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact
from ci_prof.runtimes.protocol import Runtime

_LARGE_BYTES = 1 << 20
# Both sides may give the same artifact at the same moment.
_linking = threading.Lock()


def place(runtime: Runtime, model: ModelFiles, use: Use, models_folder: Path, root: Path | None = None) -> str:
    """Pack ready files into a run's models, and return the artifact's name."""
    with temporary.reserved(models_folder, files.PARTIAL) as scratch:
        scratch.mkdir()
        _share(sample_packing.pack(runtime, model, use, scratch, root), scratch)
        return link(scratch, models_folder)


def pack_uses(runtime: Runtime, produced: ModelFiles, uses: Sequence[Use], entry: Path, root: Path) -> None:
    """Fills a cache entry with an artifact for each use, or the reason why it has none."""
    for use in uses:
        (entry / use.name).mkdir()
        try:
            packed = sample_packing.pack(runtime, producers.for_use(produced, use), use, entry / use.name, root)
            _share(packed, entry / use.name)
            if produced.origins and (lowered := produced.path.with_name(lowering_cache.LINK)).exists():
                files.share_storage(lowered.resolve(), entry / use.name / produced.path.name)
        except InputError as error:
            if len(uses) == 1:
                raise
            # A method that is missing, or a shape that does not fit, must not cost the other cases.
            files.write_text(entry / f"{use.name}.txt", error.message)


def is_whole(entry: Path, use: Use) -> bool:
    return seals.is_intact(entry) and (entry / use.name).is_dir()


def _share(packed: ModelArtifact, folder: Path) -> None:
    """The artifacts of one program's cases keep one copy of its large files."""
    for name in (name for name in packed.digests if (folder / name).stat().st_size >= _LARGE_BYTES):
        for other in folder.parent.glob(f"[!.]*/{ARTIFACT_FILE}"):
            if ModelArtifact.load(other).digests.get(name) == packed.digests[name]:
                files.share_storage(folder / name, other.with_name(name))


def link(folder: Path, models_folder: Path) -> str:
    facts = ModelArtifact.load(folder / ARTIFACT_FILE).facts
    name = files.digest_value(facts.model_dump())[:16]
    with _linking:
        if not (models_folder / name).exists():
            files.link_folder(folder, models_folder / name)
    return name
