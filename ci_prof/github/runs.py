"""A workflow run through the API: its jobs, and its artifacts while it is still running."""

import contextlib
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import requests
from github import Github, GithubException
from github.Artifact import Artifact as Listed
from github.PaginatedList import PaginatedList
from github.WorkflowJob import WorkflowJob

from ci_prof.errors import InputError
from ci_prof.github import api, queueing

MAX_ARTIFACT_BYTES = 1 << 30
_PERMISSION = "actions: read"


@dataclass(frozen=True)
class Artifact:
    name: str
    url: str


@dataclass(frozen=True)
class Archive:
    """An artifact's files. They are asked for by name and read into memory, so no name in it is ever a path."""

    name: str
    content: zipfile.ZipFile

    def read(self, member: str, max_bytes: int) -> bytes | None:
        try:
            with self.content.open(member) as stream:
                data = stream.read(max_bytes + 1)
        except KeyError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{member} of the artifact {self.name} is damaged. Run its job again.", str(error)
            ) from None
        if len(data) > max_bytes:
            raise InputError(f"{member} of the artifact {self.name} is over the limit of {max_bytes:,} bytes.")
        return data


class WorkflowRun:
    def __init__(self, client: Github, repository: str, run_id: int) -> None:
        # PyGithub's own methods would first fetch the run, for these two addresses.
        self._requester, self._url = client.requester, f"/repos/{repository}/actions/runs/{run_id}"
        self._repository, self._subject = repository, f"workflow run {run_id} of {repository}"

    def jobs(self) -> dict[str, str]:
        """The status of each job by its name, such as `queued` or `completed`."""

        def listed() -> dict[str, str]:
            every = PaginatedList(WorkflowJob, self._requester, f"{self._url}/jobs", None, list_item="jobs")
            return {job.name: job.status for job in every}

        return api.persist(listed, self._subject, _PERMISSION)

    def repositorys_jobs(self) -> queueing.Queue:
        return api.persist(lambda: queueing.read(self._requester, self._repository), self._subject, _PERMISSION)

    def artifacts(self) -> dict[str, Artifact]:
        def listed() -> dict[str, Artifact]:
            found = PaginatedList(Listed, self._requester, f"{self._url}/artifacts", None, list_item="artifacts")
            # A run that was run again may list a name twice. Ids are not in the order of time.
            every = sorted(found, key=lambda each: each.created_at.timestamp() if each.created_at else 0)
            return {each.name: Artifact(each.name, each.archive_download_url) for each in every if not each.expired}

        return api.persist(listed, self._subject, _PERMISSION)

    @contextlib.contextmanager
    def opened(self, artifact: Artifact) -> Iterator[Archive]:
        with tempfile.TemporaryFile() as file:
            api.persist(lambda: _download(artifact, file), f"the artifact {artifact.name}", _PERMISSION)
            try:
                content = zipfile.ZipFile(file)
            except (zipfile.BadZipFile, NotImplementedError, ValueError):
                raise InputError(f"The artifact {artifact.name} is no zip file. Run its job again.") from None
            with content:
                yield Archive(artifact.name, content)


def _download(artifact: Artifact, file: IO[bytes]) -> None:
    """PyGithub cannot. The reply redirects to another host, to which requests does not pass the token."""
    file.seek(0)
    file.truncate()
    headers = {"Authorization": f"Bearer {api.read_token()}"}
    with requests.get(artifact.url, headers=headers, stream=True, timeout=api.REQUEST_TIMEOUT_S) as reply:
        if not reply.ok:
            raise GithubException(reply.status_code, None, {key.lower(): text for key, text in reply.headers.items()})
        for chunk in reply.iter_content(1 << 20):
            file.write(chunk)
            if file.tell() > MAX_ARTIFACT_BYTES:
                raise InputError(f"The artifact {artifact.name} is over the limit of {MAX_ARTIFACT_BYTES:,} bytes.")


def head_of(client: Github, repository: str, pull_request: int) -> tuple[str, str | None]:
    """A pull request's newest commit, and the repository that it comes from."""

    def ask() -> tuple[str, str | None]:
        head = client.get_repo(repository).get_pull(pull_request).head
        return head.sha, head.repo.full_name if head.repo else None

    return api.persist(ask, f"pull request {pull_request} of {repository}", "pull-requests: read")
