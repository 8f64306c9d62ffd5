"""Asking the worker for a task, in a side's own Python, and reading its reply."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ci_prof.errors import ExportError, InputError, SourceMissingError
from ci_prof.exports.environment import WORKER, SideEnvironment

_ERROR_OF_KIND = {"missing": SourceMissingError, "misuse": InputError, "failed": ExportError}


def ask(folder: Path, task: Literal["export", "samples", "score"], failure: str, request: Mapping[str, Any]) -> None:
    """`failure` starts the message for an error in the user's code."""
    (folder / "request.json").write_text(json.dumps({"task": task, "failure": failure, **request}))


def argv(environment: SideEnvironment, *folders: Path) -> list[str]:
    """With no folder, it starts the server that forks workers."""
    return [str(environment.python), str(WORKER / "launch.py"), *map(str, folders)]


def has_replied(folder: Path) -> bool:
    return (folder / "reply.json").exists()


def reply(folder: Path) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads((folder / "reply.json").read_text())
    if error := answer.get("error"):
        raise _ERROR_OF_KIND[error["kind"]](error["message"], error["evidence"])
    return answer
