"""Finding cached exports without torch. Their keys hold the exporter's packages, which an earlier job has noted."""

import os
from pathlib import Path

from ci_prof.errors import ExportError
from ci_prof.records.base import Document

# Names the file of a RecalledPackages. While it is set, nothing is exported.
VARIABLE = "CI_PROF_RECALLED"


class RecalledPackages(Document):
    noun = "list of packages"

    python_version: str
    versions: dict[str, str]


class NotCachedError(ExportError):
    """It ends the whole stage, since the remedy is to install the packages and start again."""


def packages() -> RecalledPackages | None:
    return RecalledPackages.load(Path(name)) if (name := os.environ.get(VARIABLE)) else None
