"""Real git repositories for the tests."""

import shutil
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import WIDE, ci_prof

_SETTINGS = ("user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false", "protocol.file.allow=always")
_SETTINGS += ("maintenance.auto=false",)


@dataclass(frozen=True)
class Repository:
    path: Path

    @classmethod
    def create(cls, path):
        path.mkdir(parents=True)
        repository = cls(path.resolve())
        repository.git("init", "-q", "-b", "main")
        return repository

    def git(self, *arguments):
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", *settings, *map(str, arguments)]
        return subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True).stdout.strip()

    def write(self, files):
        """Each value is text, a file to copy, or None to delete."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, Path):
                shutil.copyfile(content, path)
            else:
                path.write_text(textwrap.dedent(content))

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def change(self, base, head):
        """Commit `base` on main, and `head` on a branch from it."""
        self.commit(base)
        self.git("switch", "-q", "-c", "change")
        self.commit(head)

    def run(self, *arguments, **options):
        return ci_prof(*arguments, **{"cwd": self.path, **options})

    def check(self, *arguments, **options):
        return self.run("check", "--base", "main", "--json", *WIDE, *arguments, **options)

    def state(self):
        """All that a check could disturb."""
        inside = (path for path in self.path.rglob("*") if ".git" not in path.relative_to(self.path).parts)
        content = {path: path.is_file() and path.read_bytes() for path in inside}
        own = [(self.path / ".git" / name).read_bytes() for name in ("index", "config", "HEAD")]
        return content, own, self.git("worktree", "list"), self.git("for-each-ref")
