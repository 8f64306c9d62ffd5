"""Reading users' files with clear errors, and writing ours whole or not at all."""

import codecs
import contextlib
import functools
import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ci_prof import temporary
from ci_prof.errors import InputError

# Starts the name of whatever is still being written.
PARTIAL = ".partial-"
_LFS_POINTER, _MOST_POINTER_BYTES = b"version https://git-lfs", 1024
# A file that is younger may change again and keep its time.
_COARSEST_FILE_TIME_NS = 2_000_000_000
_verified: set[tuple[int, int, int, int, str]] = set()


def checked_size(path: Path, what: str, max_bytes: int | None = None) -> int:
    """The size of a regular, readable, non-empty file. `what` is a noun such as "trace"."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if not stat.S_ISREG(status.st_mode):
        found = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise InputError(f"The {what} {path} is {found}. Name a file.")
    if not os.access(path, os.R_OK):
        raise InputError(f"Cannot read the {what} {path}: permission denied. Check its owner and mode.")
    if status.st_size == 0:
        raise InputError(f"The {what} {path} is empty. Write or copy it again.")
    if status.st_size <= _MOST_POINTER_BYTES:
        refuse_pointer(path)
    if max_bytes is not None and status.st_size > max_bytes:
        raise InputError(
            f"The {what} {path} has {status.st_size:,} bytes, and the limit is {max_bytes:,}. Is it the right file?"
        )
    return status.st_size


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path} is a Git LFS pointer. Fetch the file with `git lfs install && git lfs pull`.")


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """Text as editors save it: UTF-8 with or without a byte order mark, or UTF-16 with one."""
    checked_size(path, what, max_bytes)
    data = path.read_bytes()
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the {what} is not UTF-8 text. Save it as UTF-8.") from None


def read_or_empty(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def real_path(path: Path) -> Path:
    """Unlike Path.resolve, it takes a link that leads to itself."""
    return Path(os.path.realpath(path))


def files_under(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Also those in linked folders, which Path.rglob leaves out. A link back to a folder `above` is not followed."""
    if folder.is_dir() and os.access(folder, os.R_OK | os.X_OK) and (real := real_path(folder)) not in above:
        for path in folder.iterdir():
            yield from [path] if path.is_file() else files_under(path, above | {real})


def digest_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest_folder(folder: Path, but: str) -> dict[str, str]:
    return {path.name: digest_file(path) for path in sorted(folder.iterdir()) if path.name != but}


def verify_folder(folder: Path, digests: Mapping[str, str], remedy: str) -> None:
    for name, digest in digests.items():
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} is missing. {remedy}")
        if not _has_digest(folder / name, digest):
            raise InputError(f"{folder / name} has changed since ci_prof wrote it. {remedy}")


def _has_digest(path: Path, digest: str) -> bool:
    """A run opens one runner for each side of each case, through several links. It is read once unless it changes."""
    started_ns, status = time.time_ns(), path.stat()
    known = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, digest)
    if known not in _verified and digest_file(path) != digest:
        return False
    if started_ns - status.st_mtime_ns > _COARSEST_FILE_TIME_NS:
        _verified.add(known)
    return True


def digest_value(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_name(path)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` only if the block succeeds."""
    with temporary.reserved(folder.parent, PARTIAL) as partial:
        partial.mkdir()
        yield partial
        remove_folder(folder)
        partial.rename(folder)


def remove_folder(folder: Path) -> None:
    """It is renamed first, so that a kill never leaves a part of it under its own name."""
    if os.path.lexists(folder):
        with temporary.reserved(folder.parent, PARTIAL) as partial, contextlib.suppress(FileNotFoundError):
            folder.rename(partial)


def link_file(source: Path | str, destination: Path | str) -> None:
    """Copy a file that nobody edits, sharing its storage where the file system allows."""
    try:
        os.link(source, destination)
    except OSError:
        Path(destination).unlink(missing_ok=True)
        shutil.copy2(source, destination)


def share_storage(path: Path, twin: Path) -> None:
    """Makes a file a link to another of the same content."""
    with contextlib.suppress(OSError):
        if not path.samefile(twin):
            os.link(twin, partial := _partial_name(path))
            partial.replace(path)


def link_folder(source: Path, destination: Path) -> None:
    with building(destination) as partial:
        shutil.copytree(source, partial, copy_function=link_file, dirs_exist_ok=True)


def _partial_name(path: Path) -> Path:
    return path.with_name(temporary.new_name(PARTIAL))


@functools.cache
def digest_code(*folders: Path) -> str:
    """Of ci_prof's own files in those folders, for the key of what they make."""
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    return digest_value([digest_file(path) for path in paths if path.is_file() and "__pycache__" not in path.parts])
