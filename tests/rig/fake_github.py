"""A GitHub on the loopback address, which holds requests and its own replies to GitHub's OpenAPI description."""

import contextlib
import itertools
import json
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.rig import openapi

REPOSITORY = "octo/app"
PULL_REQUEST = 7
ACTIONS_BOT = "github-actions[bot]"
# Rules that the description lacks.
MAX_COMMENT_CHARS = 65_536
MAX_PER_PAGE = 100

_TIME = "2026-01-01T00:00:00Z"
_USER_LINKS = "avatar events followers following gists html organizations received_events repos starred subscriptions"


@dataclass(frozen=True)
class Token:
    login: str
    may_write: bool = True


TOKENS = {
    "workflow-token": Token(ACTIONS_BOT),
    "read-only-token": Token(ACTIONS_BOT, may_write=False),
    "personal-token": Token("maintainer"),
    "app-token": Token("perf-app[bot]"),
}


@dataclass
class Comment:
    id: int
    author: str | None
    body: str


@dataclass
class Reply:
    """Text is sent as it is, like a proxy's error page; anything else as JSON."""

    status: int
    body: object = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class _Fault:
    operation: str
    reply: Reply | None
    times: int
    after_effect: bool


def error(status: int, message: str, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, {"message": message, "documentation_url": "https://docs.github.com/rest"}, headers or {})


class FakeGitHub:
    """One repository with one pull request. `calls` lists the operations asked for, in order."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.origin = ""
        self.comments: list[Comment] = []
        self.calls: list[str] = []
        self.violations: list[str] = []
        self._ids = itertools.count(1000)
        self._faults: list[_Fault] = []
        self._hooks: dict[str, Callable[[], object]] = {}

    @property
    def api_url(self) -> str:
        return self.origin + self.prefix

    def add_comment(self, author: str | None, body: str) -> Comment:
        self.comments.append(Comment(next(self._ids), author, body))
        return self.comments[-1]

    def fail(self, operation: str, reply: Reply | None, *, times: int = 1, after_effect: bool = False) -> None:
        """Answer the next calls with `reply`, or hang up if it is None, before or after carrying them out."""
        self._faults.append(_Fault(operation, reply, times, after_effect))

    def before(self, operation: str, hook: Callable[[], object]) -> None:
        """Call `hook` once, just before the operation is carried out: what another client did meanwhile."""
        self._hooks[operation] = hook

    @contextlib.contextmanager
    def serving(self, listener: socket.socket | None = None) -> Iterator[None]:
        """Serve on `listener`, or on a free port. Fails at the end if anything broke the description."""
        with listener or socket.create_server(("127.0.0.1", 0)) as listening:
            server = HTTPServer(listening.getsockname(), _Handler, bind_and_activate=False)
            server.socket.close()
            server.socket, server.github = listening, self
            self.origin = "http://{}:{}".format(*listening.getsockname())
            thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
            thread.start()
            try:
                yield
            finally:
                server.shutdown()
                thread.join()
        assert not self.violations, "\n".join(self.violations)

    def answer(self, method: str, target: str, authorization: str, body: object) -> Reply | None:
        url = urlsplit(target)
        token = TOKENS.get(authorization.partition(" ")[2])
        if (method, url.path) == ("POST", self.prefix.removesuffix("/v3") + "/graphql") and token:
            return self._graphql(token, body)
        operation = url.path.startswith(self.prefix) and openapi.find_operation(method, url.path[len(self.prefix) :])
        if not operation:
            self.violations.append(f"{method} {url.path} is not in the description")
            return error(404, "Not Found")
        self.calls.append(operation.id)
        query = dict(parse_qsl(url.query))
        if problems := operation.request_problems(query, body):
            self.violations += [f"{operation.id} request: {problem}" for problem in problems]
            return error(422, "Invalid request.")
        if hook := self._hooks.pop(operation.id, None):
            hook()
        fault = next((fault for fault in self._faults if fault.operation == operation.id and fault.times), None)
        if fault is None or fault.after_effect:
            reply = self._carry_out(operation, token, query, body)
            problems = operation.reply_problems(reply.status, reply.body)
            self.violations += [f"{operation.id} reply: {problem}" for problem in problems]
        if fault:
            fault.times -= 1
            return fault.reply
        return reply

    def _graphql(self, token: Token, body: dict) -> Reply:
        self.calls.append("graphql")
        if "".join(body["query"].split()) != "query{viewer{login}}":
            self.violations.append(f"unknown GraphQL query {body['query']}")
        return Reply(200, {"data": {"viewer": {"login": token.login}}})

    def _carry_out(self, operation: openapi.Operation, token: Token | None, query: dict, body: dict | None) -> Reply:
        if token is None:
            return error(401, "Bad credentials")
        forbidden = error(403, "Resource not accessible by integration")
        if operation.id == "users/get-authenticated":
            return forbidden if token.login.endswith("[bot]") else Reply(200, self._profile(token.login))
        path = operation.path_values
        if (
            f"{path['owner']}/{path['repo']}" != REPOSITORY
            or int(path.get("issue_number", PULL_REQUEST)) != PULL_REQUEST
        ):
            return error(404, "Not Found")
        if operation.id == "issues/list-comments":
            return self._page(int(query.get("page", 1)), min(int(query.get("per_page", 30)), MAX_PER_PAGE))
        if not token.may_write:
            return forbidden
        if body and not 0 < len(body["body"].strip()) <= MAX_COMMENT_CHARS:
            return error(422, "Validation Failed")
        if operation.id == "issues/create-comment":
            return Reply(201, self._comment(self.add_comment(token.login, body["body"])))
        # As on GitHub, write access is enough to edit or delete anyone's comment.
        comment = next((comment for comment in self.comments if comment.id == int(path["comment_id"])), None)
        if comment is None:
            return error(404, "Not Found")
        if operation.id == "issues/delete-comment":
            self.comments.remove(comment)
            return Reply(204)
        comment.body = body["body"]
        return Reply(200, self._comment(comment))

    def _page(self, page: int, size: int) -> Reply:
        reply = Reply(200, [self._comment(comment) for comment in self.comments[(page - 1) * size : page * size]])
        if page * size < len(self.comments):
            url = f"{self.api_url}/repos/{REPOSITORY}/issues/{PULL_REQUEST}/comments?per_page={size}&page={page + 1}"
            reply.headers["Link"] = f'<{url}>; rel="next"'
        return reply

    def comment_url(self, comment: Comment) -> str:
        return f"{self.origin}/{REPOSITORY}/pull/{PULL_REQUEST}#issuecomment-{comment.id}"

    def _comment(self, comment: Comment) -> dict:
        return {
            "id": comment.id,
            "node_id": f"IC_{comment.id}",
            "url": f"{self.api_url}/repos/{REPOSITORY}/issues/comments/{comment.id}",
            "html_url": self.comment_url(comment),
            "issue_url": f"{self.api_url}/repos/{REPOSITORY}/issues/{PULL_REQUEST}",
            "body": comment.body,
            "user": comment.author and self._user(comment.author),
            "created_at": _TIME,
            "updated_at": _TIME,
        }

    def _user(self, login: str) -> dict:
        url = f"{self.api_url}/users/{login}"
        return {f"{link}_url": f"{url}/{link}" for link in _USER_LINKS.split()} | {
            "login": login,
            "id": sum(login.encode()),
            "node_id": f"U_{login}",
            "url": url,
            "gravatar_id": "",
            "type": "Bot" if login.endswith("[bot]") else "User",
            "site_admin": False,
        }

    def _profile(self, login: str) -> dict:
        return (
            self._user(login)
            | dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"])
            | dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0)
            | dict.fromkeys(["created_at", "updated_at"], _TIME)
        )


class _Handler(BaseHTTPRequestHandler):
    def _answer(self) -> None:
        github = self.server.github
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            body = json.loads(data) if data else None
            reply = github.answer(self.command, self.path, self.headers.get("Authorization", ""), body)
        except Exception:
            # The client would take the dropped connection for a passing fault, and try again.
            github.violations.append(traceback.format_exc())
            raise
        if reply is None:
            return
        is_text = isinstance(reply.body, str)
        payload = b"" if reply.body is None else (reply.body if is_text else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        content = {"Content-Type": "text/html" if is_text else "application/json", "Content-Length": str(len(payload))}
        for name, value in (content | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _answer

    def log_message(self, *_) -> None:
        pass
