"""Lowers each graph, with its weights, once. The entries lie among the cached exports, and are trimmed with them."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import stages

# In an export's folder, it leads to the entry's copy of the program.
LINK = "lowered"
_PROGRAM, _ABOUT = "model.pte", "lowered.json"


def lowered(entry: Path, program: Path, lower: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`lower` writes the file `program` and describes it. It is called only if the entry has neither."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        stages.begin("waiting for another export of the same graph")
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            return _taken(entry, program)
        about = lower()
        # A full disk costs the next export its time, and this one nothing.
        with contextlib.suppress(OSError):
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            shutil.copyfile(program, entry / _PROGRAM)
            (entry / _ABOUT).write_text(json.dumps({"about": about, "digest": _digest(program, about)}))
        return about


def _taken(entry: Path, program: Path) -> dict[str, Any]:
    stored = json.loads((entry / _ABOUT).read_text())
    stages.begin("taking its lowered graph from the cache")
    shutil.copyfile(entry / _PROGRAM, program)
    if _digest(program, stored["about"]) != stored["digest"]:
        raise ValueError("the entry is damaged")
    os.utime(entry)
    return dict(stored["about"])


def _digest(program: Path, about: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(about).encode())
    with program.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
