"""The connection to GitHub's API: which failures are tried again, for how long, and what the others mean."""

import os
import re
from collections.abc import Callable
from time import sleep, time
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from github import Auth, BadAttributeException, Github, GithubException, RateLimitExceededException

from ci_prof import progress
from ci_prof.errors import InputError, PublishError

T = TypeVar("T")

REQUEST_TIMEOUT_S = 30
RETRY_PAUSES_S = (2, 5, 15)
MAX_RATE_LIMIT_WAIT_S = 180
MAX_RATE_LIMIT_WAITS = 5
# GitHub asks for a minute when a limit names no time.
DEFAULT_RATE_LIMIT_WAIT_S = 60


class ForbiddenError(PublishError):
    """The token is valid, and may not do this."""


class TransientError(PublishError):
    """Starting again may well succeed."""


def read_token() -> str:
    token = os.environ.get("GITHUB_TOKEN", "").strip()
    if not token:
        raise InputError("GITHUB_TOKEN is not set. Set it to a token that may comment, or pass --no-comment.")
    # Checked here because the HTTP library's own complaint would print the token.
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError("GITHUB_TOKEN holds spaces or characters that no token has. Set it again.")
    return token


def connect() -> Github:
    # PyGithub's own retry repeats a POST that may have been carried out, and waits on a rate limit without bound.
    return Github(
        auth=Auth.Token(read_token()),
        base_url=_api_url(),
        timeout=REQUEST_TIMEOUT_S,
        per_page=100,
        lazy=True,
        retry=None,
        seconds_between_requests=None,
        seconds_between_writes=None,
    )


def is_forbidden(error: GithubException) -> bool:
    return error.status == 403 and _rate_limit_wait_s(error) is None


def persist(work: Callable[[], T], subject: str, permission: str = "pull-requests: write") -> T:
    """Call `work` until it succeeds, within bounds. It is repeated whole, so it must read before it writes."""
    pauses_s = iter(RETRY_PAUSES_S)
    waits_s: list[float] = []
    while True:
        try:
            return work()
        except GithubException as error:
            if (wait_s := _rate_limit_wait_s(error)) is not None:
                waits_s.append(wait_s)
                _wait_out_rate_limit(waits_s)
                continue
            if error.status < 500:
                raise _refusal(error, subject, permission) from None
            problem = f"GitHub answered with status {error.status}"
        except TransientError as error:
            problem = error.message
        except requests.exceptions.SSLError as error:
            raise PublishError(
                f"No secure connection to {_api_url()}. If it has a private certificate, set REQUESTS_CA_BUNDLE.",
                str(error),
            ) from None
        except requests.RequestException as error:
            problem = f"{_api_url()} did not answer ({type(error).__name__})"
        # PyGithub raises these for replies that are not the API's, and for redirects to another host.
        except (BadAttributeException, RuntimeError, TypeError, ValueError) as error:
            raise PublishError(
                f"{_api_url()} does not answer as GitHub's API does. Check GITHUB_API_URL.", str(error)[:300]
            ) from None
        if (pause_s := next(pauses_s, None)) is None:
            raise PublishError(f"Could not reach {subject} in {len(RETRY_PAUSES_S) + 1} tries: {problem}. Try later.")
        progress.step(f"{problem}; trying again in {pause_s} s")
        sleep(pause_s)


def _api_url() -> str:
    url = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"GITHUB_API_URL is {url!r}, which is not a web address. Write it as https://HOST/api/v3.")
    return url


def _rate_limit_wait_s(error: GithubException) -> float | None:
    """How long GitHub wants us to wait, or None if the error is not a rate limit."""
    if error.status not in (403, 429):
        return None
    headers = error.headers or {}
    if (after := headers.get("retry-after", "")).isdecimal():
        return max(1, int(after))
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(0, int(reset) - time()) + 1
    if error.status == 429 or isinstance(error, RateLimitExceededException):
        return DEFAULT_RATE_LIMIT_WAIT_S
    return None


def _wait_out_rate_limit(waits_s: list[float]) -> None:
    if sum(waits_s) > MAX_RATE_LIMIT_WAIT_S or len(waits_s) > MAX_RATE_LIMIT_WAITS:
        raise PublishError(
            f"GitHub's rate limit holds for another {waits_s[-1]:.0f} s, and ci_prof waits at most "
            f"{MAX_RATE_LIMIT_WAIT_S} s in all. Publish again later."
        )
    progress.step(f"Waiting {waits_s[-1]:.0f} s for GitHub's rate limit")
    sleep(waits_s[-1])


def _refusal(error: GithubException, subject: str, permission: str) -> PublishError:
    message = error.data.get("message") if isinstance(error.data, dict) else None
    said = " ".join(str(message or "no reason given").split())[:200]
    if error.status == 401:
        return PublishError(f"GitHub rejected the token ({said}). Check that GITHUB_TOKEN has not expired.")
    if error.status == 403:
        return ForbiddenError(
            f"The token may not use {subject} ({said}). It needs the permission `{permission}`. Pull requests from "
            "forks get only a read-only one."
        )
    if error.status in (404, 410):
        return PublishError(f"GitHub cannot find {subject}. Check its name and number, and that the token may read it.")
    return PublishError(
        f"GitHub refused a request about {subject} with status {error.status} ({said}). "
        "Publish with --no-comment to get the job summary alone.",
        str(error.data)[:1000],
    )
