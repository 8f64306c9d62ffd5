"""One repository on GitHub: its pull request, issues and workflow runs, and what each token may do with them."""

import itertools
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.rig import openapi
from tests.rig.github_server import REPOSITORY, Reply, Server, Token, error

PULL_REQUEST = 7
# Rules that the description lacks.
MAX_COMMENT_CHARS = 65_536
MAX_PER_PAGE = 100
_FIRST_OTHER_RUN = 9000

_NEEDS = {
    "actions/cancel-workflow-run": "actions=write",
    "actions/download-artifact": "actions=read",
    "actions/list-jobs-for-workflow-run": "actions=read",
    "actions/list-workflow-run-artifacts": "actions=read",
    "actions/list-workflow-runs-for-repo": "actions=read",
    "issues/create": "issues=write",
    "issues/list-for-repo": "issues=read",
    "issues/update": "issues=write",
    "pulls/get": "pull-requests=read",
}


@dataclass
class Comment:
    id: int
    author: str | None
    body: str


@dataclass
class Issue:
    number: int
    author: str
    title: str
    body: str
    labels: list[str]
    state: str = "open"
    comments: list[Comment] = field(default_factory=list)


@dataclass
class OtherJob:
    status: str
    labels: list[str]
    age_s: float = 0


class FakeGitHub(Server):
    """`comments` are the pull request's, and `head` is its commit and the repository that it comes from.

    A run's artifacts are the files `artifacts`/RUN/NAME.zip, or NAME~N.zip for a name that is listed twice. `jobs` has
    the status of each job that a test names, and `other_runs` the one job of each other unfinished run.
    """

    def __init__(self, prefix: str = "", *, git: Path | None = None, artifacts: Path | None = None) -> None:
        super().__init__(prefix, git)
        self.artifacts = artifacts
        self.comments: list[Comment] = []
        self.issues: list[Issue] = []
        self.jobs: dict[str, str] = {}
        self.other_runs: list[OtherJob] = []
        self.cancelled: list[int] = []
        self.head = ("0" * 40, REPOSITORY)
        self._ids = itertools.count(1000)
        self._downloads: list[Path] = []

    def add_comment(self, author: str | None, body: str) -> Comment:
        self.comments.append(Comment(next(self._ids), author, body))
        return self.comments[-1]

    def comment_url(self, comment: Comment) -> str:
        return f"{self.origin}/{REPOSITORY}/pull/{PULL_REQUEST}#issuecomment-{comment.id}"

    def stored_file(self, path: str) -> bytes:
        return self._downloads[int(path)].read_bytes()

    def carry_out(self, operation: openapi.Operation, token: Token, query: dict, body: dict | None) -> Reply:
        forbidden, path = error(403, "Resource not accessible by integration"), operation.path_values
        if operation.id == "users/get-authenticated":
            return forbidden if token.login.endswith("[bot]") else Reply(200, _user(token.login, "public-user"))
        number = int(path.get("issue_number") or path.get("pull_number") or PULL_REQUEST)
        issue = next((issue for issue in self.issues if issue.number == number), None)
        if f"{path['owner']}/{path['repo']}" != REPOSITORY or not (issue or number == PULL_REQUEST):
            return error(404, "Not Found")
        level = "read" if operation.id == "issues/list-comments" else "write"
        if not token.may(_NEEDS.get(operation.id) or f"{'issues' if issue else 'pull-requests'}={level}"):
            return forbidden
        if body and "body" in body and not 0 < len(body["body"].strip()) <= MAX_COMMENT_CHARS:
            return error(422, "Validation Failed")
        if operation.id.startswith("actions/"):
            return self._about_a_run(operation.id, path, query)
        if "comment" in operation.id:
            return self._about_comments(operation, issue.comments if issue else self.comments, token, query, body)
        if operation.id == "pulls/get":
            head = {"sha": self.head[0], "repo": {"full_name": self.head[1]}}
            return Reply(200, openapi.least("pull-request", number=number, head=head))
        return self._about_issues(operation.id, issue, token, query, body)

    def _about_comments(self, operation, comments: list[Comment], token: Token, query: dict, body: dict) -> Reply:
        if operation.id == "issues/list-comments":
            path = f"issues/{operation.path_values['issue_number']}/comments"
            return self._page(comments, self._comment, path, query)
        if operation.id == "issues/create-comment":
            comments.append(Comment(next(self._ids), token.login, body["body"]))
            return Reply(201, self._comment(comments[-1]))
        # As on GitHub, write access is enough to edit or delete anyone's comment.
        comment = next((each for each in comments if each.id == int(operation.path_values["comment_id"])), None)
        if comment is None:
            return error(404, "Not Found")
        if operation.id == "issues/delete-comment":
            comments.remove(comment)
            return Reply(204)
        comment.body = body["body"]
        return Reply(200, self._comment(comment))

    def _about_issues(self, operation: str, issue: Issue | None, token: Token, query: dict, body: dict) -> Reply:
        if operation == "issues/list-for-repo":
            wanted = [
                i for i in self.issues if query.get("state", "open") in ("all", i.state) and query["labels"] in i.labels
            ]
            return self._page(wanted[::-1], self._issue, "issues", query)
        if operation == "issues/create":
            self.issues.append(Issue(next(self._ids), token.login, body["title"], body["body"], body.get("labels", [])))
            return Reply(201, self._issue(self.issues[-1]))
        vars(issue).update(body)
        return Reply(200, self._issue(issue))

    def _about_a_run(self, operation: str, path: dict, query: dict) -> Reply:
        others = dict(enumerate(self.other_runs, _FIRST_OTHER_RUN))
        if operation == "actions/list-workflow-runs-for-repo":
            runs = [
                openapi.least("workflow-run", id=number, created_at=_moment(time.time() - job.age_s))
                for number, job in others.items()
                if job.status == query["status"]
            ]
            return Reply(200, {"total_count": len(runs), "workflow_runs": runs})
        if job := others.get(int(path.get("run_id", 0))):
            known = {"status": job.status, "labels": job.labels, "created_at": _moment(time.time() - job.age_s)}
            return Reply(200, {"total_count": 1, "jobs": [openapi.least("job", **known)]})
        if operation == "actions/cancel-workflow-run":
            self.cancelled.append(int(path["run_id"]))
            return Reply(202, {})
        if operation == "actions/download-artifact":
            return Reply(302, None, {"Location": f"{self.origin}/storage/{path['artifact_id']}"})
        if operation == "actions/list-jobs-for-workflow-run":
            jobs = [openapi.least("job", name=name, status=status) for name, status in self.jobs.items()]
            return Reply(200, {"total_count": len(jobs), "jobs": jobs})
        listed = []
        # The newest gets the lowest id, since GitHub's are not in the order of time.
        for file in sorted((self.artifacts / path["run_id"]).glob("*.zip"), key=lambda file: -file.stat().st_mtime):
            url = f"{self.api_url}/repos/{REPOSITORY}/actions/artifacts/{len(self._downloads)}"
            links = {"url": url, "archive_download_url": f"{url}/zip"}
            known = {"name": file.stem.partition("~")[0], "created_at": _moment(file.stat().st_mtime)}
            listed.append(openapi.least("artifact", id=len(self._downloads), **known, **links))
            self._downloads.append(file)
        return Reply(200, {"total_count": len(listed), "artifacts": listed})

    def _page(self, items: list, describe, path: str, query: dict) -> Reply:
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), MAX_PER_PAGE)
        reply = Reply(200, list(map(describe, items[(page - 1) * size : page * size])))
        if page * size < len(items):
            following = "&".join(f"{key}={value}" for key, value in (query | {"page": page + 1}).items())
            reply.headers["Link"] = f'<{self.api_url}/repos/{REPOSITORY}/{path}?{following}>; rel="next"'
        return reply

    def _comment(self, comment: Comment) -> dict:
        url = f"{self.api_url}/repos/{REPOSITORY}/issues/comments/{comment.id}"
        known = {"id": comment.id, "body": comment.body, "url": url, "html_url": self.comment_url(comment)}
        return openapi.least("issue-comment", **known, user=comment.author and _user(comment.author))

    def _issue(self, issue: Issue) -> dict:
        path = f"{REPOSITORY}/issues/{issue.number}"
        links = {"url": f"{self.api_url}/repos/{path}", "html_url": f"{self.origin}/{path}"}
        known = {key: getattr(issue, key) for key in ("number", "title", "body", "state")}
        return openapi.least("issue", **known, **links, user=_user(issue.author))


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _user(login: str, schema: str = "simple-user") -> dict:
    return openapi.least(schema, login=login, type="Bot" if login.endswith("[bot]") else "User")
