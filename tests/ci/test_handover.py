import base64
import json
import lzma

import pytest

from ci_prof import files
from ci_prof.ci import handover
from ci_prof.ci.workspace import Request, Workspace
from ci_prof.errors import InputError
from ci_prof.github import job
from tests.support import records


def request(attempt):
    settings = {"wait_s": 1, "shard_cases": 1, "data_branch": "d", "committed_at": records.START}
    return Request(flow="pull-request", suite="s", attempt=attempt, **settings).model_dump_json()


def test_the_newest_plan_counts_with_each_shards_newest_result_since(tmp_path):
    uploaded = {
        "1/plan/request.json": request(1),
        "1/plan/comparison.json": "an error",
        "1/a/cases/a/result.json": "of another plan",
        "2/plan/request.json": request(2),
        "2/b/cases/b/result.json": "second",
        "2/c/cases/c/result.json": "second",
        "10/c/cases/c/result.json": "tenth",
    }
    for name, text in uploaded.items():
        files.write_text(tmp_path / "inbox" / name, text)
    handover.receive(workspace := Workspace(tmp_path))
    results = {path.parent.name: path.read_text() for path in workspace.results.cases.glob("*/*")}
    assert (results, workspace.results.comparison_file.exists()) == ({"b": "second", "c": "tenth"}, False)


@pytest.mark.parametrize("texts", [{"../plan.json": ""}, {"/plan.json": ""}, {"run.sh": ""}, {"plan.json": 1}, []])
def test_packed_results_can_write_nothing_but_results(tmp_path, monkeypatch, texts):
    monkeypatch.setenv("CI_PROF_RESULTS", base64.b32encode(lzma.compress(json.dumps(texts).encode())).decode())
    with pytest.raises(InputError, match="damaged"):
        handover.receive(Workspace(tmp_path / "ci_prof"))
    assert not list(tmp_path.rglob("plan.json"))


def test_a_matrix_holds_nothing_that_a_secrets_line_could_mask():
    matrix = json.dumps([{"shard": "phone-1", "runs-on": ["self-hosted", "é"]}])
    assert json.loads(output := job.unmaskable(matrix)) == matrix
    assert not any(line in output for line in ("{", "}", "[", "]", ",", "self-hosted"))
