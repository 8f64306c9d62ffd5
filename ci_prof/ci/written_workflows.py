"""What the workflows in a repository that use ci_prof ask of GitHub."""

import re
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.config import yaml_file
from ci_prof.errors import InputError

_USES = re.compile(r"^[ -]*uses: *[\"']?([\w.-]+/[\w./-]+@[\w./-]+)", re.MULTILINE)


@dataclass(frozen=True)
class WrittenWorkflow:
    """`statuses` are the checks that a pull request should require, and `other_jobs` those that it must not."""

    path: str
    events: frozenset[str]
    statuses: frozenset[str]
    other_jobs: frozenset[str]
    actions: frozenset[str]


def find(root: Path) -> list[WrittenWorkflow]:
    paths = sorted(root.glob(".github/workflows/ci_prof*.y*ml"))
    if not paths:
        raise InputError(f"{root} has no workflow of ci_prof. Run `ci_prof init` there first.")
    return [_read(root, path) for path in paths]


def _read(root: Path, path: Path) -> WrittenWorkflow:
    text = files.read_text(path, "workflow", yaml_file.MAX_BYTES)
    try:
        flow = yaml_file.parse(text, path.name).data
        events = frozenset([flow["on"]] if isinstance(flow["on"], str) else flow["on"])
        names = {str(job.get("name", key)) for key, job in flow["jobs"].items()}
    except (LookupError, TypeError, AttributeError):
        raise InputError(f"{path} is not a workflow. Mend it, or write it again with `ci_prof init --force`.") from None
    statuses = {name for name in names if name.startswith("ci_prof") and "pull_request" in events}
    # GitHub adds a matrix's values in brackets, and a called job's name after a slash.
    others = {name.partition(" (")[0] for name in names - statuses if statuses}
    actions = frozenset(_USES.findall(text))
    return WrittenWorkflow(path.relative_to(root).as_posix(), events, frozenset(statuses), frozenset(others), actions)
