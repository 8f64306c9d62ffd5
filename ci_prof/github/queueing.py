"""What a repository's unfinished runs tell of its runners. A workflow's token may not list the runners themselves."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from github.Requester import Requester
from pydantic import AwareDatetime

from ci_prof.records.base import Record

# Each costs a call.
_RUNS_READ = 4
# GitHub cancels a job that has queued for a day, so an older one is stuck, and tells nothing.
_LONGEST_QUEUE_S = 24 * 3600
# Every self-hosted runner has some of these.
_COMMON_LABELS = frozenset({"self-hosted", "linux", "macos", "windows", "x64", "arm", "arm64"})


class _Job(Record):
    status: str
    labels: tuple[str, ...]
    runner_name: str | None = None
    created_at: AwareDatetime
    completed_at: AwareDatetime | None = None


@dataclass(frozen=True)
class Queue:
    jobs: tuple[_Job, ...]

    def is_busy(self, labels: Collection[str], within_s: float) -> bool:
        """Whether a runner that may have those labels has a job, or has just had one."""
        wanted = _lowered(labels)
        for job in (job for job in self.jobs if job.status == "in_progress" or job.runner_name):
            asked = _lowered(job.labels)
            may_be_it = (wanted & asked) - _COMMON_LABELS or (asked and (asked <= wanted or wanted <= asked))
            if may_be_it and (job.completed_at is None or _age_s(job.completed_at) < within_s):
                return True
        return False

    def longest_queued_s(self, labels: Collection[str]) -> float:
        """Among the jobs that any runner with those labels could take."""
        queued = (job for job in self.jobs if job.status == "queued" and job.labels)
        ages = (_age_s(job.created_at) for job in queued if _lowered(job.labels) <= _lowered(labels))
        return max((age for age in ages if age < _LONGEST_QUEUE_S), default=0)


def read(requester: Requester, repository: str) -> Queue:
    """From the oldest runs, since runners take jobs in the order of their coming."""
    url, jobs = f"/repos/{repository}/actions/runs", list[_Job]()
    for status in ("in_progress", "queued"):
        _, listed = requester.requestJsonAndCheck("GET", url, {"status": status, "per_page": 100})
        ages = {run["id"]: _age_s(datetime.fromisoformat(run["created_at"])) for run in listed["workflow_runs"]}
        live = sorted((run for run in ages if ages[run] < _LONGEST_QUEUE_S), key=lambda run: -ages[run])
        for run in live[:_RUNS_READ]:
            _, own = requester.requestJsonAndCheck("GET", f"{url}/{run}/jobs", {"per_page": 100})
            jobs += map(_Job.model_validate, own["jobs"])
    return Queue(tuple(jobs))


def _lowered(labels: Collection[str]) -> frozenset[str]:
    return frozenset(label.lower() for label in labels)


def _age_s(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()
