"""The issues that nightly sweeps keep: one for each range of commits."""

import re
from dataclasses import dataclass

from github import Github
from github.Issue import Issue

from ci_prof import files
from ci_prof.github import api
from ci_prof.github.author import Author

LABEL = "ci_prof"
MAX_TITLE_CHARS = 200
# A body has 65,536 characters, and a marker takes 9 for each of up to 2,000 cases.
MAX_TEXT_CHARS = 45_000
_MARKER = re.compile(
    r'<!-- ci_prof suite="(?P<suite>[^"]+)" range=(?P<good>[0-9a-f]+)\.\.(?P<bad>[0-9a-f]+) '
    r"cases=(?P<cases>[0-9a-f,]*) -->"
)


def key_of(case_id: str) -> str:
    return files.digest_value(case_id)[:8]


@dataclass(frozen=True)
class Filed:
    """An issue that has cases left. If it is closed, then a person has closed it."""

    good: str
    bad: str
    keys: frozenset[str]
    issue: Issue

    @property
    def is_open(self) -> bool:
        return self.issue.state == "open"


class Tracker:
    """Every change reads first, so that a call which failed after it took effect can be repeated."""

    def __init__(self, client: Github, repository: str, suite: str) -> None:
        self._author, self._repository, self._suite = Author(client), client.get_repo(repository), suite
        self._subject = f"the issues of {repository}"

    def filed(self) -> list[Filed]:
        return api.persist(self._list, self._subject, "issues: write")

    def file(self, good: str, bad: str, keys: frozenset[str], title: str, text: str) -> str:
        """Opens the range's issue, or brings it up to date. Returns its address."""
        body = self._marker(good, bad, keys) + text

        def settle() -> str:
            own = next((each.issue for each in self._list() if (each.good, each.bad) == (good, bad)), None)
            if own is None:
                own = self._repository.create_issue(title[:MAX_TITLE_CHARS], body, labels=[LABEL])
            elif own.body != body:
                own.edit(body=body)
            return own.html_url

        return api.persist(settle, self._subject, "issues: write")

    def close(self, filed: Filed, why: str) -> None:
        """With a comment, since an edit notifies nobody."""
        body = _MARKER.sub(self._marker(filed.good, filed.bad, frozenset()).strip(), filed.issue.body, count=1)

        def settle() -> None:
            if filed.is_open and not any(each.body == why for each in filed.issue.get_comments()):
                filed.issue.create_comment(why)
            filed.issue.edit(body=body, state="closed")

        api.persist(settle, self._subject, "issues: write")

    def _marker(self, good: str, bad: str, keys: frozenset[str]) -> str:
        return f'<!-- ci_prof suite="{self._suite}" range={good}..{bad} cases={",".join(sorted(keys))} -->\n'

    def _list(self) -> list[Filed]:
        found = []
        for issue in self._repository.get_issues(state="all", labels=[LABEL]):
            marker = _MARKER.match(issue.body or "")
            is_live = marker and marker["suite"] == self._suite and marker["cases"]
            if marker and is_live and issue.user and self._author.is_own(issue.user.login):
                found.append(Filed(marker["good"], marker["bad"], frozenset(marker["cases"].split(",")), issue))
        return found
