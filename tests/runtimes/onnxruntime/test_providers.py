"""Plug-in providers: the real WebGPU one, on a software GPU."""

import json

import pytest

from ci_prof import baselines
from ci_prof.compare.verdict import against_baselines
from ci_prof.measure import delegated as measuring
from ci_prof.pipeline import check
from ci_prof.pipeline.options import Options
from ci_prof.records.run_folder import RunFolder
from ci_prof.runtimes.onnxruntime import providers
from ci_prof.tools import lavapipe
from ci_prof.tools.host import host_platform
from tests.support import delegated, onnx_models
from tests.support.cli import ci_prof


def profile_of(folder, *nodes):
    """One inference. A node that ends in ! is the CPU's. `Gather!:2:` takes 2 numbers and gives a scalar."""
    events = []
    for index, (node, *shapes) in enumerate(each.split(":") for each in nodes):
        provider = "CPUExecutionProvider" if node.endswith("!") else "OtherExecutionProvider"
        about = {"op_name": node.rstrip("!"), "provider": provider, "node_index": index}
        for key, shape in zip(("input_type_shape", "output_type_shape"), shapes, strict=False):
            about[key] = [{"int64": [int(size) for size in shape.split("x") if size]}]
        events.append({"name": f"n{index}_kernel_time", "ts": 1 + 2 * index, "dur": 1, "args": about})
    (folder / "profile.json").write_text(json.dumps([*events, {"name": "model_run", "ts": 0, "dur": 100}]))
    return folder / "profile.json"


@pytest.mark.parametrize(
    ("nodes", "partitions", "outside"),
    [
        ("MatMul Relu", 1, []),
        ("MatMul MemcpyToHost Det! MemcpyFromHost Relu", 2, ["Det"]),
        # The CPU works out a shape between two nodes of the GPU, and waits for neither.
        ("MatMul Gather! Reshape MemcpyToHost Det!", 1, ["Gather", "Det"]),
        # An NPU's provider fuses each partition into one node, and shares the CPU's memory.
        ("Fused1 Det! Fused2", 2, ["Det"]),
        ("Det!", 0, ["Det"]),
    ],
)
def test_a_partition_ends_where_the_cpu_needs_a_result(nodes, partitions, outside, tmp_path):
    placement = providers.placement(profile_of(tmp_path, *nodes.split()), "plugin")
    assert (placement.partitions, [each.name for each in placement.outside]) == (partitions, outside)


@pytest.mark.parametrize(
    ("backend", "nodes", "partitions", "outside"),
    [
        ("webgpu", "Sin Shape:4x16:2 Gather!:2: Mul!:: Unsqueeze!::1 Concat!:1:2 Reshape Cos", 1, []),
        ("plugin", "Sin Shape:4x16:2 Gather!:2: Reshape", 1, []),
        ("webgpu", "Sin Shape!:1x128:2 Gather!:2: Reshape", 1, []),
        # A whole tensor is made from the sizes.
        ("webgpu", "Shape:4x16:2 Gather!:2: Range!::128 MemcpyFromHost Add", 1, ["Range"]),
        # A result is as small as the sizes.
        ("webgpu", "Shape:4x16:2 ArgMax:2x16:2 MemcpyToHost:2:2 Mod!:2:2", 1, ["Mod"]),
        ("webgpu", "Sin MemcpyToHost:4x16:4x16 Shape!:4x16:2 Reshape", 2, ["Shape"]),
        ("plugin", "Fused1 Shape!:4x16:2 Gather!:2: Fused2", 2, ["Shape", "Gather"]),
    ],
)
def test_arithmetic_on_sizes_is_no_fall_and_no_split(backend, nodes, partitions, outside, tmp_path):
    placement = providers.placement(profile_of(tmp_path, *nodes.split()), backend)
    assert (placement.partitions, [each.name for each in placement.outside]) == (partitions, outside)


def test_a_software_gpu_shows_placement_and_outputs_and_no_time(fetched, tmp_path):
    onnx_models.save(tmp_path / "a.onnx", width=16)
    onnx_models.save(tmp_path / "b.onnx", width=16, extra="Softsign")
    words = ("compare", "a.onnx", "b.onnx", "--backend", "webgpu", "--same-outputs", "1", "--json", "--output", "run")
    case = ci_prof(*words, cwd=tmp_path, env=delegated.software_gpu(), code=1).case
    assert "`Softsign` fell off WebGPU" in case["reason"]
    assert [each["source"]["module"] for each in case["placement"]["inside"]] == ["layer0"]
    assert [each["source"]["module"] for each in case["placement"]["outside"]] == [f"extra{n}" for n in (1, 2, 3, 4)]
    assert (case["untimed"]["why"], case["outputs"][0]["outcome"]) == ("software-gpu", "wrong")
    assert {each["name"] for each in case["metrics"]} == {"size", "portable_operators", "partitions"}
    assert "SwiftShader" in (tmp_path / "run/report.md").read_text()


def test_a_provider_of_ones_own_is_timed_where_the_gpu_is_real(fetched, tmp_path, monkeypatch):
    """SwiftShader is passed off as a real GPU."""
    for name, value in (delegated.software_gpu() | {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(measuring, "_gpus", lambda *_: {"hardware": "a GPU"})
    monkeypatch.chdir(tmp_path)
    (weights,) = onnx_models.save(tmp_path / "m/m.onnx", width=16, rows=16)
    onnx_models.save_tensor(tmp_path / "m/test_data_set_0/input_0.pb", weights)
    onnx_models.save_tensor(tmp_path / "m/test_data_set_0/output_0.pb", weights @ weights)
    config = {"models": {"m": {"onnx": "m/m.onnx", "backend": "plugin"}}}
    config["onnxruntime"] = {"provider": str(providers.webgpu_library(host_platform()))}
    (tmp_path / "ci_prof.yaml").write_text(json.dumps(config))
    (case,) = check.check(Options(budget_s=0.1), RunFolder(tmp_path / "run")).cases
    assert (case.outcome, case.outputs[0].outcome, case.placement.outside) == ("measured", "agrees", ())
    assert [each.kind for each in case.operators if each.name == "MatMul"] == ["delegated"]


def test_a_machine_with_no_gpu_is_given_a_software_one_whose_time_is_in_no_file(fetched, tmp_path, monkeypatch):
    """The rig's SwiftShader stands in for the download."""
    monkeypatch.setenv("VK_LOADER_DRIVERS_SELECT", "vk_swiftshader_icd.json")
    monkeypatch.delenv("VK_DRIVER_FILES", raising=False)
    monkeypatch.setattr(lavapipe, "obtain", delegated.software_gpu)
    monkeypatch.chdir(tmp_path)
    onnx_models.save(tmp_path / "m.onnx", width=16)
    (tmp_path / "ci_prof.yaml").write_text("models: {m: {onnx: m.onnx, backend: webgpu}}")
    (case,) = check.check(Options(), folder := RunFolder(tmp_path / "run")).cases
    assert (case.untimed.why, case.placement.partitions, case.launches_ns, case.operators) == (
        "software-gpu",
        1,
        {},
        (),
    )
    assert [path.name for path in folder.cases.glob("*/*")] == ["result.json"]
    stored = baselines.from_result(folder.plan(), folder.result(case.id))
    assert against_baselines.point_of(stored).values.keys() == {"size", "partitions"}


def test_a_change_cannot_escape_an_emulated_check_by_moving_to_a_gpu(fetched, repository, tmp_path):
    config = "{targets: {qemu: {kind: qemu}}, models: {m: {onnx: m.onnx, backend: %s}}}"
    onnx_models.save(tmp_path / "m.onnx", width=16)
    base = {"ci_prof.yaml": config % "xnnpack", "m.onnx": tmp_path / "m.onnx"}
    repository.change(base, {"ci_prof.yaml": config % "webgpu"})
    assert "replaces m.qemu by a case that cannot run" in repository.check(code=2).case["reason"]


def test_with_a_driver_that_does_not_work_the_case_fails_and_never_runs_on_the_cpu_in_silence(fetched, tmp_path):
    onnx_models.save(tmp_path / "m.onnx", width=16)
    none = {"VK_DRIVER_FILES": str(tmp_path / "none.json")}
    case = ci_prof("profile", "m.onnx", "--backend", "webgpu", "--json", cwd=tmp_path, env=none, code=3).case
    assert "A GPU needs its Vulkan driver" in case["reason"]
