"""The user's own operators and delegates, as files to link into the runner."""

import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError
from ci_prof.records.artifacts import LINK_FILE, LinkedFiles
from ci_prof.runners import includes
from ci_prof.tools import binaries

_SHARED, _SOURCES = (".so", ".dylib"), (".cpp", ".cc", ".cxx")


def fingerprint(paths: Sequence[Path]) -> list[object]:
    """A source counts with the files that it includes, and a thin archive with its objects."""
    for path in paths:
        files.checked_size(path, "file to link")
        if path.suffix not in (".a", *_SHARED, *_SOURCES):
            raise InputError(f"`link` has {path.name}. Name C++ sources, or libraries that end in .a, .so or .dylib.")
    return [
        (os.path.relpath(each, own[0].parent), files.digest_file(each))
        for own in _by_folder(paths)
        for each in _with_parts(own)
    ]


def flags(paths: Sequence[Path], platform: str, folder: Path) -> list[str]:
    """They register themselves, so nothing refers to them. Shared libraries are copied into the bundle's `folder`."""
    is_apple, found = platform.startswith("darwin"), []
    for path in paths:
        if path.suffix in _SHARED:
            own = into_bundle(path, folder)
            found += [str(own)] if is_apple else ["-Wl,--no-as-needed", f"-l:{own.name}"]
        elif path.suffix == ".a":
            found += (
                ["-force_load", str(path)] if is_apple else ["-Wl,--whole-archive", str(path), "-Wl,--no-whole-archive"]
            )
        else:
            found += [f"-ffile-prefix-map={path.parent}=linked", str(path)]
    return found


def into_bundle(path: Path, folder: Path) -> Path:
    """Copies a shared library under the name that programs ask for, or they would find the system's by that name."""
    if path.suffix not in _SHARED:
        return path
    folder.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(path, folder / Path(binaries.soname_of(path) or path.name).name)


def pack(paths: Sequence[Path], parent: Path) -> str:
    """Copies them and what they include, for another machine to build. Returns their folder's name in `parent`."""
    name = files.digest_value(fingerprint(paths))[:16]
    places = []
    with files.building(parent / name) as partial:
        for number, own in enumerate(_by_folder(paths)):
            plain = {each: Path(os.path.normpath(each)) for each in _with_parts(own)}
            top = os.path.commonpath([each.parent for each in plain.values()])
            for each, spelling in plain.items():
                files.write_bytes(partial / str(number) / spelling.relative_to(top), each.read_bytes())
            places += [f"{number}/{plain[path].relative_to(top)}" for path in own]
        LinkedFiles(paths=tuple(places)).save(partial / LINK_FILE)
    return name


def unpack(folder: Path) -> list[Path]:
    return [folder / place for place in LinkedFiles.load(folder / LINK_FILE).paths]


def _by_folder(paths: Sequence[Path]) -> list[list[Path]]:
    """In their order. The sources of one folder share its headers."""
    return [list(own) for _, own in itertools.groupby(paths, lambda path: path.parent)]


def _with_parts(paths: Sequence[Path]) -> list[Path]:
    """`paths` are of one folder."""
    parts = [each for path in paths if path.suffix == ".a" for each in binaries.members_outside(path)]
    if sources := [path for path in paths if path.suffix in _SOURCES]:
        parts += [*includes.reached_from(sources), *includes.headers_in(sources[0].parent)]
    return list(dict.fromkeys([*paths, *parts]))
