"""Real runs without their binary files, a baseline and a data branch, as format version 1 stored them."""

import json
import shutil

import pytest

from ci_prof.errors import InputError
from ci_prof.records.artifacts import ModelArtifact, RunnerBundle, Sides
from ci_prof.records.base import FORMAT_VERSION
from ci_prof.records.comparison import Comparison
from ci_prof.records.history import StoredRun
from ci_prof.records.plan import Plan
from ci_prof.records.results import Baseline, CaseResult
from ci_prof.records.sources import SourceMap
from tests.support import data_branch
from tests.support.cli import FIXTURES, ci_prof

STORED = FIXTURES / "format-1"
DOCUMENTS = {
    "*/plan.json": Plan,
    "*/sides.json": Sides,
    "*/comparison.json": Comparison,
    "*/cases/*/result.json": CaseResult,
    "*/models/*/artifact.json": ModelArtifact,
    "*/models/*/sources.json": SourceMap,
    "*/runners/*/bundle.json": RunnerBundle,
    "**/baselines/*/*.json": Baseline,
    "history/runs/*.json": StoredRun,
}


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {where: leaf for key, item in items for where, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("pattern", DOCUMENTS)
def test_every_stored_value_is_still_read(pattern):
    paths = list(STORED.glob(pattern))
    assert paths
    for path in paths:
        stored, read = json.loads(path.read_text()), DOCUMENTS[pattern].load(path).model_dump(mode="json")
        # The one set, whose order means nothing.
        assert sorted(stored.pop("delegates", ())) == sorted(read.pop("delegates", ()))
        assert leaves(stored).items() <= leaves(read).items()


@pytest.mark.parametrize("pattern", DOCUMENTS)
def test_a_newer_version_asks_for_an_upgrade(pattern):
    newer = json.loads(min(STORED.glob(pattern)).read_text()) | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(InputError, match="Upgrade ci_prof"):
        DOCUMENTS[pattern].parse(json.dumps(newer), "newer.json")


def test_history_opens_the_data_branch(repository):
    repository.commit({"ci_prof.yaml": "models: {m: pte:m.pte}"})
    root = STORED / "history"
    data_branch.store(repository, {str(path.relative_to(root)): path.read_text() for path in root.rglob("*.json")})
    cases = repository.run("history", "--json", code=0).cases
    assert {name: len(case["runs"]) for name, case in cases.items()} == {"m.emulated": 3, "m.host": 3}
    assert [(step["good"][:7], step["bad"][:7]) for step in cases["m.emulated"]["steps"]] == [("a342e2b", "fa0049d")]


def test_the_commands_open_it(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    report = ci_prof("report", folder, "--markdown", code=1).stdout
    assert "mostly in native_group_norm.out" in report
    assert "native_group_norm.out" in ci_prof("analyze", folder, code=0).stdout
    later = shutil.copytree(STORED / "scenario-and-pair", tmp_path / "later")
    report = ci_prof("report", later, "--markdown", code=0).stdout
    assert ("tokens/s" in report, ".vs." in report) == (True, True)
    shown = ci_prof("baseline", "show", "--baselines", STORED / "baselines", "--json", code=0)
    assert [entry["id"] for entry in shown.json["baselines"]] == ["classifier"]
