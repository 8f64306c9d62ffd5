"""The part of GitHub's OpenAPI description that ci_prof uses.

github_openapi.json is generated. To add an operation, list it below and run `python -m tests.rig.openapi`, which
needs npm.
"""

import json
import re
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator

PACKAGE = "@octokit/openapi@24.0.0"
SUBSET = Path(__file__).with_name("github_openapi.json")
OPERATIONS = {
    "actions/cancel-workflow-run",
    "actions/download-artifact",
    "actions/get-allowed-actions-repository",
    "actions/get-fork-pr-contributor-approval-permissions-repository",
    "actions/get-github-actions-permissions-repository",
    "actions/get-private-repo-fork-pr-workflows-settings-repository",
    "actions/list-jobs-for-workflow-run",
    "actions/list-repo-organization-secrets",
    "actions/list-repo-secrets",
    "actions/list-repo-workflows",
    "actions/list-self-hosted-runners-for-repo",
    "actions/list-workflow-run-artifacts",
    "actions/list-workflow-runs-for-repo",
    "issues/create",
    "issues/create-comment",
    "issues/delete-comment",
    "issues/list-comments",
    "issues/list-for-repo",
    "issues/update",
    "issues/update-comment",
    "pulls/get",
    "repos/get",
    "repos/get-branch",
    "repos/get-branch-rules",
    "users/get-authenticated",
}
_PROSE = {"description", "example", "examples", "externalDocs", "summary", "tags", "title", "x-github"}


@dataclass(frozen=True)
class Operation:
    id: str
    path_values: dict[str, str]
    definition: dict

    def request_problems(self, query: dict[str, str], body: object) -> list[str]:
        known = {entry["name"]: entry for entry in map(_resolved, self.definition.get("parameters", []))}
        problems = [f"unknown parameter {name}" for name in query if name not in known]
        for name, text in (self.path_values | query).items():
            if name in known:
                schema = known[name]["schema"]
                problems += _problems(int(text) if schema["type"] == "integer" and text.isdecimal() else text, schema)
        return problems + _body_problems(body, self.definition.get("requestBody", {}))

    def reply_problems(self, status: int, body: object) -> list[str]:
        if (reply := self.definition["responses"].get(str(status))) is not None:
            return _body_problems(body, _resolved(reply))
        # The description leaves out the failures that any operation can have, such as 401, 429 and 502.
        return [f"status {status} is not described"] if status < 400 else []


def find_operation(method: str, path: str) -> Operation | None:
    for template, methods in _description()["paths"].items():
        match = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path)
        if match and (definition := methods.get(method.lower())):
            return Operation(definition["operationId"], match.groupdict(), definition)
    return None


def least(schema_name: str, **values: object) -> dict:
    """An object with `values`, and the plainest value for each other key that the schema requires."""
    return _filled({"$ref": f"#/components/schemas/{schema_name}"}, values)


def _filled(schema: dict, given: object = None) -> object:
    schema = _resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return None if given is None and {"type": "null"} in choices else _filled(choices[0], given)
    if schema.get("type") == "object":
        keys = {*schema.get("required", ()), *(given or ())}
        return {key: _filled(schema["properties"][key], (given or {}).get(key)) for key in keys}
    if given is not None:
        return given
    text = "2026-01-01T00:00:00Z" if schema.get("format") == "date-time" else "x"
    return schema.get("enum", [{"string": text, "array": [], "boolean": False}.get(schema.get("type"), 1)])[0]


@cache
def _description() -> dict:
    def allow_null(node: dict) -> dict:
        # OpenAPI 3.0 has `nullable` where JSON Schema has a null type.
        return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") is True else node

    return json.loads(SUBSET.read_text(), object_hook=allow_null)


def _resolved(node: dict) -> dict:
    if "$ref" not in node:
        return node
    *_, section, name = node["$ref"].split("/")
    return _description()["components"][section][name]


def _body_problems(body: object, described: dict) -> list[str]:
    if "content" not in described:
        return [] if body is None else ["unexpected body"]
    return _problems(body, described["content"]["application/json"]["schema"])


def _problems(value: object, schema: dict) -> list[str]:
    validator = Draft4Validator(schema | {"components": _description()["components"]})
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def _extract(whole: dict, notice: str) -> dict:
    components: dict[str, dict] = {}

    def keep(node: object, holds_names: bool = False) -> object:
        if isinstance(node, list):
            return [keep(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            *_, section, name = node["$ref"].split("/")
            if name not in components.setdefault(section, {}):
                components[section][name] = {}  # Claimed first, as schemas can refer to themselves.
                components[section][name] = keep(whole["components"][section][name])
        return {
            key: keep(value, holds_names=key == "properties" and not holds_names)
            for key, value in node.items()
            if holds_names or key not in _PROSE
        }

    paths: dict[str, dict] = {}
    for path, methods in whole["paths"].items():
        for method, definition in methods.items():
            if definition["operationId"] in OPERATIONS:
                paths.setdefault(path, {})[method] = keep(definition)
    return {"x-source": PACKAGE, "x-license": notice, "paths": paths, "components": components}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", "--ignore-scripts", PACKAGE], cwd=folder, check=True, timeout=600)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
            whole = json.load(archive.extractfile("package/generated/api.github.com.json"))
            notice = archive.extractfile("package/LICENSE").read().decode()
    SUBSET.write_text(json.dumps(_extract(whole, notice), indent=1) + "\n")


if __name__ == "__main__":
    main()
