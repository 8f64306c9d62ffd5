"""A real run of the demo and a baseline from it, as format version 1 stored them, without the binary files."""

import json
import shutil

import pytest

from ci_prof.records.artifacts import ModelArtifact, RunnerBundle, Sides
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan
from ci_prof.records.results import Baseline, CaseResult
from tests.support.cli import FIXTURES, ci_prof

STORED = FIXTURES / "format-1"
DOCUMENTS = {
    "run/plan.json": Plan,
    "run/sides.json": Sides,
    "run/comparison.json": Comparison,
    "run/cases/*/result.json": CaseResult,
    "run/models/*/artifact.json": ModelArtifact,
    "run/runners/*/bundle.json": RunnerBundle,
    "baselines/*/*.json": Baseline,
}


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {where: leaf for key, item in items for where, leaf in leaves(item, (*path, key)).items()}


@pytest.mark.parametrize("pattern", DOCUMENTS)
def test_every_stored_value_is_still_read(pattern):
    path = min(STORED.glob(pattern))
    read = DOCUMENTS[pattern].load(path).model_dump(mode="json")
    assert leaves(json.loads(path.read_text())).items() <= leaves(read).items()


def test_the_commands_open_it(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    report = ci_prof("report", folder, "--markdown", code=1).stdout
    assert "mostly in native_group_norm.out" in report
    assert "native_group_norm.out" in ci_prof("analyze", folder, code=0).stdout
    shown = ci_prof("baseline", "show", "--baselines", STORED / "baselines", "--json", code=0)
    assert [entry["id"] for entry in shown.json["baselines"]] == ["classifier"]
