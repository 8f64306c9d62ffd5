"""The settings of one repository on GitHub. As it starts, they are those that ci_prof asks for."""

from urllib.parse import unquote

from tests.rig import openapi
from tests.rig.github_server import REPOSITORY, Reply, Server, Token, error

# Any token that reaches the repository may read the others.
_FOR_ADMINISTRATORS = ("permissions", "allowed-actions", "fork-pr", "secrets", "runners")


def requiring(*contexts: str) -> dict:
    checks = [{"context": context} for context in contexts]
    parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
    return {"type": "required_status_checks", "parameters": parameters}


def merge_queue(timeout_minutes: int) -> dict:
    return openapi.least("repository-rule-merge-queue", parameters={"check_response_timeout_minutes": timeout_minutes})


class FakeSettings(Server):
    """`rules` are those of rulesets and `protected` the checks of classic rules, both by branch."""

    def __init__(self, workflows: list[str]) -> None:
        super().__init__("", None)
        self.private, self.archived, self.owner_type = False, False, "User"
        self.permissions = {"enabled": True, "allowed_actions": "all"}
        self.selected = {}
        self.approval = "all_external_contributors"
        self.private_forks = {}
        self.workflows = dict.fromkeys(workflows, "active")
        self.rules = {"main": [requiring("ci_prof")]}
        self.protected = {}
        self.secrets, self.organisation_secrets = [], []
        self.runners = {}

    def carry_out(self, operation: openapi.Operation, token: Token, query: dict, body: dict | None) -> Reply:
        path = operation.path_values
        if f"{path['owner']}/{path['repo']}" != REPOSITORY:
            return error(404, "Not Found")
        if token.login.endswith("[bot]") and any(word in operation.id for word in _FOR_ADMINISTRATORS):
            return error(403, "Resource not accessible by integration")
        branch = unquote(path.get("branch", ""))

        def page(key, schema, items):
            size = min(int(query.get("per_page", 30)), 100)
            start = (int(query.get("page", 1)) - 1) * size
            shown = [openapi.least(schema, **each) for each in items[start : start + size]]
            return Reply(200, {"total_count": len(items), key: shown})

        match operation.id.partition("/")[2]:
            case "get":
                known = {"private": self.private, "archived": self.archived, "default_branch": "main"}
                owner = {"login": path["owner"], "type": self.owner_type}
                return Reply(200, openapi.least("full-repository", **known, owner=owner))
            case "get-branch" if branch == "main" or branch in self.protected:
                protection = {"enabled": branch in self.protected}
                protection["required_status_checks"] = {"contexts": self.protected.get(branch, [])}
                return Reply(200, openapi.least("branch-with-protection", protection=protection))
            case "get-branch-rules":
                return Reply(200, self.rules.get(branch, []))
            case "get-github-actions-permissions-repository":
                return Reply(200, self.permissions)
            case "get-allowed-actions-repository":
                is_selected = self.permissions.get("allowed_actions") == "selected"
                return Reply(200, self.selected) if is_selected else error(409, "Conflict")
            case "get-fork-pr-contributor-approval-permissions-repository":
                return error(422, "Not public") if self.private else Reply(200, {"approval_policy": self.approval})
            case "get-private-repo-fork-pr-workflows-settings-repository":
                policy = openapi.least("actions-fork-pr-workflows-private-repos", **self.private_forks)
                return Reply(200, policy) if self.private else error(422, "Not private")
            case "list-repo-workflows":
                states = self.workflows.items()
                return page("workflows", "workflow", [{"path": file, "state": state} for file, state in states])
            case "list-repo-secrets":
                return page("secrets", "actions-secret", [{"name": name} for name in self.secrets])
            case "list-repo-organization-secrets" if self.owner_type == "Organization":
                return page("secrets", "actions-secret", [{"name": name} for name in self.organisation_secrets])
            case "list-self-hosted-runners-for-repo":
                runners = [
                    {"name": name, "status": status, "labels": [{"name": label} for label in labels]}
                    for name, (status, *labels) in self.runners.items()
                ]
                return page("runners", "runner", runners)
        return error(404, "Not Found")
