"""The one comment that a suite keeps on a pull request."""

import contextlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from github import Github, GithubException, UnknownObjectException
from github.IssueComment import IssueComment

from ci_prof.github import api
from ci_prof.github.event import Run

MAX_COMMENT_CHARS = 65_536
# What a report may take up, leaving room for the marker.
MAX_TEXT_CHARS = MAX_COMMENT_CHARS - 256
ACTIONS_BOT = "github-actions[bot]"

_NO_RUN = Run(0, 0)
_MARKER = re.compile(r'<!-- ci_prof suite="(?P<suite>[^"]+)" run=(?P<id>[0-9]{1,20})\.(?P<attempt>[0-9]{1,20}) -->')

Outcome = Literal["created", "updated", "superseded"]


@dataclass(frozen=True)
class Posted:
    outcome: Outcome
    url: str


@dataclass(frozen=True)
class _Marked:
    comment: IssueComment
    run: Run


def post(repository: str, pull_request: int, *, suite: str, text: str, run: Run | None) -> Posted:
    """Make `text` the suite's only comment, unless a later run has already reported."""
    with api.connect() as client:
        thread = _Thread(client, repository, pull_request, suite)
        return api.persist(lambda: thread.settle(text, run), f"pull request {pull_request} of {repository}")


class _Thread:
    def __init__(self, client: Github, repository: str, pull_request: int, suite: str) -> None:
        self._client = client
        self._issue = client.get_repo(repository).get_issue(pull_request)
        self._suite = suite
        self._has_posted = False

    def settle(self, text: str, run: Run | None) -> Posted:
        found = self._own_comments()
        if not found:
            self._has_posted = True
            created = self._issue.create_comment(self._body(text, run or _NO_RUN))
            # GitHub has no "create unless present", so look again for a comment that was posted at the same time.
            others = [marked for marked in self._own_comments(created) if marked.comment.id != created.id]
            found = [*others, _Marked(created, run or _NO_RUN)]
        # Every run keeps the same one, the oldest, so two that tidy up at once cannot delete both.
        kept, *duplicates = sorted((marked.comment for marked in found), key=lambda comment: comment.id)
        latest = max(found, key=lambda marked: marked.run)
        superseded = run is not None and latest.run > run
        # Outside a workflow there is no run; taking over the latest one's place keeps older runs out.
        body = latest.comment.body if superseded else self._body(text, run or latest.run)
        if kept.body != body:
            try:
                kept.edit(body)
            except UnknownObjectException:
                raise api.TransientError("The comment was deleted while it was being updated") from None
        for duplicate in duplicates:
            with contextlib.suppress(UnknownObjectException):
                duplicate.delete()
        return Posted("superseded" if superseded else "created" if self._has_posted else "updated", kept.html_url)

    def _body(self, text: str, run: Run) -> str:
        return f'<!-- ci_prof suite="{self._suite}" run={run.id}.{run.attempt} -->\n{text}'.rstrip()

    def _own_comments(self, sample: IssueComment | None = None) -> list[_Marked]:
        """`sample` is a comment known to be ours, which saves asking who we are."""
        found = []
        for comment in self._issue.get_comments():
            # Only at the very start: a reply that quotes the comment carries the marker too.
            marker = _MARKER.match(comment.body or "")
            # A deleted account's comment has no user.
            if marker and marker["suite"] == self._suite and comment.user:
                author = comment.user.login
                if author == sample.user.login if sample else self._is_own(author):
                    found.append(_Marked(comment, Run(int(marker["id"]), int(marker["attempt"]))))
        return found

    def _is_own(self, author: str) -> bool:
        if self._user_login is not None:
            return author == self._user_login
        return author == ACTIONS_BOT or (author.endswith("[bot]") and author == self._app_login)

    @cached_property
    def _user_login(self) -> str | None:
        """The owner of a personal token. The tokens of workflows and apps belong to no user, and are refused."""
        try:
            return self._client.get_user().login
        except GithubException as error:
            if api.is_forbidden(error):
                return None
            raise

    @cached_property
    def _app_login(self) -> str:
        # The REST API has no way for an app's installation token to learn its own name.
        _, reply = self._client.requester.graphql_query("query { viewer { login } }", {})
        return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"
