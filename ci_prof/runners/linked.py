"""The user's own operators and delegates, as files to link into the runner."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError

_SHARED, _SOURCES, _HEADERS = (".so", ".dylib"), (".cpp", ".cc", ".cxx"), (".h", ".hpp", ".inc")


def fingerprint(paths: Sequence[Path]) -> list[object]:
    """A source counts with the headers in its folder and below."""
    for path in paths:
        files.checked_size(path, "file to link")
        if path.suffix not in (".a", *_SHARED, *_SOURCES):
            raise InputError(f"`link` has {path.name}. Name C++ sources, or libraries that end in .a, .so or .dylib.")
    folders = dict.fromkeys(path.parent for path in paths if path.suffix in _SOURCES)
    headers = [each for folder in folders for each in sorted(folder.rglob("*")) if each.suffix in _HEADERS]
    return [(path.name, files.digest_file(path)) for path in (*paths, *headers)]


def flags(paths: Sequence[Path], platform: str, folder: Path) -> list[str]:
    """They register themselves, so nothing refers to them. Shared libraries are copied into the bundle's `folder`."""
    is_apple, found = platform.startswith("darwin"), []
    for path in paths:
        if path.suffix in _SHARED:
            shutil.copyfile(path, folder / path.name)
            found += [str(folder / path.name)] if is_apple else ["-Wl,--no-as-needed", f"-l:{path.name}"]
        elif path.suffix == ".a":
            found += (
                ["-force_load", str(path)] if is_apple else ["-Wl,--whole-archive", str(path), "-Wl,--no-whole-archive"]
            )
        else:
            found += [f"-ffile-prefix-map={path.parent}=linked", str(path)]
    return found
