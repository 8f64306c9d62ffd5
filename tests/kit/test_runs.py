"""The kit's jobs from end to end, with a stand-in for executor_runner on the real runtime."""

import csv
import json
import shutil
import statistics
from pathlib import Path

import pytest

from ci_prof.kit import tables
from ci_prof.report.tables import as_csv
from ci_prof.runtimes import trace_files
from tests.kit.conftest import MODEL, NEON, SME2
from tests.support.cli import FIXTURES, WIDE, ci_prof

ON = "toy_cnn_xnnpack_fp16_mac_sme2_on_t1"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_guides_config_gives_the_kits_files_with_figures_that_add_up(kit):
    kit.guides_pair()
    case = kit.run("--json").case
    assert (case["id"], case["pairing"]) == ("toy_cnn_xnnpack_fp16.mac_sme2_off.vs.mac_sme2_on", "process-pairs")
    manifest, metrics = kit.read("manifest.json"), kit.read("metrics.json")
    assert [(r["experiment"], r["status"], r["runs"]) for r in manifest["results"]] == [
        ("mac_sme2_on", "ok", 10),
        ("mac_sme2_off", "ok", 10),
    ]
    for ending in (".etdump", "_latency.log", "_exec_run0_timeline.csv", "_exec_all_runs_timeline_robust_stats.json"):
        assert (kit.results / f"{ON}{ending}").stat().st_size
    timeline, own = rows(kit.results / f"{ON}_exec_all_runs_timeline.csv"), metrics["results"][0]["metrics"]
    assert [float(row["duration_ms"]) for row in timeline if row["name"] == "Method::execute"] == own["latency_ms"]
    assert own["median_ms"] == statistics.median(own["latency_ms"])
    operators = rows(kit.results / f"{ON}_exec_ops_stats.csv")
    assert sum(float(row["pct_total"]) for row in operators) == pytest.approx(100)
    categories = kit.read("analysis_summary.json")["per_etdump"][0]["categories_ms"]
    assert sum(categories.values()) == pytest.approx(own["mean_ms"], rel=1e-3)
    assert kit("analyze", kit.results, "--json").json["inferences"] == 10
    kit("validate", "--results", kit.results)
    assert "No experiment shows" in kit("validate", "--results", kit.results, "--require-sme2-kernels", code=1).stdout

    (kit.results / f"{ON}_exec_all_runs_timeline.csv").unlink()
    assert f"lacks {ON}_exec_all_runs_timeline.csv" in kit("validate", "--results", kit.results, code=1).stdout
    shutil.rmtree(kit.checkout)
    kit.run("--analysis-only")
    assert kit.read("metrics.json") == metrics
    kit("validate", "--results", kit.results)


@pytest.mark.parametrize("has_digests", [True, False])
def test_validate_notices_that_the_kits_analysis_rewrote_a_timeline(kit, has_digests):
    kit.guides_pair()
    kit.run()
    manifest = kit.read("manifest.json")
    assert Path(manifest["model"]).read_bytes() == (kit.folder / MODEL).read_bytes()
    if not has_digests:
        del manifest["ci_prof"]["digests"]
        (kit.results / "manifest.json").write_text(json.dumps(manifest))
    kit("validate", kit.results)
    # As the kit does: from P.etdump, which holds the first process alone.
    first = tables.timeline(ON, trace_files.spans_in(kit.results / f"{ON}.etdump", by_node=True))
    (kit.results / f"{ON}_exec_all_runs_timeline.csv").write_text(as_csv(first))
    assert f"{ON}_exec_all_runs_timeline.csv" in kit("validate", kit.results, code=1).stdout
    kit("report", kit.results)
    kit("validate", kit.results)


def test_validate_fails_any_view_that_is_changed_or_gone_and_report_mends_it(kit):
    kit.guides_pair()
    kit.run()
    for name in (f"{ON}.etdump", f"{ON}_latency.log", "metrics.json", "manifest.json", "comparison.json"):
        for damage in (Path.unlink, lambda path: path.write_text("junk")):
            damage(kit.results / name)
            told = kit("validate", kit.results, code=1).stdout
            assert name in told
            assert "ci_prof report" in told
            kit("report", kit.results)
    kit("validate", kit.results)


def test_only_keeps_the_other_experiments_and_refuses_a_wrong_name(kit):
    kit.write(*(kit.experiment(name, "build", runs=2, warmup=0) for name in "abc"))
    assert list(kit.run("--only", "a", "b", "--json").cases) == ["toy_cnn_xnnpack_fp16.b.vs.a"]
    before = kit.read("metrics.json")["results"]
    kit.run("--only", "c")
    assert "matches no case" in kit.run("--only", "d", code=2).stderr
    after = kit.read("metrics.json")["results"]
    assert ([each["experiment"] for each in after], after[1:]) == (["c", "a", "b"], before)


def test_a_crash_yields_no_number_even_after_a_good_run(kit):
    def statuses():
        return {each["experiment"]: each["status"] for each in kit.read("manifest.json")["results"]}

    kit.write(*(kit.experiment(name, name, runs=2) for name in "ab"))
    kit.run()
    kit.experiment("b", "b", logs="crash")
    kit.run("--only", "b", code=3)
    assert (statuses(), list(kit.results.glob("*_b_t1*"))) == ({"a": "ok", "b": "failed"}, [])
    assert kit.run("--json", code=3).case["verdict"] == "failed"
    assert (statuses(), kit.read("metrics.json")["results"]) == ({"a": "skipped", "b": "failed"}, [])
    assert not list(kit.results.rglob("*.etdump"))
    kit("validate", "--results", kit.results, code=1)


def test_another_models_config_sets_the_results_aside_and_an_old_runner_admits_to_checking_no_outputs(kit):
    kit.write(kit.experiment("a", "build", "0.7", runs=2))
    assert "Outputs were not checked" in kit.run("--json", "--verbose").case["notes"][0]
    mistyped = kit.folder / "model_profiling/configs/my.json"
    mistyped.write_text(mistyped.read_text().replace("fp16", "fp61"))
    kit.run(code=2)
    kit("validate", kit.results / "earlier/toy_cnn_xnnpack_fp16")


def test_a_stock_runner_is_told_any_method_but_the_first(kit, repository, models):
    runners = {
        name: {"path": str(kit.checkout / f"cmake-out/{name}/executor_runner"), "runs": 1} for name in ("old", "new")
    }
    kit.experiment("", "old", "0.7"), kit.experiment("", "new")
    own = {"m": {"pte": str(models / "methods.pte"), "method": ["decode", "encode"]}}
    own["one"] = {"pte": str(models / "external.pte"), "data": str(models / "external.ptd"), "runners": []}
    repository.commit({"ci_prof.yaml": json.dumps({"models": own, "runners": runners})})
    cases = repository.run("run", "--json", "--budget", "0.1", code=3).cases
    assert ({name for name, case in cases.items() if case["failure"]}, len(cases)) == ({"m.encode.old"}, 5)
    assert "method_name" in cases["m.encode.old"]["reason"]


def test_traces_give_registered_kernels_and_no_time(kit):
    def trace(on, off, code=0):
        kit.write(*(kit.experiment(f"sme2{n}", n, logs=log, mode="xnntrace") for n, log in (("on", on), ("off", off))))
        return kit.run("--json", code=code).cases["toy_cnn_xnnpack_fp16.sme2on"]

    case = trace(SME2, NEON)
    assert (case["state"], case["metrics"]) == ("registered", [])
    (row,) = rows(kit.results / "toy_cnn_xnnpack_fp16_sme2on_t1_kernels.csv")
    assert (row["has_sme"], row["has_sme2"], row["evidence"]) == ("1", "1", "registered")
    assert "Registered kernel" in (kit.results / "report.md").read_text()
    assert "latency_ms" not in json.dumps(kit.read("metrics.json"))
    kit("validate", "--results", kit.results, "--require-sme2-kernels")
    trace(NEON, SME2)
    assert "should be off" in kit("validate", "--results", kit.results, "--require-sme2-kernels", code=1).stdout
    assert "-xnnlog" in trace("", NEON, code=3)["reason"]


def test_init_writes_the_same_plan_as_yaml(kit):
    kit.guides_pair()
    kit("init", "--from", "model_profiling/configs/my.json", "--action", "./action")
    assert "pte: model_profiling/" in (kit.folder / "ci_prof.yaml").read_text()
    assert kit("plan", "--json").json == kit("plan", "--json", "--config", "model_profiling/configs/my.json").json


def test_the_kits_own_folder_is_read_and_never_overwritten(kit):
    kit.results.mkdir(parents=True)
    shutil.copy(FIXTURES / "traces/executor_runner-1.4.etdump", kit.results / f"{ON}.etdump")
    (kit.results / "report.md").write_text("theirs")
    assert kit("analyze", kit.results, "--json").json["inferences"] == 4
    kit("validate", "--results", kit.results)
    case = kit("report", kit.results, "--json").case
    assert (case["id"], case["metrics"][0]["head"]) == (ON, pytest.approx(2.575e6, rel=0.01))

    artifacts = {key: {"path": f"/gone/{ON}.etdump"} for key in ("etdump", "timeline_all", "robust_stats")}
    result = {
        "experiment": "mac_sme2_on",
        "runs": 10,
        "artifacts": artifacts,
        "metrics": {"latency_ms": [1], "median_ms": 1},
    }
    for name in ("manifest.json", "metrics.json"):
        (kit.results / name).write_text(json.dumps({"results": [result]}))
    assert "an earlier run's" in kit("validate", "--results", kit.results, code=1).stdout

    kit.guides_pair()
    kit.run()
    assert (kit.results / "arm-kit/report.md").read_text() == "theirs"
    assert len(list((kit.results / "arm-kit").iterdir())) == 4


def test_a_stock_runner_checks_a_change_and_its_outputs(kit, repository, models):
    config = {
        "models": {"m": {"pte": "m.pte"}},
        "runners": {"stock": str(kit.checkout / "cmake-out/b/executor_runner")},
    }
    kit.experiment("", "b")
    repository.change(
        {"ci_prof.yaml": json.dumps(config), "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"}
    )
    case = repository.check(code=1).case
    assert (case["id"], case["causes"][0]["operator"]) == ("m.stock", "native_group_norm.out")
    assert [check["outcome"] for check in case["outputs"]] == ["wrong"]


def test_our_own_runner_gives_the_kits_files_too(models, tmp_path):
    ci_prof("compare", models / "fast.pte", models / "slow.pte", *WIDE, "--output", tmp_path, code=1)
    base, head = json.loads((tmp_path / "metrics.json").read_text())["results"]
    assert (base["experiment"], head["experiment"]) == ("base", "head")
    assert (tmp_path / head["artifact_refs"]["ops_stats"]).read_text().count("native_group_norm.out") == 2


def test_a_remote_phone_is_pinned_and_its_kernels_come_from_logcat(kit, lab):
    lab.phone()
    phone = lab.phone(connect=False)
    phone.answers("logcat-next", f"12-25 10:00:00.000  42  42 I XNNPACK : {SME2}")
    kit.write(kit.experiment("on", "b", runs=2, cpu_affinity="2"), kit.experiment("log", "b", mode="xnntrace"))
    cases = kit.run("--remote-device", phone.serial, "--json", lab=lab).json["cases"]
    log, timed = sorted(cases, key=lambda case: case["launches"])
    assert (timed["cpus"], timed["environment"]["serial"], len(log["registered"])) == ([1], phone.serial, 1)
    assert not list(phone.data.glob("ci_prof/runs"))
