"""The released ci_prof that speed-ups are measured against."""

import compileall
import tarfile
from pathlib import Path

from ci_prof.checkouts import git

ROOT = Path(__file__).parents[1]
RELEASE = "b38785e"
_INSTALLED = ("ci_prof", "action", "skills", "pyproject.toml", "README.md", "LICENSE")


def unpack(scratch: Path) -> Path:
    """The folder to put on PYTHONPATH, or to take the action from."""
    git.ask(ROOT, "archive", f"--output={scratch / 'release.tar'}", RELEASE, *_INSTALLED)
    with tarfile.open(scratch / "release.tar") as archive:
        archive.extractall(scratch / "release", filter="data")
    compileall.compile_dir(scratch / "release", quiet=1)
    return scratch / "release"
