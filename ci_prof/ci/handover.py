"""How the hosted jobs' results reach the job that concludes: as artifacts, or else as an output."""

import base64
import json
import lzma
import os
import shutil
from pathlib import Path

from ci_prof import files
from ci_prof.ci.workspace import Workspace
from ci_prof.errors import CiProfError, InputError
from ci_prof.github import job
from ci_prof.records.run_folder import RESULT_FILE

_VARIABLE = "CI_PROF_RESULTS"
# Linux starts no process with a variable of 128 KiB.
MAX_PACKED_CHARS = 120_000
_MAX_UNPACKED_BYTES = 256 << 20
_PLAN = "plan"
_DOCUMENTS = ("plan.json", "request.json", "comparison.json", "report.md", f"cases/*/{RESULT_FILE}")
_REMEDY = "Delete old artifacts or raise the storage quota, and run this job again."


def pack(workspace: Workspace) -> None:
    """Without the traces. Base32, since GitHub drops an output that holds a line of a secret, such as `{`."""
    folder = workspace.results
    if not folder.plan_file.exists() and not folder.comparison_file.exists():
        raise CiProfError(f"GitHub refused the artifact with this job's results. {_REMEDY}")
    paths = (path for pattern in _DOCUMENTS for path in folder.path.glob(pattern))
    texts = {path.relative_to(folder.path).as_posix(): path.read_text() for path in paths}
    packed = base64.b32encode(lzma.compress(json.dumps(texts).encode())).decode()
    if len(packed) > MAX_PACKED_CHARS:
        raise CiProfError(
            f"GitHub refused the artifact with the results, and they are too many for an output. {_REMEDY}"
        )
    job.set_outputs({"results": packed}, most_chars=None)


def receive(workspace: Workspace) -> None:
    """Fills the results with the newest plan, and with what each shard has measured since.

    The artifacts have been unpacked to inbox/ATTEMPT/JOB. The workflows of earlier releases have no inbox.
    """
    folders = (path for path in workspace.path.glob("inbox/*/*") if path.parent.name.isdecimal())
    newest = {path.name: path for path in sorted(folders, key=_attempt)}
    plan = newest.pop(_PLAN, None)
    if packed := os.environ.get(_VARIABLE):
        _unpack(packed, workspace.results.path)
    elif plan:
        shutil.copytree(plan, workspace.results.path, dirs_exist_ok=True)
    planned_in = workspace.request().attempt if workspace.request_file.exists() else 1
    for shard in (each for each in newest.values() if _attempt(each) >= planned_in):
        shutil.copytree(shard, workspace.results.path, dirs_exist_ok=True)


def _attempt(folder: Path) -> int:
    return int(folder.parent.name)


def _unpack(packed: str, folder: Path) -> None:
    """The job that packed it ran the pull request's code."""
    try:
        texts = json.loads(lzma.LZMADecompressor().decompress(base64.b32decode(packed), _MAX_UNPACKED_BYTES))
        for name, text in texts.items():
            path = Path(name)
            if path.is_absolute() or ".." in path.parts or not any(map(path.match, _DOCUMENTS)):
                raise ValueError(f"it names {name[:80]!r}")
            files.write_text(folder / path, text)
    except (ValueError, TypeError, AttributeError, RecursionError, lzma.LZMAError) as error:
        raise InputError(
            "The results that the export job handed on are damaged. Run all jobs again.", str(error)
        ) from None
