"""Keeps the base's export out of head's tree, and learns which files an export reads.

The work inside the export's Python processes is done by worker/guard/sitecustomize.py.
"""

import glob
import json
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import cache, files
from ci_prof.checkouts import git
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.models import ModelSection
from ci_prof.errors import ExportError, SourceMissingError
from ci_prof.exports.environment import WORKER, SideEnvironment, prepend

MOST_SCRIPT_BYTES = 1 << 20
# As a word of a command. The kernel's files, such as /dev/stdout, hold no model.
_ABSOLUTE_PATH = re.compile(r"(?<![\w./}-])/(?!dev/|proc/|sys/)[\w./+-]{1,200}")


def declared_files(checkout: Checkout, patterns: Sequence[str]) -> dict[str, Path]:
    """The files that a model's `files` name, by their path from the config's folder."""
    found: dict[str, Path] = {}
    for pattern in patterns:
        if not (matches := expand(checkout, pattern)):
            raise SourceMissingError(f"`files` lists {pattern}, which matches nothing. Fetch it, or fix the path.")
        found |= matches
    for path in found.values():
        files.refuse_pointer(path)
    return dict(sorted(found.items()))


def share_with_base(base: Checkout, patterns: Sequence[str], but: Sequence[Path]) -> tuple[str, ...]:
    """Link into the base the declared files that git does not hold, and return their paths from its root."""
    assert base.head
    shared = []
    for pattern in patterns:
        for path in expand(base.head, pattern).values():
            relative = os.path.relpath(path, base.head.root)
            if relative.startswith("../") or relative in base.head.tracked or base.root / relative in but:
                continue
            own = base.root / relative
            if not os.path.lexists(own):
                own.parent.mkdir(parents=True, exist_ok=True)
                own.symlink_to(path.resolve())
            # Unless the base has a file of its own there, from git or from its setup.
            if own.resolve() == path.resolve():
                base.shared.add(path.resolve())
                shared.append(relative)
    return tuple(shared)


def paths_in_command(checkout: Checkout, model: ModelSection) -> list[Path]:
    """What the words of a model's command could name in the checkout, as a path or as a Python module."""
    words = (
        word
        for word in re.findall(r"[\w./-]{1,200}", model.command or "")
        if word[0] != "/" and word != model.ready_file
    )
    return [checkout.project / name for word in words for name in (word, f"{word.replace('.', '/').strip('/')}.py")]


def files_outside(checkout: Checkout, model: ModelSection) -> list[Path]:
    """The files beyond the checkout that a model's command or folder names. Untraced, they are read unseen."""
    paths = list(map(Path, _ABSOLUTE_PATH.findall(model.command or "")))
    if model.huggingface and not (folder := checkout.own_path(model.huggingface)).is_relative_to(checkout.root):
        paths += files.files_under(folder)
    return [
        path for path in paths if os.access(path, os.R_OK) and path.is_file() and not path.is_relative_to(checkout.root)
    ]


def mentions_of_head(base: Checkout, sources: Sequence[str]) -> dict[str, str]:
    """Paths in head that this change touches and that a source of the base spells out, each with that source.

    The guard cannot see what a shell or a native library opens, and this is how they would get into head.
    """
    assert base.head
    found: dict[str, str] = {}
    for name in sources:
        if name in base.contents and (base.root / name).stat().st_size <= MOST_SCRIPT_BYTES:
            found |= dict.fromkeys(base.head.paths_named_in((base.root / name).read_text(errors="replace")), name)
    if not found:
        return {}
    commit = git.ask(base.root, "rev-parse", "HEAD")
    changed = list(map(Path, git.listing(base.head.root, "diff", "--name-only", "--no-renames", commit)))
    return {path: name for path, name in found.items() if any(each.is_relative_to(path) for each in changed)}


def expand(checkout: Checkout, pattern: str) -> dict[str, Path]:
    literal = checkout.own_path(pattern)
    if literal.exists():
        matches = {pattern: literal}
    else:
        start = checkout.head.project if checkout.head and pattern.startswith("..") else checkout.project
        names = glob.glob(os.path.expanduser(pattern), root_dir=start, recursive=True)  # noqa: PTH111, PTH207
        matches = {name: checkout.own_path(name) for name in names}
    found = {name: path for name, path in matches.items() if path.is_file()}
    for name, folder in matches.items():
        found |= {f"{name}/{path.relative_to(folder)}": path for path in files.files_under(folder)}
    return found


@dataclass(frozen=True)
class Guard:
    """One export under the guard. Start its processes with `variables`, and ask afterwards what they did."""

    checkout: Checkout
    environment: SideEnvironment
    scratch: Path
    started_ns: int = field(default_factory=time.time_ns)

    def variables(self, import_folders: Sequence[Path]) -> dict[str, str]:
        head = self.checkout.head
        copied = self.environment.installation.copied_from
        settings = {
            "log": str(self._log),
            "root": str(self.checkout.root),
            "head": str(head.root) if head else None,
            "unwatched": [str(WORKER), str(cache.root()), str(self.scratch)],
            "installed": self.environment.installed_code,
            "shared": list(map(str, self.checkout.shared)),
            "copied_from_head": {n: p for n, p in copied.items() if head and Path(p).is_relative_to(head.root)},
        }
        (self.scratch / "guard.json").write_text(json.dumps(settings))
        variables = self.environment.variables
        return variables | {
            "CI_PROF_GUARD": str(self.scratch / "guard.json"),
            "PYTHONPATH": prepend(variables, "PYTHONPATH", WORKER / "guard", *import_folders),
        }

    def refuse_trespass(self) -> None:
        """Even when the export caught the guard's exception and carried on, its result cannot be trusted."""
        if attempts := self.logged("trespass"):
            raise ExportError(
                f"The base's export tried to use head's {attempts[0]}, and would have measured head twice. "
                "Use a relative path, list shared weights under `files`, or install the project with `setup`."
            )

    def has_changed(self, path: Path | str) -> bool:
        """Since the export started."""
        return os.path.lexists(path) and os.lstat(path).st_ctime_ns >= self.started_ns

    @property
    def _log(self) -> Path:
        return self.scratch / "guard.log"

    def logged(self, kind: str) -> list[str]:
        entries = map(json.loads, self._log.read_text().splitlines()) if self._log.exists() else ()
        return [subject for logged_kind, subject in entries if logged_kind == kind]
