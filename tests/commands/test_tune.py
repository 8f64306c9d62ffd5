"""`ci_prof tune` as a user runs it. Winners are decided by exact counts, so that no test depends on a time."""

import json
import sys
import time

import pytest

from ci_prof import process
from ci_prof.commands import named_model
from ci_prof.commands.tuning import subject, time_limit
from ci_prof.config import cases, loader
from ci_prof.pipeline.options import Options
from ci_prof.records.tuning import Recipe
from tests.support import onnx_models
from tests.support.cli import ci_prof, processes_mentioning

ATTENTION = """
import torch

class Attention(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.scaled_dot_product_attention(x[None], x[None], x[None])

def build():
    return Attention(), torch.randn(2, 32, 8)
"""


@pytest.mark.slow
def test_pasting_the_config_lines_gives_the_very_model_that_won(repository, arm_bundle, tmp_path):
    repository.commit({"ci_prof.yaml": "models:\n  m:\n    source: net:build\n", "net.py": ATTENTION})
    flags = ("--target", "qemu", "--same-precision", "--json", "--output", tmp_path / "tuned")
    found = repository.run("tune", "m", *flags, code=0).json
    original, best = found["candidates"]
    assert (found["best"], best["accurate"], best["accuracy"]["state"]) == ("rewrites", True, "same-outputs")
    assert best["change_pct"] == pytest.approx(100 * (best["instructions"] / original["instructions"] - 1))
    assert ("plain-softmax" in found["config_lines"], "cache-writes" in found["config_lines"]) == (True, False)

    (repository.path / "ci_prof.yaml").write_text(found["config_lines"] + "    source: net:build\n")
    repository.run("export", "--output", tmp_path / "pasted", code=0)
    won, pasted = (json.loads((tmp_path / run / "sides.json").read_text())["cases"] for run in ("tuned/run", "pasted"))
    # An artifact is named by the digests of its program, inputs and outputs.
    assert pasted["m"]["head"]["model"] == won["rewrites"]["head"]["model"] != won["original"]["head"]["model"]


@pytest.mark.slow
def test_a_tuning_resumes_until_its_model_changes(tmp_path):
    def tuned():
        flags = ("--threads", "1", "--budget", "1ms", "--output", "tuned", "--json")
        return ci_prof("tune", "m.onnx", *flags, cwd=tmp_path, code=0).json

    onnx_models.save(tmp_path / "m.onnx", rows=2, width=8)
    first, second = tuned(), tuned()
    # One launch proves nothing.
    assert (first["best"], first["outcome"], first["config_lines"]) == ("original", "nothing-faster", None)
    assert (first["resumed"], first["untried"]["precisions"]) == (0, "ready-file")
    assert second["resumed"] == len(first["candidates"]) - 1 > 0
    assert [each["change_pct"] for each in second["candidates"]] == [each["change_pct"] for each in first["candidates"]]
    assert "nothing is surely faster" in ci_prof("report", tmp_path / "tuned", "--markdown", code=0).stdout
    onnx_models.save(tmp_path / "m.onnx", rows=2, width=8, seed=1)
    assert tuned()["resumed"] == 0


def test_the_config_lines_hold_every_key_of_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my: samples").mkdir()
    wishes = subject.Wishes(time_s=1, samples="my: samples", accuracy="top1")
    tuned = subject.choose(named_model.resolve("microsoft/resnet-50", Options()), wishes, Options())
    keys = {"rewrites": ["idle-copies"], "memory_format": "channels-last", "keep_fp32": ["0", "1.10", "no"]}
    recipe = Recipe(**keys, precision="int8", threads=2)

    pasted = loader.parse(tuned.config_lines(recipe), "the lines")
    exported = tuned.project_with({"best": recipe}).config.models["best"]
    of_the_case = {"precision", "threads", "runners"}
    assert pasted.models["resnet-50"].model_dump(exclude=of_the_case) == exported.model_dump(exclude=of_the_case)
    assert [case.id for case in cases.expand(pasted)] == ["resnet-50.int8.t2"]
    assert (exported.args, exported.samples) == ({"attention": "default"}, "my: samples")


def test_the_time_limit_ends_the_process_that_is_running(tmp_path):
    with pytest.raises(time_limit.OutOfTime), time_limit.within(0.2):
        process.run([sys.executable, "-c", "import time; time.sleep(600)", tmp_path], timeout_s=600)
    assert processes_mentioning(tmp_path) == []
    with time_limit.within(0.05):
        pass
    time.sleep(0.1)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--accuracy", "top1"], "go together"),
        (["--samples", "missing", "--accuracy", "top1"], "missing is no folder"),
        (["--samples", ".", "--accuracy", "tpo1"], "Did you mean 'top1'"),
        (["--max-loss", "2"], "there are none"),
        (["--precision", "int7"], "is no precision"),
        (["--precision", "int8", "--same-precision"], "contradict"),
        (["--output", "."], "holds no tuning"),
    ],
)
def test_bad_flags_are_refused_before_any_work(flags, said, tmp_path):
    (tmp_path / "report.md").write_text("mine")
    assert said in ci_prof("tune", "zoo:linear", *flags, cwd=tmp_path, code=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
