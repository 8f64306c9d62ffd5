"""Reads strace's log of an export: what its processes did with each path, whatever they were written in."""

import codecs
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

MOST_TRACE_BYTES = 512 << 20
_MOST_WORKING_FOLDERS = 200
_CALL = re.compile(rb"(\d+) +(\w+)\((.*)\) += (\S.*)")
_DESCRIPTOR = rb"\w+<((?:[^>\\]|\\.)*)>"
_PATH = re.compile(rb"(?:%b, )?\"((?:[^\"\\]|\\.)*)\"" % _DESCRIPTOR)
_OPENED = re.compile(_DESCRIPTOR)
# A server on this machine, such as Docker's or Bazel's, reads files for its client. These only look up host names.
_LOCAL_SERVER = re.compile(rb'AF_UNIX|"127\.|"::1"|"::ffff:127\.')
_NAME_SERVER = re.compile(rb"/nscd/|/run/systemd/|/dev/log|htons\(53\)|htons\(0\)")
_BEYOND_SIGHT = {"chroot", "pivot_root", "mount", "move_mount", "io_uring_setup"}


@dataclass
class Usage:
    """What was done with one path. `read_old` is for content that was there before the export changed it."""

    looked_at: bool = False
    was_absent: bool = False
    was_found: bool = False
    read: bool = False
    read_old: bool = False
    changed: bool = False
    replaced: bool = False
    read_back: bool = False
    # Made so that no other process can have the same name.
    is_private: bool = False

    def look(self, *, found: bool | None) -> None:
        if not self.changed:
            self.looked_at = True
            self.was_found |= found is True
            self.was_absent |= found is False

    def take(self) -> None:
        self.look(found=True)
        self.read = True
        self.read_back |= self.changed
        self.read_old |= not self.replaced

    def change(self, *, whole: bool, is_private: bool = False) -> None:
        self.changed = True
        self.replaced |= whole or self.was_absent
        self.is_private |= is_private


@dataclass
class Activity:
    """`is_whole` unless something may have been read unseen. `was_hindered` if tracing may have changed what ran."""

    paths: dict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    # By real path. A large folder counts several times for one listing.
    listings: Counter[str] = field(default_factory=Counter)
    is_whole: bool = True
    was_hindered: bool = False

    def may_have_changed(self, path: Path) -> bool:
        changed = (os.path.realpath(each) for each, usage in self.paths.items() if usage.changed)
        return not self.is_whole or os.path.realpath(path) in changed


def read(traces: Iterable[Path], working_folder: Path) -> Activity:
    activity = Activity()
    for trace in traces:
        if trace.exists() and trace.stat().st_size <= MOST_TRACE_BYTES:
            with trace.open("rb") as lines:
                _Reader(activity, {str(working_folder)}).read(lines)
        else:
            activity.is_whole = False
    return activity


@dataclass
class _Reader:
    activity: Activity
    # Of all the processes. The log does not always say which one a relative path starts from, so each of them counts.
    working_folders: set[str]

    def read(self, lines: Iterable[bytes]) -> None:
        first, has_ended = None, False
        for line in lines:
            if call := _CALL.match(line):
                first = first or call[1]
                has_ended |= call[1] == first and call[2] == b"exit_group"
                self._note(call[2].decode(), call[3], call[4])
            elif b'"' in line and b"<unfinished" not in line:
                self.activity.is_whole = False
        self.activity.is_whole &= has_ended

    def _note(self, call: str, arguments: bytes, result: bytes) -> None:
        activity, failed = self.activity, result.startswith(b"-1")
        if call == "connect":
            reached = not failed or b"EINPROGRESS" in result
            activity.is_whole &= not (
                reached and _LOCAL_SERVER.search(arguments) and not _NAME_SERVER.search(arguments)
            )
        elif call == "ptrace":
            activity.was_hindered = True
        elif call in _BEYOND_SIGHT:
            activity.is_whole &= failed
        elif call.startswith("getdents") and (folder := _OPENED.match(arguments)):
            activity.listings[_text(folder[1])] += not failed and result != b"0"
        elif call == "fchdir" and (folder := _OPENED.match(arguments)):
            self._enter([_text(folder[1])])
        elif call != "getcwd" and (named := _PATH.findall(arguments)):
            self._note_use(call, named, _PATH.sub(b"", arguments), result)

    def _note_use(self, call: str, named: list[tuple[bytes, bytes]], flags: bytes, result: bytes) -> None:
        paths = self._resolved(*named[0])
        first, last = self._usages(paths), self._usages(self._resolved(*named[-1]) if _makes_a_name(call) else ())
        if result.startswith(b"-1"):
            for usage in first if not call.startswith("symlink") else last:
                usage.look(found=False if b"ENOENT" in result and len(paths) == 1 and not last else None)
        elif call.startswith("open") or call == "creat":
            real = [_text(opened[1])] if (opened := _OPENED.match(result)) else []
            # Its real path too, for a link that leads from an installed package into the repository.
            for usage in self._usages({*paths, *real}) if b"O_TMPFILE" not in flags else ():
                _open(usage, b"O_WRONLY|O_TRUNC" if call == "creat" else flags)
        elif call.startswith(("exec", "link", "rename")):
            for usage in first if call.startswith(("exec", "link")) else (each for each in first if not each.replaced):
                usage.take()
            self.activity.was_hindered |= call.startswith("exec") and any(map(_is_set_id, paths))
        elif not call.startswith(("symlink", "mkdir", "unlink", "rmdir")):
            for usage in first:
                usage.look(found=True if len(paths) == 1 else None)
        if not result.startswith(b"-1"):
            for usage in (*(first if call.startswith(("mkdir", "unlink", "rmdir", "rename")) else ()), *last):
                usage.change(whole=True, is_private=call.startswith("mkdir") and b"0700" in flags)
            self._enter(paths if call == "chdir" else [])

    def _resolved(self, start: bytes, path: bytes) -> list[str]:
        """An empty path stands for a descriptor, which was noted when it was opened."""
        starts = [_text(start)] if start else self.working_folders
        return list({f"{Path(each, _text(path))}" for each in starts}) if path else []

    def _usages(self, paths: Iterable[str]) -> list[Usage]:
        return [self.activity.paths[path] for path in paths]

    def _enter(self, folders: Iterable[str]) -> None:
        if len(self.working_folders) < _MOST_WORKING_FOLDERS:
            self.working_folders.update(map(os.path.realpath, filter(os.path.isdir, folders)))
        else:
            self.activity.is_whole = False


def _makes_a_name(call: str) -> bool:
    return call.startswith(("rename", "link", "symlink"))


def _open(usage: Usage, flags: bytes) -> None:
    if re.search(rb"O_WRONLY|O_RDWR|O_CREAT", flags):
        usage.change(whole=b"O_TRUNC" in flags or b"O_EXCL" in flags, is_private=b"O_EXCL" in flags)
    if re.search(rb"O_DIRECTORY|O_PATH", flags):
        usage.look(found=None)
    elif b"O_WRONLY" not in flags:
        usage.take()


def _is_set_id(program: str) -> bool:
    """A traced program, such as sudo, does not get its owner's rights."""
    return Path(program).is_file() and bool(Path(program).stat().st_mode & (stat.S_ISUID | stat.S_ISGID))


def _text(escaped: bytes) -> str:
    return os.fsdecode(codecs.decode(escaped, "unicode_escape").encode("latin-1") if b"\\" in escaped else escaped)
