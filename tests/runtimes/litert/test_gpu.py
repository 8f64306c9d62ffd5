"""LiteRT's real GPU accelerator, on a software GPU."""

import json
import zipfile

import numpy as np
import pytest

from ci_prof.errors import InputError
from ci_prof.measure import delegated as measuring
from ci_prof.pipeline import check
from ci_prof.pipeline.options import Options
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import bundle
from ci_prof.runtimes.litert import accelerator, library, placement, tflite
from ci_prof.tools.host import host_platform
from tests.support import delegated, tflite_models
from tests.support.cli import ci_prof

REFUSED = "LOG_SOFTMAX"
SAID = """\
said ERROR: Following operations are not supported by GPU delegate:
said CUMSUM: Only one axis.
said CUMSUM: No integers.
said DEQUANTIZE:
said 1 operations will run on the GPU, and the remaining 2 operations will run on the CPU.
"""


def placed(folder, *events):
    """Of two linear layers with a running sum between them. An event is its type, its node and its name."""
    model = tflite.load(tflite_models.save(folder / "m.tflite", layers=2, width=4, summed_after=0))
    lines = "".join(f"event {kind} 0 {node} 1 1 {name}\n" for kind, node, name in map(str.split, events))
    (folder / "t.litert").write_text(f"LiteRT trace 1\nload 1\n{SAID}inference 9000\n{lines}")
    return placement.read(folder / "t.litert", model)


@pytest.mark.parametrize(
    ("events", "partitions", "outside", "inside"),
    [
        (["2 3 LITERT_WEBGPU"], 1, [], ["net/layer0", "net/sum", "net/layer1"]),
        (["2 3 LITERT_CL", "8 0 conv", "2 1 CUMSUM", "2 4 LITERT_CL"], 2, ["net/sum"], ["net/layer0", "net/layer1"]),
        (["2 0 FULLY_CONNECTED", "2 1 CUMSUM", "2 2 FULLY_CONNECTED"], 0, ["net/layer0", "net/sum", "net/layer1"], []),
        # An operator that is not the file's, so nothing tells what it took the place of.
        (["2 4 LITERT_CL", "2 3 TANH"], 1, [None], []),
    ],
)
def test_the_gpu_has_what_did_not_run_on_the_cpu(events, partitions, outside, inside, tmp_path):
    found = placed(tmp_path, *events)
    modules = [[each.source and each.source.module for each in own] for own in (found.outside, found.inside)]
    assert (found.partitions, *modules) == (partitions, outside, inside)


def test_only_a_refused_operator_has_a_reason(tmp_path):
    found = placed(tmp_path, "2 3 LITERT_WEBGPU", "2 1 CUMSUM", "2 2 FULLY_CONNECTED")
    assert [each.reason for each in found.outside] == ["Only one axis; No integers", None]


def test_a_software_gpu_shows_placement_and_outputs_and_no_time(fetched, tmp_path):
    tflite_models.save(tmp_path / "a.tflite", layers=2, rows=4, width=16)
    tflite_models.save(tmp_path / "b.tflite", layers=2, rows=4, width=16, extra=REFUSED)
    words = ("compare", "a.tflite", "b.tflite", "--backend", "gpu", "--same-outputs", "1", "--json", "--output", "run")
    case = ci_prof(*words, cwd=tmp_path, env=delegated.software_gpu(), code=1).case
    assert f"`{REFUSED}` and `FULLY_CONNECTED` fell off LiteRT GPU" in case["reason"]
    refused, stranded = case["placement"]["outside"]
    assert (refused["source"]["module"], bool(refused["reason"]), stranded["reason"]) == ("extra", True, None)
    assert len(case["placement"]["inside"]) == 1
    assert (case["untimed"]["why"], case["outputs"][0]["outcome"]) == ("software-gpu", "wrong")
    assert {each["name"] for each in case["metrics"]} == {"size", "portable_operators", "partitions"}


def test_a_real_gpu_is_timed_and_its_kernels_are_traced(fetched, tmp_path, monkeypatch):
    """SwiftShader is passed off as a real GPU."""
    for name, value in delegated.software_gpu().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(measuring, "_gpus", lambda *_: {"hardware": "a GPU"})
    monkeypatch.chdir(tmp_path)
    tflite_models.save(tmp_path / "m.tflite", rows=4, width=16)
    np.save("x.npy", x := np.random.default_rng(0).standard_normal((4, 16), np.float32))
    np.save("y.npy", x @ tflite_models.weights(16).T)
    model = {"tflite": "m.tflite", "backend": "gpu", "inputs": "x.npy", "outputs": "y.npy"}
    (tmp_path / "ci_prof.yaml").write_text(json.dumps({"models": {"m": model}}))
    (case,) = check.check(Options(budget_s=0.1), RunFolder(tmp_path / "run")).cases
    assert (case.outcome, case.outputs[0].outcome, case.placement.outside) == ("measured", "agrees", ())
    assert {each.name for each in case.operators if each.kind == "delegated"} == {
        "LITERT_WEBGPU",
        "fully_connected",
    }


def test_with_no_gpu_the_case_fails_and_never_runs_on_the_cpu_in_silence(fetched, tmp_path):
    tflite_models.save(tmp_path / "m.tflite", rows=4, width=16)
    none = {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    case = ci_prof("profile", "m.tflite", "--backend", "gpu", "--json", cwd=tmp_path, env=none, code=3).case
    assert "A GPU needs its Vulkan driver" in case["reason"]


def test_a_library_of_ones_own_takes_its_accelerator_from_an_aar_and_never_from_a_wheel(fetched, tmp_path):
    own = library.from_library(library.library_of(library.DEFAULT_VERSION, host_platform()), own_libc=False)
    with pytest.raises(InputError, match="needs the GPU accelerator that was built with it"):
        accelerator.added_to(own)
    with zipfile.ZipFile(tmp_path / "empty.aar", "w") as archive:
        archive.writestr("jni/x86_64/libLiteRtClGlAccelerator.so", "for an emulator")
    with pytest.raises(InputError, match=r"no GPU accelerator in empty\.aar"):
        accelerator.with_own(own, [tmp_path / "empty.aar"])
    with zipfile.ZipFile(tmp_path / "gpu.aar", "w") as archive:
        archive.writestr("jni/arm64-v8a/libLiteRtClGlAccelerator.so", "for a phone")
    whole = accelerator.added_to(accelerator.with_own(own, [tmp_path / "gpu.aar"]))
    added = bundle.open_bundle(whole).digests.keys() - bundle.open_bundle(own).digests.keys()
    assert added == {"libLiteRtClGlAccelerator.so"}


def test_full_delegation_holds_for_a_model_that_the_change_left_alone(fetched, repository, tmp_path, monkeypatch):
    for name, value in delegated.software_gpu().items():
        monkeypatch.setenv(name, value)
    required = {"backend": ["xnnpack", "gpu"], "gates": {"full_delegation": True}}
    models = {name: {"tflite": f"{name}.tflite", **required} for name in ("whole", "split")}
    base = {
        "ci_prof.yaml": json.dumps({"models": {**models, "free": "tflite:split.tflite"}}),
        "whole.tflite": tflite_models.save(tmp_path / "whole.tflite", rows=4, width=16),
        "split.tflite": tflite_models.save(tmp_path / "split.tflite", rows=4, width=16, extra=REFUSED),
    }
    repository.change(base, {"README.md": "Hello"})
    cases = repository.check(code=1).cases
    assert {name for name, case in cases.items() if case["exit_code"]} == {"split", "split.gpu"}
    assert f"`{REFUSED}` runs outside LiteRT GPU, as in the base" in cases["split.gpu"]["reason"]
    assert {(case["state"], case["launches"]) for case in cases.values()} == {("identical", 0)}
