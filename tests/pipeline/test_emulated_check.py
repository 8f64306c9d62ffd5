"""Pull requests judged on an x86 machine, with the Arm binaries under QEMU."""

import json
import subprocess

import pytest

from ci_prof import targets
from ci_prof.commands import direct, run_folders
from ci_prof.pipeline import check
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle, Sides
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import bundle
from ci_prof.targets.qemu import QemuSession, QemuTarget
from ci_prof.tools import compiler
from tests.support.cli import ci_prof

pytestmark = pytest.mark.usefixtures("arm_bundle")
EMULATED = "targets: {emulated: {kind: qemu}}\n"
READY = "models: {m: {pte: m.pte}}\n"


def check_of(repository, *arguments, code):
    return repository.run("check", "--base", "main", "--json", "--output", "../run", *arguments, code=code)


def comment(repository):
    return (repository.path.parent / "run/report.md").read_text()


def test_per_channel_to_blockwise_int4_fails_with_the_operator_and_its_lost_kernel(repository):
    config = "models: {head: {zoo: linear, shapes: {rows: 64}, precision: %s}}\n" + EMULATED
    repository.change({"ci_prof.yaml": config % "int4-channel"}, {"ci_prof.yaml": config % "int4"})
    case = check_of(repository, code=1).case
    (lost,) = case["kernel_checks"]
    assert (case["id"], case["verdict"], lost["rule"]) == ("head.rows64.int4.emulated", "regressed", "lost")
    assert lost["kernel"] == "kai_run_matmul_clamp_f32_qai8dxp1vlx8_qsi4cxp4vlx8_1vlx4vl_sme2_mopa"
    first_line = comment(repository).splitlines()[0]
    assert "Fully Connected" in first_line
    assert f"lost its SME2 kernel {lost['kernel']}" in first_line
    assert "Its precision in the base is int4-channel" in comment(repository)
    assert "atency" not in comment(repository)


def test_more_instructions_fail_and_name_the_operator(repository, models):
    repository.change({"ci_prof.yaml": READY + EMULATED, "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"})
    case = check_of(repository, code=1).case
    count = case["metrics"][0]
    assert (case["measure"], count["evidence"], count["verdict"]) == ("instructions", "exact", "regressed")
    assert (case["causes"][0]["operator"], case["causes"][0]["head_ns"]) == ("native_group_norm.out", None)
    assert not {"latency", "load_time"} & {metric["name"] for metric in case["metrics"]}


def test_other_weights_are_no_change(models):
    case = ci_prof("compare", models / "fast.pte", models / "retrained.pte", "--target", "qemu", "--json", code=0).case
    assert (case["verdict"], case["change_pct"]) == ("unchanged", pytest.approx(0, abs=0.01))


def test_an_operator_that_falls_out_of_the_delegate_has_lost_its_kernel(models):
    pair = (models / "linear.pte", models / "undelegated.pte")
    (lost,) = ci_prof("compare", *pair, "--target", "qemu", "--json", code=1).case["kernel_checks"]
    assert (lost["operator"], lost["rule"]) == ("addmm.out", "lost")


def test_a_new_expectation_applies_at_once_even_to_an_unchanged_model(repository, models):
    expecting = "models: {m: {pte: m.pte, expect: {operator: 'Transpose #1', isa: sme2}}}\n"
    repository.change(
        {"ci_prof.yaml": READY + EMULATED, "m.pte": models / "fast.pte"}, {"ci_prof.yaml": expecting + EMULATED}
    )
    cases = check_of(repository, "--isa", "sme2,neon", code=1).cases
    assert "`Transpose #1 (ND, X32)` ran on XNNPACK's own kernels" in cases["m.emulated.sme2"]["reason"]
    assert cases["m.emulated.neon"]["verdict"] == "unchanged"


def test_counts_and_kernels_are_gated_against_a_stored_baseline(repository, models):
    repository.commit({"ci_prof.yaml": READY + EMULATED, "m.pte": models / "linear.pte"})
    repository.run("baseline", "save", code=0)
    (stored,) = repository.run("baseline", "show", "--json", code=0).json["baselines"]
    assert stored["latency_ms"] is None
    assert repository.run("run", "--json", code=0).case["verdict"] == "unchanged"
    repository.write({"m.pte": models / "undelegated.pte"})
    case = repository.run("run", "--json", code=1).case
    assert (case["metrics"][0]["base"], case["kernel_checks"][0]["rule"]) == (stored["instructions"], "lost")


def test_latency_on_x86_excuses_no_count_and_the_emulated_case_proves_the_kernels(repository, models):
    config = """
        models: {m: {pte: m.pte, expect: sme2}}
        targets: {local: {}, emulated: {kind: qemu}}
        gates: {latency: 5000%, instructions: 1%, size: off, planned_memory: off, outputs: off}
    """
    repository.change({"ci_prof.yaml": config, "m.pte": models / "linear.pte"}, {"m.pte": models / "wider.pte"})
    cases = check_of(repository, code=1).cases
    assert [cases[name]["verdict"] for name in ("m", "m.emulated")] == ["unchanged", "regressed"]
    assert [cases[name]["kernel_checks"][0]["outcome"] for name in ("m", "m.emulated")] == ["unproven", "met"]


@pytest.mark.parametrize("emulated", ["", ", emulated: {kind: qemu, isa: neon}"])
def test_an_expectation_that_no_case_can_check_is_unproven(emulated, repository, models):
    config = f"models: {{m: {{pte: m.pte, expect: sme2}}}}\ntargets: {{local: {{}}{emulated}}}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "linear.pte"}, {})
    case = check_of(repository, code=0).cases["m"]
    assert (case["verdict"], case["state"]) == ("inconclusive", "unproven")


def test_a_target_that_the_change_adds_runs_the_bases_model_too(repository):
    repository.change({"ci_prof.yaml": READY}, {"ci_prof.yaml": READY + EMULATED})
    planned = repository.run("plan", "--base", "main", "--target", "emulated", "--json", code=0).case
    assert planned["sides"] == ["base", "head"]


def test_a_level_that_the_machine_lacks_is_skipped_and_alone_is_no_pass(models):
    pair = (models / "linear.pte", models / "linear.pte")
    case = ci_prof("compare", *pair, "--isa", "sme2", "--json", code=3).case
    assert (case["verdict"], case["state"], case["change_pct"]) == ("skipped", "isa-unavailable", None)
    unproven = ci_prof("kernels", pair[0], "--target", "local", "--json", code=3).json
    assert (unproven["evidence"], unproven["instructions"]) == ("unproven", None)


@pytest.fixture
def built_run(repository, models):
    config = READY + EMULATED + "matrix: {isa: [sme2, sme, neon]}"
    repository.commit({"ci_prof.yaml": config, "m.pte": models / "linear.pte"})
    folder = RunFolder(repository.path.parent / "run")
    repository.run("export", "--output", folder.path, code=0)
    ci_prof("build", folder.path, code=0)
    return folder


def test_an_illegal_instruction_at_one_level_is_a_result_beside_the_others(built_run):
    (runner,) = built_run.runners.iterdir()
    library = runner / "libexecutorch_backend_xnnpack.so"
    nm = compiler.find_cross().argv[0].replace("g++", "nm")
    symbols = subprocess.run([nm, "-D", library], capture_output=True, text=True, check=True).stdout.splitlines()
    kernel = "kai_run_matmul_clamp_f32_f32p2vlx1_f32p2vlx1b_2vlx2vl_sme_mopa"
    (address,) = (int(line.split()[0], 16) for line in symbols if line.endswith(kernel))
    content = bytearray(library.read_bytes())
    content[address : address + 4] = bytes(4)
    library.unlink()
    library.write_bytes(content)
    facts = RunnerBundle.load(runner / BUNDLE_FILE).facts
    bundle.seal(runner, facts.runtime_version, facts.platform, facts.compiler, {})

    ran = ci_prof("run", built_run.path, "--json", code=3)
    crashed = ran.cases["m.emulated.sme"]
    assert (crashed["verdict"], crashed["metrics"]) == ("failed", [])
    assert "with SME: it was killed by SIGILL" in crashed["reason"]
    assert [level["problem"] for level in ran.json["levels"][0]["levels"]] == [None, "runner crashed", None]
    assert "| runner crashed |" in built_run.report_file.read_text()


def test_a_bundle_for_another_architecture_is_refused(built_run, runner_bundle):
    name = check.building.add_bundle(runner_bundle, built_run).name
    cases = {case: {"head": sides["head"].replace(runner=name)} for case, sides in built_run.sides().cases.items()}
    Sides(cases=cases).save(built_run.sides_file)
    failed = ci_prof("run", built_run.path, "--only", "*.neon", "--json", code=2).case
    assert "built for linux-x86_64, and this target is linux-aarch64" in failed["reason"]


def test_on_arm_hardware_a_case_is_timed_at_its_level_and_its_kernels_are_observed(models, tmp_path, monkeypatch):
    """QEMU stands in for the hardware: it starts the conductor, which starts the runners."""

    class Board(QemuTarget):
        def environment(self):
            return super().environment().replace(emulated=False, isa="sme")

    run = QemuSession.run

    def with_children(self, argv, timeout_s):
        return run(self, ["-execve", self.emulator[0], *argv], timeout_s)

    monkeypatch.setattr(QemuSession, "run", with_children)
    monkeypatch.setattr(targets, "connect", lambda _: Board(512))
    monkeypatch.setattr(targets, "platform_of", lambda _, **__: "linux-aarch64")
    options = Options(isa=("sme2", "sme", "neon"), threshold_pct=5000, budget_s=0.1)
    with run_folders.new_run_folder(tmp_path) as folder:
        model = models / "linear.pte"
        comparison = direct.compare_files(model, model, direct.FileOptions(), options, folder)
    cases = {case.id: case for case in comparison.cases}
    assert (cases["linear.sme2"].state, cases["linear.sme"].pairing) == ("isa-unavailable", "lockstep")
    assert {use.isa for use in cases["linear.sme"].kernels} == {"sme"}
    assert (cases["linear.neon"].kernels, cases["linear.neon"].metric("instructions")) == ((), None)
    traced = {
        name: json.dumps([o.name for o in folder.result(f"linear.{name}").head.operators]) for name in options.isa[1:]
    }
    assert ("PF32" in traced["sme"], "PF32" in traced["neon"]) == (True, False)
    assert (comparison.levels[0].unit, comparison.exit_code) == ("ns", 0)
