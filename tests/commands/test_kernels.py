"""The real Arm binaries under QEMU."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ci_prof import baselines, runtimes
from ci_prof.exports import placing
from ci_prof.measure.side_folders import SideFolders
from ci_prof.models import artifact
from ci_prof.models.uses import Use
from ci_prof.records.cases import Case
from ci_prof.runtimes.executorch import observer_log
from ci_prof.targets.qemu import QemuTarget
from ci_prof.tools import qemu
from tests.support.cli import PROJECT, ci_prof

pytestmark = pytest.mark.usefixtures("arm_bundle")
TILED_FP32 = "kai_run_matmul_clamp_f32_f32p2vlx1_f32p2vlx1biasf32_sme2_mopa"


def computing(case):
    return [kernel for kernel in case["kernels"] if kernel["role"] == "compute"]


def test_one_binary_runs_the_kernels_of_each_level(models):
    shown = ci_prof("kernels", models / "linear.pte", "--isa", "sme2,sme,neon", "--json", code=0)
    sme2, sme, neon = (shown.cases[f"linear.qemu.{level}"] for level in ("sme2", "sme", "neon"))
    (kernel,) = computing(sme2)
    assert (kernel["name"], kernel["isa"], kernel["tile"]) == (TILED_FP32, "sme2", "2vlx2vl")
    assert kernel["operators"] == {"Fully Connected (NC, PF32) GEMM": kernel["calls"]}
    assert {kernel["isa"] for kernel in sme["kernels"]} == {"sme"}
    assert (neon["kernels"], neon["operators"][0]["ran_on"]) == ([], "xnnpack")
    # 32 by 64 by 64 products, four to a Neon instruction.
    assert neon["instructions"] > 32 * 64 * 64 / 4 > sme2["instructions"]
    assert [level["isa"] for level in shown.json["levels"][0]["levels"]] == ["neon", "sme", "sme2"]
    assert len(list(Path(shown.json["run_folder"], "runners").iterdir())) == 1


def test_the_text_says_what_ran_on_xnnpacks_own_kernels_and_shows_no_latency(models):
    text = ci_prof("kernels", models / "slow.pte", "--isa", "sme2,neon", code=0).stdout
    lines = text.splitlines()
    assert any(line.startswith("Transpose #1") and "XNNPACK's own kernels" in line for line in lines)
    assert any(line.startswith("native_group_norm.out #4") and "outside the delegate" in line for line in lines)
    assert "slow.qemu by ISA level" in text
    assert "Estimated, and not timed: " in text
    assert "latency" not in text.lower()


def test_kernels_stay_with_their_operators_past_one_that_runs_in_several_parts(models):
    shown = ci_prof("kernels", models / "joined.pte", "--json", code=0).json
    assert [each["name"][:18] for each in shown["operators"] if each["kernels"]] == [
        "Fully Connected #1",
        "Fully Connected #2",
    ]
    assert sum(each["instructions"] for each in shown["operators"]) == shown["instructions"]


def test_counts_are_the_same_from_any_folder_and_environment(models, tmp_path):
    def counted(folder, **variables):
        folder.mkdir()
        model = shutil.copy(models / "slow.pte", folder)
        env = {"TMPDIR": str(folder), **variables}
        shown = ci_prof("kernels", model, "--no-cache", "--json", "--output", folder / "run", env=env, code=0).json
        return shown["operators"]

    assert counted(tmp_path / "a") == counted(tmp_path / ("much, much longer é" * 5), MALLOC_PERTURB_="7", X="y" * 999)


def test_the_first_inference_counts_as_a_later_one_does(models, arm_bundle, tmp_path):
    name = placing.place(runtimes.DEFAULT, artifact.ModelFiles(models / "fast.pte", "fast"), Use(), tmp_path)
    target = QemuTarget(512)
    folders = SideFolders.open(tmp_path / name, arm_bundle)

    def count(skipped):
        with target.session() as session:
            argv = folders.stage(session, "head", Case(id="m", model="m")).argv("observer")
            assert session.run([*argv, "--log", "log", "--count", "yes", "--skip", str(skipped)], 60).ok
            return sum(node.instructions for node in observer_log.read((session.folder / "log").read_text()))

    assert count(0) == pytest.approx(count(2), rel=1e-3)


def test_a_count_is_emulated_once_for_the_same_work(models, tmp_path):
    log, wrapper = tmp_path / "log", tmp_path / "qemu"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec "{qemu.find().path}" "$@"\n')
    wrapper.chmod(0o755)
    (tmp_path / "ci_prof.yaml").write_text(
        f"models: {{m: {{pte: {models}/wider.pte}}}}\ntargets: {{short: {{kind: qemu, vector-bits: 128}}}}"
    )
    first, again = (
        ci_prof("kernels", "--json", cwd=tmp_path, env={"CI_PROF_QEMU": str(wrapper)}, code=0).json for _ in range(2)
    )
    assert first["operators"] == again["operators"]
    assert log.read_text().count("observer.log") == 1
    assert first["instructions"] > 2 * ci_prof("kernels", models / "wider.pte", "--json", code=0).json["instructions"]


def test_a_bundle_needs_nothing_of_its_machine_after_a_trip_through_an_artifact(arm_bundle, models, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(f"models: {{m: {{pte: {models}/linear.pte}}}}")
    ci_prof("export", "--target", "qemu", "--output", "run", cwd=tmp_path, code=0)
    ci_prof("build", "run", cwd=tmp_path, code=0)
    archive = shutil.make_archive(tmp_path / "artifact", "zip", tmp_path / "run")
    shutil.unpack_archive(archive, tmp_path / "else where")
    (manifest,) = (tmp_path / "else where").glob("runners/*/bundle.json")
    assert "aarch64.whl sha256:" in json.loads(manifest.read_text())["provenance"]["sdk"]
    assert ci_prof("run", tmp_path / "else where", "--json", code=0).case["isa"] == "sme2"
    assert ci_prof("kernels", tmp_path / "else where", "--json", code=0).json["kernels"][0]["name"] == TILED_FP32
    ci_prof("validate", tmp_path / "else where", code=0)


def test_the_runner_itself_refuses_a_level_that_the_processor_lacks(arm_bundle, models):
    loader = [arm_bundle / "ld-linux-aarch64.so.1", "--library-path", arm_bundle]
    argv = [qemu.find().path, "-cpu", "neoverse-n1", *loader, arm_bundle / "runner", "--model", models / "linear.pte"]
    refused = subprocess.run([*argv, "--isa", "sme2"], input="", capture_output=True, text=True)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "cannot run at the ISA level sme2" in refused.stderr


def test_the_kleidiai_suite_does_the_work_of_its_committed_baselines():
    config, remedy = ("--config", PROJECT / "configs/kleidiai.yaml"), "if that is intended, run `make baselines`"
    assert {*ci_prof("plan", *config, "--json", code=0).cases} == {*baselines.case_ids(PROJECT / "baselines")}, remedy
    some = ("--only", "*4w_gemm.rows1.*", "--only", "*conv2d*")
    cases = ci_prof("check", *config, *some, "--json", code=0).cases
    assert len(cases) == 8
    for name, case in cases.items():
        (stored,) = (each.result for each in baselines.history(PROJECT / "baselines", name))
        # ci_prof compares no counts across builds of its runner, and this test must outlast one.
        assert case["verdict"] == "unchanged" or case["head_runner"]["digest"] != stored.runner.digest, remedy
        counted = next(metric["head"] for metric in case["metrics"] if metric["name"] == "instructions")
        assert counted == pytest.approx(stored.instructions, rel=0.01), remedy
        kernels = {kernel for node in stored.observation.nodes for kernel in node.kernels}
        assert {kernel["name"] for kernel in case["kernels"]} == kernels, remedy
    with_sme2 = {name for name, case in cases.items() if any(kernel["isa"] == "sme2" for kernel in computing(case))}
    assert [name for name in cases.keys() - with_sme2 if name.endswith(".sme2")] == [
        "linear_model_qp8_f32_qb4w_gemm.rows1.int4.qemu.sme2"
    ]


def test_the_committed_baselines_name_no_folder_of_the_machine_that_made_them():
    texts = [path.read_text() for path in PROJECT.glob("baselines/*/*.json")]
    assert texts
    assert not re.search(r'["\s](/|~/|\.\./)[\w.]', "".join(texts))
