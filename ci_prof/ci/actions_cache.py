"""What a job restores from the Actions cache and saves to it. A repository has 10 GB for all its workflows."""

import os
import platform
import re
import time
from dataclasses import dataclass

from ci_prof import __version__, cache, files
from ci_prof.ci.workspace import Workspace
from ci_prof.commands import trimming
from ci_prof.github import event, job
from ci_prof.records.base import Document


@dataclass(frozen=True)
class _Group:
    """Sections of ci_prof's cache that are saved together. Of what the job did not use, `spare_bytes` are kept."""

    name: str
    sections: tuple[str, ...]
    spare_bytes: int

    @property
    def listing(self) -> str:
        """The file that names the entries as they were saved."""
        return f"saved-{self.name}.txt"

    def entries(self) -> set[str]:
        found = (path for section in self.sections for path in (cache.root() / section).glob("[!.]*"))
        return {f"{path.parent.name}/{path.name}" for path in found if path.is_dir()}


_TOOLS = _Group("tools", ("tools", "sdks", "plugins"), 1 << 30)
_WORK = _Group("work", ("exports", "runners", "observations"), 256 << 20)


class OpenedCache(Document):
    """`prefixes` start the keys that each group is saved under."""

    noun = "record of the Actions cache"

    at_s: float
    prefixes: dict[str, str]


def open_for(workspace: Workspace, job_name: str, base: str | None) -> None:
    """Sets the outputs that restore it. A machine that keeps a cache of its own between jobs gets none."""
    if _WORK.entries() and not workspace.cache_file.exists():
        return
    check = os.environ.get("CI_PROF_NAME", "")
    tools, work = _prefix(_TOOLS, job_name), _prefix(_WORK, f"{check} {job_name}")
    # GitHub prefers any cache of the pull request's to the default branch's, which after a new base is the better one.
    own_work = f"{work}{base[:12]}-" if base else f"{work}branch-"
    outputs = {"tools-key": tools, "tools-restore-keys": tools}
    outputs |= {"work-key": own_work, "work-restore-keys": f"{own_work}\n{work}branch-"}
    for group in (_TOOLS, _WORK):
        outputs[f"{group.name}-paths"] = "\n".join(
            str(cache.root() / each) for each in (*group.sections, group.listing)
        )
    at_s = OpenedCache.load(workspace.cache_file).at_s if workspace.cache_file.exists() else time.time()
    OpenedCache(at_s=at_s, prefixes={_TOOLS.name: tools, _WORK.name: own_work}).save(workspace.cache_file)
    job.set_outputs(outputs)


def close(workspace: Workspace) -> None:
    """Sets the key of each group that has gained an entry, and trims that group."""
    if event.name() == "merge_group":
        # Its branch is about to be deleted, and no other could restore from it.
        return
    opened = OpenedCache.load(workspace.cache_file)
    for group in (_TOOLS, _WORK):
        listing = cache.root() / group.listing
        if group.entries() - set(files.read_or_empty(listing).splitlines()):
            trimming.keep_recent(group.sections, time.time() - opened.at_s, group.spare_bytes)
            files.write_text(listing, text := "\n".join(sorted(group.entries())))
            job.set_outputs({f"{group.name}-key": opened.prefixes[group.name] + files.digest_value(text)[:12]})


def _prefix(group: _Group, subject: str) -> str:
    """With a digest, so that no key starts with another's prefix."""
    digest = files.digest_value([subject, __version__, platform.system(), platform.machine()])
    return "-".join(["ci_prof", group.name, *re.findall(r"\w+", subject), digest[:8], ""])
