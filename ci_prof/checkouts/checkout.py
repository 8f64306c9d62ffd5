"""One side's source tree, and a digest of its content."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts import git
from ci_prof.records.cases import Revision

MOST_IGNORED_FILES = 50_000
# Folders of tools, by their name or by a file in them. Package versions stand for these; they hold no model's data.
_TOOL_FOLDERS = re.compile(r"__pycache__|node_modules|site-packages|\.git|.*\.egg-info")
_TOOL_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "sides.json"}


@dataclass(frozen=True)
class Checkout:
    """`project` holds the config. `head` is set on the base alone: the tree that it must keep out of."""

    root: Path
    project: Path
    in_git: bool
    head: "Checkout | None" = None
    # The files of head that the base has been given links to.
    shared: set[Path] = field(default_factory=set)

    @classmethod
    def containing(cls, project: Path) -> "Checkout":
        root = git.top_level(project)
        return cls(root or project, project, in_git=root is not None)

    @cached_property
    def contents(self) -> dict[str, str]:
        """A digest for each file that git tracks or would track, submodules included."""
        return _contents(self.root) if self.in_git else {}

    @cached_property
    def tracked(self) -> frozenset[str]:
        return frozenset(git.listing(self.root, "ls-files", "--recurse-submodules"))

    def ignored_files(self, but: Sequence[Path]) -> dict[str, tuple[int, int]] | None:
        """The size and time of each git-ignored file outside the folders `but`, or None if there are too many."""
        found: dict[str, tuple[int, int]] = {}
        for path in _ignored(self.root, but):
            if len(found) == MOST_IGNORED_FILES:
                return None
            with contextlib.suppress(OSError):
                status = path.stat()
                found[str(path.relative_to(self.root))] = status.st_size, status.st_mtime_ns
        return found

    def own_path(self, written: str) -> Path:
        """A path from the config, on this side even if it leads into head by an absolute path or a link."""
        path = Path(os.path.normpath(self.project / Path(written).expanduser()))
        if not self.head:
            return path
        if not path.is_relative_to(self.root):
            # A path that leaves the repository means what it means from head's folder.
            path = self.head.own_path(written)
        real = path.resolve()
        if real.is_relative_to(self.head.root) and real not in self.shared:
            return self.root / real.relative_to(self.head.root)
        return path

    def paths_named_in(self, text: str) -> list[str]:
        """The absolute paths into this tree that a command or a script spells out, made relative."""
        return re.findall(rf"(?<![\w./-]){re.escape(str(self.root))}(?![\w.-])/?([\w./+-]*)", text)

    def revision(self) -> Revision:
        if not self.in_git:
            return Revision(label="working tree")
        branch = git.attempt(self.root, "symbolic-ref", "--short", "--quiet", "HEAD").stdout.strip()
        dirty = bool(git.ask(self.root, "status", "--porcelain"))
        commit = git.commit_of(self.root, "HEAD")
        # GitHub checks out a merge of its own making, which no clone has.
        merged = git.parents(self.root, commit)[1:] if commit and not branch else []
        label = branch or (f"the merge of {merged[0][:7]}" if merged else "HEAD")
        return Revision(label=label, commit=commit, dirty=dirty)


def _ignored(root: Path, but: Sequence[Path]) -> Iterator[Path]:
    def walk(path: Path) -> Iterator[Path]:
        if any(map(path.is_relative_to, but)) or _TOOL_FOLDERS.fullmatch(path.name):
            return
        if path.is_symlink() or not path.is_dir():
            yield path
        elif os.access(path, os.R_OK | os.X_OK) and not any((path / mark).exists() for mark in _TOOL_MARKS):
            for child in path.iterdir():
                yield from walk(child)

    for name in git.listing(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        # A folder that ignores its own content is listed file by file.
        if not any(
            (folder / mark).exists()
            for folder in (root / name).parents[: name.rstrip("/").count("/")]
            for mark in _TOOL_MARKS
        ):
            yield from walk(root / name)
    for name in git.submodules(root):
        if (root / name / ".git").exists():
            yield from _ignored(root / name, but)


def _contents(root: Path) -> dict[str, str]:
    contents: dict[str, str] = {}
    stale = git.listing(root, "ls-files", "--modified", "--others", "--exclude-standard")
    for entry in git.listing(root, "ls-files", "--stage", "-v"):
        details, name = entry.split("\t", 1)
        flag, mode, contents[name], _ = details.split()
        # Git's own digest may be out of date for a file that it was told not to watch, and for a submodule.
        if flag != "H" or mode == "160000":
            stale.append(name)
    for name in stale:
        path = root / name
        if (path / ".git").exists():
            contents |= {f"{name.rstrip('/')}/{inner}": digest for inner, digest in _contents(path).items()}
        elif path.is_file():
            contents[name] = files.digest_file(path)
        else:
            contents.pop(name, None)
    return contents
