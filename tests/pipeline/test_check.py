import shlex
import shutil
import subprocess
import sys

import pytest

from examples import demo
from tests.support.cli import PROJECT, WIDE, ci_prof

ONE = "models: {m: pte:m.pte}"


def test_the_demo_names_the_operator_that_slowed_the_model_and_shows_what_sme2_buys(tmp_path, arm_bundle):
    shown = subprocess.run([sys.executable, PROJECT / "examples/demo.py", tmp_path], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stdout + shown.stderr
    assert demo.OPERATOR in shown.stdout
    assert "the speed of Neon" in shown.stdout
    assert (tmp_path / "run/report.md").read_text().startswith("### 🔴 Regressed: classifier")
    line = demo.SLOWER_MODEL[: demo.SLOWER_MODEL.index("GroupNorm")].count("\n") + 1
    assert f"`model.1` at `classifier.py:{line}`" in (tmp_path / "run/report.md").read_text()
    assert not list(tmp_path.glob("run/models/*/model.etrecord"))


def test_uncommitted_work_is_head_and_the_tree_is_left_untouched(repository, models):
    repository.commit({"ci_prof.yaml": ONE, "m.pte": models / "fast.pte", "sub/staged": "old"})
    repository.write({"m.pte": models / "slow.pte", "sub/staged": "new", "untracked": "x"})
    repository.git("add", "sub/staged")
    before = repository.state()
    # As from a git hook, and from a subfolder.
    outcome = repository.check(
        cwd=repository.path / "sub", env={"GIT_INDEX_FILE": f"{repository.path}/.git/index"}, code=1
    )
    assert outcome.case["causes"][0]["operator"] == "native_group_norm.out"
    assert outcome.json["head"]["dirty"]
    assert repository.state() == before


def test_identical_sides_are_not_measured(repository, models):
    repository.change({"ci_prof.yaml": ONE, "m.pte": models / "fast.pte"}, {"README": "Only words changed."})
    outcome = repository.check(code=0)
    assert (outcome.case["verdict"], outcome.case["state"], outcome.case["change_pct"]) == (
        "unchanged",
        "identical",
        None,
    )
    assert "Measuring" not in outcome.stderr


def test_added_removed_and_broken_models_are_reported_and_stop_no_other(repository, models):
    fast, slow = models / "fast.pte", models / "slow.pte"
    config = "models: {{kept: pte:kept.pte, cut: pte:cut.pte, mended: pte:mended.pte, {0}: pte:{0}.pte}}"
    repository.change(
        {
            "ci_prof.yaml": config.format("old"),
            "kept.pte": fast,
            "cut.pte": fast,
            "mended.pte": "broken on main",
            "old.pte": fast,
        },
        {
            "ci_prof.yaml": config.format("new"),
            "kept.pte": slow,
            "cut.pte": "broken here",
            "mended.pte": fast,
            "new.pte": slow,
        },
    )
    outcome = repository.check(code=1)
    assert {name: (case["verdict"], case["state"], case["exit_code"]) for name, case in outcome.cases.items()} == {
        "kept": ("regressed", None, 1),
        "cut": ("failed", None, 2),
        "mended": ("incomparable", "base-failed", 2),
        "new": ("no-baseline", "added", 0),
        "old": ("skipped", "removed", 0),
    }
    assert (outcome.cases["cut"]["change_pct"], outcome.cases["cut"]["metrics"]) == (None, [])


def test_the_reproduce_command_works_when_pasted(repository, models):
    config = "models: {it's $(x): pte:m.pte, same: pte:same.pte}"
    base = {
        "perf tests/my.yaml": config,
        "perf tests/m.pte": models / "fast.pte",
        "perf tests/same.pte": models / "fast.pte",
    }
    repository.change(base, {"perf tests/m.pte": models / "slow.pte"})
    printed = repository.run("check", "--base", "main", "--config", "perf tests/my.yaml", *WIDE, code=1).stdout
    command = shlex.split(printed.split("To reproduce: ci_prof ")[1].splitlines()[0])
    assert repository.run(*command, "--json", code=1).case["case"]["model"] == "it's $(x)"


def test_a_change_cannot_loosen_its_own_gates(repository, models):
    loose = (
        ONE + "\nreport_only: true\ngates: {latency: off, portable_operators: off, outputs: off, planned_memory: off}"
    )
    repository.change(
        {"ci_prof.yaml": ONE, "m.pte": models / "fast.pte"}, {"ci_prof.yaml": loose, "m.pte": models / "slow.pte"}
    )
    repository.commit({"ci_prof.yaml": loose + "\nmeasure: {budget: 1ms}"})
    assert repository.run("plan", "--base", "main", "--json").case["measuring"]["budget_s"] == 20
    assert "The base's rules apply" in repository.check(code=1).json["notes"][0]
    watched = repository.check("--report-only", code=0).json
    assert (watched["verdict"], watched["report_only"]) == ("regressed", True)


def test_what_main_gained_since_the_branch_is_not_blamed_on_it(repository, models):
    repository.change({"ci_prof.yaml": ONE, "m.pte": models / "slow.pte"}, {"README": "words"})
    repository.git("switch", "-q", "main")
    repository.commit({"m.pte": models / "fast.pte"})
    repository.git("switch", "-q", "change")
    outcome = repository.check(code=0)
    assert outcome.case["state"] == "identical"
    assert "main has moved on" in outcome.json["notes"][0]


def test_the_change_that_adds_the_config_is_compared_with_the_bases_files(repository, models):
    head = {
        "ci_prof.yaml": "models: {m: pte:m.pte, n: pte:n.pte}",
        "m.pte": models / "slow.pte",
        "n.pte": models / "fast.pte",
    }
    repository.change({"m.pte": models / "fast.pte"}, head)
    cases = repository.check(code=1).cases
    assert (cases["m"]["verdict"], cases["n"]["state"]) == ("regressed", "added")


def test_a_base_with_a_broken_config_does_not_pass(repository, models):
    repository.change({"ci_prof.yaml": "modles: {}", "m.pte": models / "fast.pte"}, {"ci_prof.yaml": ONE})
    assert "ci_prof.yaml:1: modles: unknown key" in repository.check(code=2).case["reason"]


def test_faster_but_wrong_fails(repository, models):
    config = "models: {m: {pte: m.pte, inputs: in.npy, outputs: out.npy}}"
    base = {"m.pte": models / "slow.pte", "in.npy": models / "slow.input.npy", "out.npy": models / "slow.output.npy"}
    repository.change({"ci_prof.yaml": config, **base}, {"m.pte": models / "fast.pte"})
    case = repository.check(code=1).case
    assert (case["verdict"], case["metrics"][0]["verdict"]) == ("regressed", "improved")
    assert case["reason"].startswith("outputs differ from the reference outputs")
    # With the reference brought along, it is a new and faster model.
    repository.commit({"out.npy": models / "fast.output.npy"})
    assert repository.check(code=0).case["verdict"] == "improved"


def test_an_unknown_ref_and_no_repository_are_bad_input(repository, models, tmp_path):
    repository.commit({"ci_prof.yaml": ONE, "m.pte": models / "fast.pte"})
    assert "Did you mean 'main'?" in repository.run("check", "--base", "mian", code=2).stderr
    assert "no commit, branch or tag" in repository.run("check", "--base=--all", code=2).stderr
    (tmp_path / "ci_prof.yaml").write_text(ONE)
    assert "needs git and a repository" in ci_prof("check", "--base", "main", cwd=tmp_path, code=2).stderr


def test_each_stage_runs_alone_and_a_missing_shard_never_passes(repository, models, tmp_path):
    config = ONE + "\ntargets: {one: {runs-on: [self-hosted, arm]}, two: {}}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "slow.pte"}, {"m.pte": models / "fast.pte"})
    assert repository.run("plan", "--base", "main", "--json", code=0).json["matrix"]["include"] == [
        {"target": "one", "runs-on": ["self-hosted", "arm"], "cases": ["m.one"]},
        {"target": "two", "runs-on": ["ubuntu-latest"], "cases": ["m.two"]},
    ]
    repository.run("export", "--base", "main", *WIDE, "--output", tmp_path / "made", code=0)
    assert "Run `ci_prof build" in ci_prof("run", tmp_path / "made", code=2).stdout
    ci_prof("build", tmp_path / "made", code=0)
    assert "Measuring" in ci_prof("run", tmp_path / "made", "--resume", "--target", "two").stderr

    # As a CI artifact arrives on a device host: no modes, no repository, no compiler and no cache.
    folder = shutil.copytree(tmp_path / "made", tmp_path / "arrived", copy_function=shutil.copyfile)
    shutil.rmtree(folder / "cases")
    bare = {"PATH": "", "CI_PROF_CACHE": str(tmp_path / "no-cache")}
    assert ci_prof("run", folder, "--target", "one", "--json", env=bare).case["launches"] >= 12
    assert ci_prof("report", folder, "--json").cases["m.two"]["failure"]["kind"] == "no-result"
    assert "m.two: It has no result" in ci_prof("validate", folder, code=1).stdout
    ci_prof("run", folder, "--target", "two", env=bare)
    assert {case["metrics"][0]["verdict"] for case in ci_prof("report", folder, "--json").json["cases"]} == {"improved"}


def test_a_result_from_another_run_is_refused_and_measured_again(repository, models, tmp_path):
    config = ONE + "\ngates: {latency: off, outputs: off}\nmeasure: {budget: 0.1s}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "linear.pte"}, {"README": ""})
    repository.run("check", "--base", "main", "--output", tmp_path / "old", code=0)
    repository.commit({"m.pte": models / "wider.pte"})
    repository.run("export", "--base", "main", "--output", run := tmp_path / "run", code=0)
    ci_prof("build", run, code=0)
    shutil.copytree(tmp_path / "old/cases", run / "cases", dirs_exist_ok=True)
    for command in (["report"], ["baseline", "save"]):
        assert "is of other models, runners or settings" in repository.run(*command, run, code=2).stderr
    assert "size +" in repository.run("run", run, "--resume", "--json", code=1).case["reason"]


def test_a_result_under_other_gates_is_refused(repository, models, tmp_path):
    repository.commit({"ci_prof.yaml": ONE + "\ngates: {outputs: off}", "m.pte": models / "linear.pte"})
    repository.run("run", "--budget", "0.1", "--output", tmp_path / "old", code=0)
    repository.commit({"ci_prof.yaml": ONE})
    repository.run("export", "--output", tmp_path / "run", code=0)
    shutil.copytree(tmp_path / "old/cases", tmp_path / "run/cases", dirs_exist_ok=True)
    assert "or settings" in ci_prof("report", tmp_path / "run", code=2).stderr


@pytest.mark.parametrize("edit", ["model", "config"])
def test_a_run_is_not_resumed_after_an_edit_that_git_does_not_show(edit, repository, models, tmp_path):
    repository.commit({".gitignore": "m.pte\nci_prof.yaml", "ci_prof.yaml": ONE, "m.pte": models / "linear.pte"})
    flags = ("run", "--budget", "0.1", "--output", tmp_path / "run")
    repository.run(*flags, code=0)
    assert "Measuring" not in repository.run(*flags, "--resume", env={"PYTHONHASHSEED": "7"}, code=0).stderr
    repository.write(
        {"m.pte": models / "wider.pte"} if edit == "model" else {"ci_prof.yaml": ONE + "\ngates: {size: 1B}"}
    )
    assert "has changed since the run" in repository.run(*flags, "--resume", code=2).stderr


def test_the_same_commit_on_both_sides_is_pointed_out_and_exact_limits_still_hold(repository, models):
    repository.commit({"ci_prof.yaml": ONE + "\ngates: {size: 1kB}", "m.pte": models / "fast.pte"})
    outcome = repository.check(code=1)
    assert outcome.case["reason"].endswith("over its limit of 1.00 kB, as in the base")
    assert "Is the right branch checked out?" in outcome.json["notes"][0]


@pytest.mark.parametrize(("key", "limit"), [("accuracy", "85%"), ("decode_rate", "20/s")])
def test_a_gate_that_no_model_has_a_figure_for_is_pointed_out(key, limit, repository, models):
    repository.commit({"ci_prof.yaml": ONE + f"\ngates: {{{key}: {{limit: {limit}}}}}", "m.pte": models / "fast.pte"})
    assert f"`gates.{key}` checks nothing" in repository.check(code=0).json["notes"][-1]


def test_moving_the_config_or_changing_the_threads_does_not_escape_the_comparison(repository, models):
    moved = {"perf/ci_prof.yaml": ONE + "\nmatrix: {threads: 2}", "perf/m.pte": models / "slow.pte"}
    repository.change(
        {"ci_prof.yaml": ONE, "m.pte": models / "fast.pte"}, {"ci_prof.yaml": None, "m.pte": None, **moved}
    )
    cases = repository.check("--budget", "1ms", cwd=repository.path / "perf", code=1).cases
    assert (list(cases), cases["m.t2"]["new_portable_operators"]) == (["m.t2"], {"native_group_norm.out": 4})


def test_without_a_config_in_the_base_a_new_script_is_a_new_model_and_a_failing_one_is_not(repository, models):
    working = f"cp {models}/fast.pte $CI_PROF_OUTPUT"
    config = "models: {old: {command: sh old.sh}, new: {command: sh new.sh}}"
    repository.change({"old.sh": "exit 1"}, {"ci_prof.yaml": config, "old.sh": working, "new.sh": working})
    cases = repository.check("--budget", "1ms", code=3).cases
    assert (cases["old"]["state"], cases["new"]["state"]) == ("base-failed", "added")


def test_fail_on_adds_to_the_defaults_and_pass_on_takes_from_them(repository, models):
    for policy, code in (("fail_on: no-baseline", 2), ("pass_on: base-failed", 0)):
        repository.commit({"ci_prof.yaml": f"{ONE}\n{policy}", "m.pte": "broken"})
        repository.write({"m.pte": models / "fast.pte"})
        assert repository.check("--budget", "1ms", code=code).case["state"] == "base-failed"


def test_the_change_that_adds_the_check_runs_a_model_that_the_base_has_too(repository, models):
    config = "models: {m: {pte: m.pte, inputs: input.npy}}"
    repository.change({"m.pte": models / "nan.pte", "input.npy": models / "nan.input.npy"}, {"ci_prof.yaml": config})
    case = repository.check(code=0).case
    assert (case["outcome"], "NaN" in case["outputs"][0]["detail"]) == ("measured", True)
