import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from ci_prof.commands import named_model, profiling
from ci_prof.config import cases
from ci_prof.pipeline.options import Options
from tests.support import onnx_models
from tests.support.cli import PROJECT, ci_prof

pytestmark = pytest.mark.slow


def counted(folder, **models):
    """One emulated run of ready files, and each one's findings by their kind."""
    listed = "".join(f"  {name}: {path.suffix[1:]}:{path}\n" for name, path in models.items())
    (folder / "ci_prof.yaml").write_text(f"models:\n{listed}targets: {{local: {{kind: qemu}}}}\n")
    ran = ci_prof("run", "--json", "--output", "run", cwd=folder, code=0).cases
    return {name: {each["kind"]: each for each in case["findings"]} for name, case in ran.items()}


def test_each_finding_fires_on_a_program_with_the_fault_and_not_on_one_without(tmp_path, models, arm_bundle):
    subprocess.run([sys.executable, PROJECT / "tests/support/faulty_models.py", tmp_path], check=True, timeout=600)
    exported = {name: tmp_path / f"{name}.pte" for name in ("attention", "rewritten", "half_int4")}
    found = counted(
        tmp_path, **exported, **{name: models / f"{name}.pte" for name in ("slow", "undelegated", "linear")}
    )

    mended = {"safe-softmax": "plain-softmax", "idle-copies": "idle-copies", "matrix-outside": "linear-layers"}
    for kind, rewrite in mended.items():
        assert f"`{rewrite}`" in found["attention"][kind]["remedy"]
    assert not found["rewritten"].keys() & mended.keys()
    assert found["half_int4"].keys() == {"unquantised", "no-sme2-kernel"}
    assert "int4-channel" in found["half_int4"]["no-sme2-kernel"]["remedy"]
    assert "4 calls to `native_group_norm.out`, with the 2 transposes" in found["slow"]["split"]["detail"]
    assert found["undelegated"].keys() == {"never-delegated"}
    assert found["linear"] == {}
    assert all(0 < each["share"] <= 1 for own in found.values() for each in own.values())

    analysed = ci_prof("analyze", "run", "--only", "slow", cwd=tmp_path, code=0).stdout
    assert analysed.startswith("slow executes ")
    assert "XNNPACK has no group norm" in analysed
    document = ci_prof("analyze", "run", "--only", "slow", "--json", cwd=tmp_path, code=0).json
    assert (document["operators"][0]["name"], document["latency_ms"]) == ("native_group_norm.out", None)


def save_graph(path, *nodes, **weights):
    named = [
        helper.make_node(kind, inputs.split(), outputs.split(), f"/block/{at}/{kind}")
        for at, (kind, inputs, outputs) in enumerate(nodes)
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 64])] for name in "xy"]
    graph = helper.make_graph(named, "test", *ends, [numpy_helper.from_array(w, name) for name, w in weights.items()])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def test_findings_cover_onnx(tmp_path, arm_bundle):
    floats, whole, scale = np.eye(64, dtype=np.float32), np.eye(64, dtype=np.int8), np.float32(0.1)
    guarded = save_graph(
        tmp_path / "guarded.onnx",
        ("Shape", "x", "shape"),
        ("Expand", "x shape", "same"),
        ("Softmax", "same", "soft"),
        ("IsNaN", "soft", "empty"),
        ("Where", "empty zero soft", "y"),
        zero=np.float32(0),
    )
    partly = save_graph(
        tmp_path / "partly.onnx",
        ("DynamicQuantizeLinear", "x", "q step zero"),
        ("MatMulInteger", "q whole zero", "sums"),
        ("DequantizeLinear", "sums scale", "real"),
        ("MatMul", "real floats", "y"),
        whole=whole,
        floats=floats,
        scale=scale,
    )
    onnx_models.save(tmp_path / "plain.onnx", layers=2, width=64, extra="Softmax")
    found = counted(tmp_path, guarded=guarded, partly=partly, plain=tmp_path / "plain.onnx")
    assert {name: own.keys() for name, own in found.items()} == {
        "guarded": {"safe-softmax", "idle-copies"},
        "partly": {"unquantised", "no-sme2-kernel"},
        "plain": set(),
    }
    assert found["partly"]["unquantised"]["source"]["module"] == "/block/3/MatMul"


def test_a_file_is_timed_and_counted_and_opens_with_the_answer(tmp_path, models, arm_bundle):
    outcome = ci_prof(
        "profile", models / "linear.pte", "--budget", "0.05", "--threads", "1", "--output", tmp_path, code=0
    )
    assert outcome.stdout.startswith("linear takes ")
    for told in ("16.6 kB for packed weights", "SME2 runs in 1 of 1 matrix operator", "`--etrecord`"):
        assert told in outcome.stdout
    assert "baseline" not in outcome.stdout + (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--precision", "int8"], "comes as a file"),
        (["--precision", "int9"], "Did you mean"),
        (["--target", "qmeu"], "qemu"),
    ],
)
def test_flags_that_do_not_fit_are_refused(tmp_path, models, flags, told):
    assert told in ci_prof("profile", models / "linear.pte", *flags, cwd=tmp_path, code=2).stderr


def test_the_emulated_cases_that_it_adds_keep_the_gates_and_exclusions_of_the_config(tmp_path, fetched):
    (config := tmp_path / "ci_prof.yaml").write_text(
        "models: {m: {zoo: mlp, precision: [fp32, fp16, int8], exclude: m.fp16}}\n"
        "overrides: [{cases: m.int8, gates: {outputs: 77%}}]\n"
    )
    options = Options(config=config)
    wide = profiling.widened(named_model.resolve("m", options), options)
    lenient = {case.id: cases.gates_of(case, wide).output_tolerance_pct == 77 for case in cases.expand(wide)}
    places = ("", ".qemu.sme2", ".qemu.neon")
    assert lenient == {f"{name}{place}": name == "m.int8" for name in ("m", "m.int8") for place in places}
