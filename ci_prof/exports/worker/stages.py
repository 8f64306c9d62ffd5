"""Tells ci_prof how far the worker has come, by a line in a file for each stage."""

import os
from pathlib import Path

_FILE = "stages.txt"
LOWERING = "lowering"


def begin(stage: str) -> None:
    if folder := os.environ.get("CI_PROF_OUTPUT"):
        with (Path(folder) / _FILE).open("a") as stream:
            stream.write(f"{stage}\n")


def reached(folder: Path) -> list[str]:
    try:
        return (folder / _FILE).read_text().splitlines()
    except OSError:
        return []
