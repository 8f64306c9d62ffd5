"""Lists the public interface of whichever ci_prof Python finds.

For a release, run `python PATH/TO/interface.py > tests/fixtures/interfaces/COMMIT.json` in its checkout, with that on
PYTHONPATH.
"""

import importlib
import json
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from ruamel.yaml import YAML

import ci_prof.records
from ci_prof import cli, frames
from ci_prof.config.schema import Config
from ci_prof.errors import ExitCode
from ci_prof.records.base import Document

ROOT = Path(ci_prof.__file__).parents[1]
STORED = Path(__file__).parents[1] / "fixtures/format-1"


def flags(command=cli.cli, name="ci_prof"):
    context = click.Context(command)
    yield name
    for parameter in command.get_params(context):
        words = [*parameter.opts, *parameter.secondary_opts] if isinstance(parameter, click.Option) else ()
        yield from (f"{name} {word}" for word in words)
        yield from (f"{name} {word} {choice}" for word in words for choice in getattr(parameter.type, "choices", ()))
    for own, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {own}")


def schema_paths(node, path, root=None, *, with_values=False):
    root = root or node
    if "$ref" in node:
        node = root["$defs"][node["$ref"].rpartition("/")[2]]
    yield path
    yield from (f"{path}={value}" for value in node.get("enum", ()) if with_values)
    inner = [(each, path) for each in node.get("anyOf", ())]
    inner += [(each, f"{path}.{key}") for key, each in node.get("properties", {}).items()]
    inner += [(node[key], path) for key in ("items", "additionalProperties") if isinstance(node.get(key), dict)]
    inner += [(each, path) for each in node.get("patternProperties", {}).values()]
    for each, own in inner:
        yield from schema_paths(each, own, root, with_values=with_values)


def stored_keys():
    for module in pkgutil.iter_modules(ci_prof.records.__path__):
        importlib.import_module(f"ci_prof.records.{module.name}")
    for document in Document.__subclasses__():
        if document.__module__.startswith("ci_prof.records"):
            yield from schema_paths(document.model_json_schema(), document.noun)


def value_paths(value, path, depth=3):
    """Deeper keys belong to stored records, or are names from the data."""
    yield path
    for each in value if isinstance(value, list) else ():
        yield from value_paths(each, path, depth)
    for key, each in value.items() if isinstance(value, dict) and depth else ():
        yield from value_paths(each, f"{path}.{key}", depth - 1)


def printed_keys():
    """Of the commands whose JSON is no stored record."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(STORED, folder, dirs_exist_ok=True)
        model = next(Path(folder).glob("run/models/*/model.pte"), None) or next(ROOT.rglob("ci_prof/**/smoke.pte"))
        Path(folder, "ci_prof.yaml").write_text(json.dumps({"models": {"m": f"pte:{model}"}}))
        commands = ("plan", "export", "build", "analyze run", "kernels run", "validate run", "report run")
        for command in (*commands, "baseline show", "history", "cache", "doctor", "analyze missing"):
            argv = [sys.executable, "-m", "ci_prof", *command.split(), "--json"]
            printed = subprocess.run(argv, cwd=folder, capture_output=True, text=True).stdout
            yield from value_paths(json.loads(printed), command)


def action():
    declared = YAML().load(ROOT / "action/action.yml")
    return (f"{part}.{name}" for part in ("inputs", "outputs") for name in declared[part])


def workflow_calls():
    """Each `ci_prof ci` command of the generated workflows, alone and with each of its flags."""
    text = "".join(path.read_text() for path in ROOT.glob(".github/workflows/ci_prof-*.yml"))
    for command, rest in re.findall(r"\bci ([a-z-]+)(.*)", text):
        if command in cli.cli.commands["ci"].commands:
            yield from (f"ci_prof ci {command} {flag}".strip() for flag in ("", *re.findall(r"--[a-z-]+", rest)))


PARTS = {
    "flags": flags,
    "config keys": lambda: schema_paths(Config.model_json_schema(), "config", with_values=True),
    "stored keys": stored_keys,
    "printed keys": printed_keys,
    "action": action,
    "exit codes": lambda: (f"{code.name}={code.value}" for code in ExitCode),
    "functions": lambda: (name for name in ("comparisons", "operators", "runs") if hasattr(frames, name)),
}

if __name__ == "__main__":
    parts = PARTS | {"workflow calls": workflow_calls}
    print(json.dumps({name: sorted(set(find())) for name, find in parts.items()}, indent=0))
