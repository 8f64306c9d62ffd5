"""A GitHub on the loopback address, which holds requests and its own replies to GitHub's OpenAPI description."""

import base64
import contextlib
import json
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.rig import git_http, openapi

REPOSITORY = "octo/app"
ACTIONS_BOT = "github-actions[bot]"


@dataclass(frozen=True)
class Token:
    """`grants` are such as `issues=write`, and `*` stands for every scope."""

    login: str
    grants: tuple[str, ...] = ("*=write",)

    def may(self, need: str) -> bool:
        scope, level = need.split("=")
        return any(f"{name}={held}" in self.grants for name in (scope, "*") for held in (level, "write"))


TOKENS = {
    "workflow-token": Token(ACTIONS_BOT),
    "read-only-token": Token(ACTIONS_BOT, ("*=read",)),
    "personal-token": Token("maintainer"),
    "app-token": Token("perf-app[bot]"),
}


def job_token(permissions: dict[str, str]) -> str:
    return "+".join(["job", *(f"{scope}={level}" for scope, level in permissions.items())])


def _token(authorization: str) -> Token | None:
    kind, _, text = authorization.partition(" ")
    text = base64.b64decode(text).decode().partition(":")[2] if kind.lower() == "basic" else text
    return Token(ACTIONS_BOT, tuple(text.split("+"))) if text.startswith("job") else TOKENS.get(text)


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


class Server:
    """`calls` lists the operations asked for, in order. `git` is the repository to serve, as a private one."""

    def __init__(self, prefix: str, git: Path | None) -> None:
        self.prefix = prefix
        self.git = git
        self.origin = ""
        self.calls: list[str] = []
        self.violations: list[str] = []
        self._faults: list[_Fault] = []
        self._hooks: dict[str, Callable[[], object]] = {}

    def carry_out(self, operation: openapi.Operation, token: Token, query: dict, body: dict | None) -> Reply:
        raise NotImplementedError

    def stored_file(self, path: str) -> bytes:
        raise NotImplementedError

    @property
    def api_url(self) -> str:
        return self.origin + self.prefix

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

    def answer(self, method: str, target: str, headers: dict[str, str], data: bytes) -> Reply | None:
        url, token = urlsplit(target), _token(headers.get("Authorization", ""))
        if url.path.startswith("/storage/"):
            return Reply(200, self.stored_file(url.path.removeprefix("/storage/")))
        if url.path.startswith(f"/{REPOSITORY}.git/"):
            if not (token and token.may("contents=write" if "git-receive-pack" in target else "contents=read")):
                return Reply(403, "Permission denied")
            described, content = git_http.answer(self.git, method, target.partition(".git")[2], headers, data)
            return Reply(200, content, described)
        body = json.loads(data) if data else None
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
            reply = self.carry_out(operation, token, query, body) if token else error(401, "Bad credentials")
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


class _Handler(BaseHTTPRequestHandler):
    def _answer(self) -> None:
        github = self.server.github
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            reply = github.answer(self.command, self.path, self.headers, data)
        except Exception:
            # The client would take the dropped connection for a passing fault, and try again.
            github.violations.append(traceback.format_exc())
            raise
        if reply is None:
            return
        is_text = isinstance(reply.body, str)
        payload = b"" if reply.body is None else reply.body
        if not isinstance(payload, bytes):
            payload = (payload if is_text else json.dumps(payload)).encode()
        self.send_response(reply.status)
        content = {"Content-Type": "text/html" if is_text else "application/json", "Content-Length": str(len(payload))}
        for name, value in (content | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _answer

    def log_message(self, *_) -> None:
        pass
