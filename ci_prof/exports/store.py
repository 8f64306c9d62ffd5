"""The cached exports. One model's settings have an index of what each of its exports depended on."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from ci_prof import cache, files, seals, temporary
from ci_prof.exports.dependencies import Dependencies

SECTION = "exports"
# Enough for the branches that one person, or one week's pull requests, move between.
_MOST_REMEMBERED = 16


def entry(key: str, dependencies: Dependencies) -> Path:
    return cache.entry(SECTION, files.digest_value([key, dependencies.digest]))


def candidates(key: str) -> Iterator[Dependencies]:
    """The newest first."""
    for path in _listed(cache.entry(SECTION, key)):
        with contextlib.suppress(OSError, ValueError, TypeError):
            yield Dependencies(**json.loads(path.read_bytes()))


@contextlib.contextmanager
def unnamed_entry() -> Iterator[Path]:
    """An empty folder to fill and `keep`. Its name will follow from what the export turns out to depend on."""
    with temporary.reserved(cache.root() / SECTION, files.PARTIAL) as folder:
        folder.mkdir()
        yield folder


def keep(filled: Path, key: str, dependencies: Dependencies) -> Path:
    folder = _name(filled, entry(key, dependencies))
    _remember(key, dependencies)
    return folder


def hold(filled: Path, key: str, root: Path) -> Path:
    """For an export that no later run may take. The next one from the same tree replaces it."""
    return _name(filled, cache.entry(SECTION, files.digest_value([key, str(root)])))


def _name(filled: Path, folder: Path) -> Path:
    seals.seal(filled)
    with cache.locked(folder):
        files.remove_folder(folder)
        filled.rename(folder)
    return folder


def locking_tree(root: Path) -> contextlib.AbstractContextManager[None]:
    return cache.locked(cache.root() / "trees" / files.digest_value(str(root))[:32])


def _remember(key: str, dependencies: Dependencies) -> None:
    index = cache.entry(SECTION, key)
    files.write_text(index / f"{dependencies.digest[:32]}.json", json.dumps(dataclasses.asdict(dependencies)))
    for path in _listed(index)[_MOST_REMEMBERED:]:
        path.unlink(missing_ok=True)


def _listed(index: Path) -> list[Path]:
    times = {}
    for path in index.glob("[!.]*.json"):
        with contextlib.suppress(OSError):
            times[path] = path.stat().st_mtime_ns
    return sorted(times, key=lambda path: -times[path])
