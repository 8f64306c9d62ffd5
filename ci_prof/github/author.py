"""Whether a comment or an issue was written with the token that ci_prof has."""

from functools import cached_property

from github import Github, GithubException

from ci_prof.github import api

ACTIONS_BOT = "github-actions[bot]"


class Author:
    def __init__(self, client: Github) -> None:
        self._client = client
        self._login: str | None = None

    def wrote_as(self, login: str) -> None:
        """Having written something saves asking who we are."""
        self._login = login

    def is_own(self, login: str) -> bool:
        if own := self._login or self._user_login:
            return login == own
        return login == ACTIONS_BOT or (login.endswith("[bot]") and login == self._app_login)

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
