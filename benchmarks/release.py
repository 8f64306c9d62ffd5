"""The released ci_prof that speed-ups are measured against."""

import compileall
import tarfile
from pathlib import Path

from ci_prof.checkouts import git

ROOT = Path(__file__).parents[1]
RELEASE = "b38785e"


def unpack(scratch: Path) -> Path:
    """The folder to put on PYTHONPATH."""
    git.ask(ROOT, "archive", f"--output={scratch / 'release.tar'}", RELEASE, "ci_prof")
    with tarfile.open(scratch / "release.tar") as archive:
        archive.extractall(scratch / "release", filter="data")
    compileall.compile_dir(scratch / "release", quiet=1)
    return scratch / "release"
