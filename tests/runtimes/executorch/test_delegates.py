"""Delegates other than XNNPACK: real exports for Vulkan and Core ML, and ready files."""

import json

import pytest

from ci_prof.config import cases, loader
from ci_prof.errors import InputError
from ci_prof.exports.worker import partitioners
from ci_prof.exports.worker.problems import ExportProblem
from ci_prof.pipeline import pairs
from tests.support import delegated
from tests.support.cli import FIXTURES, WIDE, ci_prof

TOY = "ToyNpu_Backend"


@pytest.mark.slow
def test_what_falls_off_vulkan_and_core_ml_fails_by_name_and_line_with_no_device(repository):
    config = "models: {m: {source: 'model:build', backend: [vulkan, coreml], precision: fp16}}"
    head = {"model.py": delegated.source("torch.fmod(x, 0.3)")}
    repository.change({"ci_prof.yaml": config, "model.py": delegated.source()}, head)
    checked = repository.check("--output", "run", code=1)
    assert "exported again" not in checked.stderr
    for name, title in (("m.fp16.vulkan", "Vulkan"), ("m.fp16.coreml", "Core ML")):
        case = checked.cases[name]
        fall = f"`fmod.Scalar_out` fell off {title} at `model.py:{delegated.LINE}`"
        assert case["reason"] == f"{fall}; {title} went from 1 to 2 partitions"
        (fallen,) = case["placement"]["outside"]
        assert (fallen["source"]["file"], fallen["source"]["line"]) == ("model.py", delegated.LINE)
        assert (case["outcome"], case["launches"]) == ("placed", 0)
    report = (repository.path / "run/report.md").read_text()
    assert ("Nothing ran" in report, "XNNPACK" in report) == (True, False)


def test_a_ready_file_of_any_delegate_is_profiled_compared_and_stored(models, tmp_path):
    whole = delegated.for_backend(models / "linear.pte", TOY, tmp_path / "whole.pte")
    profiled = ci_prof("profile", whole, cwd=tmp_path, code=0).stdout
    assert profiled.startswith(f"Placement only: whole ({TOY} takes every operator, in 1 partition; nothing ran")
    case = ci_prof("compare", whole, models / "undelegated.pte", "--json", cwd=tmp_path, code=1).case
    assert f"the model no longer uses {TOY}" in case["reason"]

    (tmp_path / "ci_prof.yaml").write_text("models: {m: pte:whole.pte}")
    ci_prof("baseline", "save", cwd=tmp_path, code=0)
    assert "placement only" in ci_prof("baseline", "show", cwd=tmp_path, code=0).stdout
    assert ci_prof("run", "--json", cwd=tmp_path, code=0).case["verdict"] == "unchanged"


def test_what_goes_to_xnnpack_in_the_place_of_the_delegate_is_on_the_cpu(models, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(json.dumps({"models": {"m": {"pte": "m.pte", "backend": "vulkan"}}}))
    (tmp_path / "m.pte").write_bytes((models / "linear.pte").read_bytes())
    placement = ci_prof("run", "--json", cwd=tmp_path, code=1).case["placement"]
    assert (placement["partitions"], placement["outside"][0]["name"]) == (0, "Fully Connected (XNNPACK)")


def test_a_delegate_that_the_runner_has_is_timed_and_a_change_may_not_take_it_away(repository, models, tmp_path):
    config = {"models": {"m": "pte:m.pte"}}
    linked = config | {"executorch": {"link": "toy_npu.cpp"}}
    model = delegated.for_backend(models / "linear.pte", TOY, tmp_path / "m.pte")
    base = {"ci_prof.yaml": json.dumps(linked), "m.pte": model, "toy_npu.cpp": FIXTURES / "toy_npu.cpp"}
    repository.change(base, {"ci_prof.yaml": json.dumps(config)})
    assert "the base can be timed and head cannot" in repository.check(code=1).case["reason"]
    repository.git("switch", "-q", "main")
    case = repository.run("run", "--json", *WIDE, "--budget", "0.1", code=0).case
    assert (case["outcome"], case["metrics"][0]["name"], case["placement"]["delegate"]) == ("measured", "latency", TOY)


def test_a_pair_can_set_a_gpu_against_the_cpu():
    text = "models: {m: {source: 'm:build', backend: [xnnpack, vulkan]}}\n"
    text += "pairs: [{base: {backend: xnnpack}, head: {backend: vulkan}}]"
    config = loader.parse(text, "ci_prof.yaml")
    assert list(pairs.among(list(cases.expand(config)), config)) == ["m.vulkan.vs.m"]


@pytest.mark.parametrize(("backend", "precision"), [("vulkan", "int8"), ("coreml", "int4"), ("webgpu", "fp32")])
def test_what_cannot_be_exported_is_refused(backend, precision):
    with pytest.raises(ExportProblem, match=f"cannot export.* for {backend}"):
        partitioners.check_exportable(backend, precision)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("{pte: m.pte, backend: webgpu}", "ExecuTorch has no backend webgpu"),
        ("{onnx: m.onnx, backend: vulkan}", "ONNX Runtime has no backend vulkan"),
        ("{pte: m.pte, backend: [vulkan, coreml]}", "a ready file has one backend"),
    ],
)
def test_a_backend_must_fit_the_model(model, said):
    with pytest.raises(InputError, match=said):
        loader.parse(f"models: {{m: {model}}}", "ci_prof.yaml")
