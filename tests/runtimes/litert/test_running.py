""".tflite models through the usual stages, on the wheels' real libraries."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ci_prof.runtimes.litert import library
from ci_prof.tools import compiler
from ci_prof.tools.host import host_platform
from tests.rig.tools import OLDEST_LITERT
from tests.support import tflite_models
from tests.support.cli import ci_prof

pytestmark = pytest.mark.usefixtures("fetched")
BRIEFLY = ("--budget", "0.1", "--json", "--output", "run")


def run(folder, code=0, **config):
    (folder / "ci_prof.yaml").write_text(json.dumps(config))
    return ci_prof("run", *BRIEFLY, cwd=folder, code=code)


def test_compare_names_the_operator_and_its_layer_and_analyze_reads_the_trace(tmp_path):
    tflite_models.save(tmp_path / "a.tflite", layers=2, rows=8192, width=2)
    tflite_models.save(tmp_path / "b.tflite", layers=2, rows=8192, width=2, summed_after=0)
    case = ci_prof("compare", "a.tflite", "b.tflite", *BRIEFLY, cwd=tmp_path, code=1).case
    fallen = next(each for each in case["findings"] if each["kind"] == "left-delegate")
    assert (case["pairing"], case["new_portable_operators"]) == ("lockstep", {"CUMSUM": 1})
    assert fallen["source"]["module"] == "net/sum"
    linear = [row["source"]["module"] for row in case["operators"] if row["category"] == "GEMM"]
    assert sorted(linear) == ["net/layer0", "net/layer1"]
    for path in ("run", "run/cases/b/head.litert"):
        rows = ci_prof("analyze", path, "--json", cwd=tmp_path, code=0).json["operators"]
        assert "CUMSUM" in [row["name"] for row in rows]
    ci_prof("validate", tmp_path / "run", code=0)


def test_an_operator_outside_xnnpack_fails_the_gates_on_delegation(tmp_path):
    tflite_models.save(tmp_path / "whole.tflite", layers=2, width=4)
    tflite_models.save(tmp_path / "split.tflite", layers=2, width=4, summed_after=0)
    models = {name: {"tflite": f"{name}.tflite"} for name in ("whole", "split")}
    models["off"] = {"tflite": "whole.tflite", "backend": "portable"}
    cases = run(tmp_path, code=1, models=models, gates={"full_delegation": True}).cases
    assert {name: case["portable_operators"] for name, case in cases.items()} == {
        "whole": {}, "split": {"CUMSUM": 1}, "off.portable": {"FULLY_CONNECTED": 2}
    }  # fmt: skip
    assert [cases[name]["exit_code"] for name in ("whole", "split", "off.portable")] == [0, 1, 1]
    assert "`CUMSUM` runs outside XNNPACK" in cases["split"]["reason"]


def test_profile_takes_a_file(tmp_path):
    tflite_models.save(tmp_path / "m.tflite", layers=2, rows=32, width=16, summed_after=0)
    case = ci_prof("profile", "m.tflite", "--target", "qemu", "--json", cwd=tmp_path, code=0).cases["m.qemu.sme2"]
    assert "net/sum" in [each["source"]["module"] for each in case["findings"] if each["source"]]


def test_each_signature_is_a_case_and_its_inputs_and_outputs_go_by_name(tmp_path):
    tflite_models.save_two_signatures(tmp_path / "m.tflite")
    for name, value in (("left", 5), ("right", 2), ("difference", 3), ("sum", 7)):
        np.save(tmp_path / f"{name}.npy", np.full((3, 2), value))
    given = {"tflite": "m.tflite", "method": "subtract", "inputs": ["left.npy", "right.npy"]}
    models = {
        "right": given | {"outputs": ["difference.npy", "sum.npy"]},
        "wrong": given | {"outputs": ["left.npy", "sum.npy"]},
        "made": {"command": "cp m.tflite made.tflite", "tflite": "made.tflite", "method": ["double", "subtract"]},
    }
    cases = run(tmp_path, code=1, models=models).cases
    assert [cases[f"{name}.subtract"]["outputs"][0]["outcome"] for name in ("right", "wrong")] == ["agrees", "wrong"]
    assert [cases[f"made.{name}"]["failure"] for name in ("double", "subtract")] == [None, None]


def test_quantised_models_compare_by_real_values_and_a_narrower_range_fails(tmp_path):
    tflite_models.save_quantised(tmp_path / "float.tflite", None, 0)
    tflite_models.save_quantised(tmp_path / "wide.tflite", 0.5, -28)
    tflite_models.save_quantised(tmp_path / "narrow.tflite", 0.25, -28)
    for base, head, outcome in (("float", "wide", "agrees"), ("wide", "narrow", "wrong")):
        files = (f"{base}.tflite", f"{head}.tflite")
        case = ci_prof("compare", *files, "--same-outputs", "2", *BRIEFLY, cwd=tmp_path).case
        assert [check["outcome"] for check in case["outputs"]] == [outcome]


def test_a_check_scores_samples_and_names_the_first_wrong_layer(repository, tmp_path):
    old, new = (
        tflite_models.save(tmp_path / f"{name}.tflite", rows=1, width=8, seeds=seeds)
        for name, seeds in (("old", (0, 1, 2)), ("new", (0, 7, 2)))
    )
    (samples := repository.path / "samples").mkdir()
    for number, x in enumerate(np.random.default_rng(0).standard_normal((40, 1, 8), np.float32)):
        y = x @ np.linalg.multi_dot([tflite_models.weights(8, seed).T for seed in range(3)])
        np.savez(samples / f"{number}.npz", x=x, label=y.argmax())
    config = "models:\n  m: {tflite: m.tflite}\n  scored: {tflite: m.tflite, samples: samples, accuracy: top1}"
    repository.change({"ci_prof.yaml": config, "m.tflite": old}, {"m.tflite": new})
    cases = repository.run("check", "--base", "main", *BRIEFLY[:3], code=1).cases
    assert cases["m"]["divergence"]["source"]["module"] == "net/layer1"
    accuracy = next(each for each in cases["scored"]["metrics"] if each["name"] == "accuracy")
    assert (accuracy["base"], accuracy["verdict"]) == (100, "regressed")


def test_a_new_release_is_a_change(repository, tmp_path):
    config = "models: {m: 'tflite:m.tflite'}\nlitert: "
    files = {"ci_prof.yaml": config + OLDEST_LITERT, "m.tflite": tflite_models.save(tmp_path / "m.tflite")}
    repository.change(files, {"ci_prof.yaml": config + library.DEFAULT_VERSION})
    case = repository.run("check", "--base", "main", *BRIEFLY[:3]).case
    versions = [case[f"{side}_runner"]["runtime_version"] for side in ("base", "head")]
    assert (versions, case["pairing"]) == ([OLDEST_LITERT, library.DEFAULT_VERSION], "lockstep")
    assert case["outputs"][0]["outcome"] == "agrees"


@pytest.mark.parametrize("release", [OLDEST_LITERT, library.DEFAULT_VERSION])
def test_each_release_takes_the_number_of_threads(release, tmp_path):
    """They give these options different names, and ignore any other."""
    runner = library.from_release(release, host_platform(), own_libc=False) / "runner"
    np.ones((512, 256), np.float32).tofile(tmp_path / "x")
    argv = [runner, "--model", tflite_models.save(tmp_path / "m.tflite", rows=512), "--setting", "input-ranks=0"]
    for threads in (1, 2):
        given = ["--input", f"tensor:512x256:{tmp_path}/x", "--threads", str(threads)]
        with subprocess.Popen([*argv, *given], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert all(int(process.stdout.readline()) for _ in ("load", "first inference"))
            assert len(list(Path(f"/proc/{process.pid}/task").iterdir())) == threads


def test_what_litert_cannot_run_is_refused_with_its_reason(tmp_path):
    for name, operator, dtype in (("custom", "MyOwn", "float32"), ("dynamic", "WHERE", "int64")):
        model = tflite_models.Model()
        graph = model.graph()
        graph.returns(graph.apply(operator, [graph.input("x", [4, 4])], graph.tensor("y", [-1, 2], dtype)))
        model.save(tmp_path / f"{name}.tflite")
    cases = run(tmp_path, code=None, models={name: f"tflite:{name}.tflite" for name in ("custom", "dynamic")}).cases
    assert "the custom operator MyOwn," in cases["custom"]["failure"]["message"]
    assert "one of its outputs depends on values" in cases["dynamic"]["failure"]["message"]


def test_a_library_with_an_unknown_abi_is_refused_by_name(tmp_path):
    source = 'extern "C" int LiteRtGetRuntimeAbiVersion(const char** version) { *version = "2.0.0"; return 0; }'
    (tmp_path / "future.cpp").write_text(source)
    compiler.find().compile(["-shared", "-fPIC", tmp_path / "future.cpp", f"-o{tmp_path}/future.so"])
    tflite_models.save(tmp_path / "m.tflite")
    case = ci_prof("compare", "m.tflite", "m.tflite", "--litert", "future.so", *BRIEFLY, cwd=tmp_path).case
    assert "this LiteRT has the ABI 2.0.0" in case["failure"]["message"]


def test_each_level_executes_its_own_kernel_and_the_work_is_counted_by_operator(tmp_path):
    tflite_models.save(tmp_path / "m.tflite", layers=2, rows=32, width=64, summed_after=0)
    tflite_models.save_loop(tmp_path / "loop.tflite")
    models = {
        "m": {"tflite": "m.tflite", "isa": ["sme2", "sme", "neon"]},
        "loop": {"tflite": "loop.tflite", "isa": "neon"},
    }
    run(tmp_path, models=models, targets={"q": {"kind": "qemu"}})

    def nodes(case):
        return json.loads((tmp_path / f"run/cases/{case}/result.json").read_text())["head"]["observation"]["nodes"]

    def multiplies(node):
        return sum(count for kind, count in node["work"].items() if "products" in kind)

    for level in ("sme2", "sme", "neon"):
        own = nodes(f"m.q.{level}")
        linear = [node for node in own if node["category"] == "GEMM" and multiplies(node) > 100]
        # A kernel fills its last tile with rows that are not there.
        assert [(node["source"]["module"], multiplies(node)) for node in linear] == [
            (f"net/layer{at}", pytest.approx(32 * 64 * 64, rel=0.1)) for at in (0, 1)
        ]
        computing = [[name.split("_")[-2] for name in node["kernels"] if "pack" not in name] for node in linear]
        assert computing == [[level] * (level != "neon")] * 2
        assert sum(multiplies(node) for node in own if node not in linear) < 100
    counted = {node["source"]["module"]: multiplies(node) for node in nodes("loop.q.neon") if multiplies(node) > 100}
    assert counted == {"before": counted["after"], "inner": 2 * counted["after"], "after": counted["after"]}
    again = ci_prof("kernels", tmp_path / "m.tflite", "--no-cache", "--json", code=0).json
    assert again["instructions"] == sum(node["instructions"] for node in nodes("m.q.sme2"))
