"""A repository's settings, as GitHub's API shows them to a token."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from github import Github, GithubException

from ci_prof.errors import PublishError
from ci_prof.github import api

_PAGE = 100


class HiddenError(PublishError):
    """The token may not read this setting. GitHub answers 403 or 404 for that."""


@dataclass(frozen=True)
class Settings:
    client: Github
    repository: str

    def read(self, path: str = "", **query: int) -> Any:
        def ask() -> Any:
            try:
                return self.client.requester.requestJsonAndCheck("GET", f"/repos/{self.repository}{path}", query)[1]
            except GithubException as error:
                if path and (error.status == 404 or api.is_forbidden(error)):
                    raise HiddenError(
                        f"The token may not read {path.removeprefix('/')}. Use an administrator's."
                    ) from None
                raise

        return api.persist(ask, f"the repository {self.repository}", "metadata: read")

    def listed(self, path: str, key: str | None = None) -> list[Any]:
        """All pages. `key` names the list, where a page is an object."""
        found: list[Any] = []
        while True:
            page = self.read(path, per_page=_PAGE, page=len(found) // _PAGE + 1)
            found += (items := page[key] if key else page)
            if len(items) < _PAGE:
                return found

    def rules(self, branch: str) -> list[Any]:
        """Of rulesets. A private repository on the free plan can have none, and GitHub refuses the question."""
        try:
            return self.listed(f"/rules/branches/{quote(branch, safe='')}")
        except HiddenError:
            return []

    def protection(self, branch: str) -> dict[str, Any]:
        """Of a classic rule. It is empty if none protects the branch."""
        found = self.read(f"/branches/{quote(branch, safe='')}")["protection"]
        return dict(found) if found.get("enabled") else {}
