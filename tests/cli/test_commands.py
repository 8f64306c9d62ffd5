import subprocess
import sys

import pytest

from tests.support.cli import FIXTURES, ci_prof

TRACE = FIXTURES / "traces/executor_runner-1.4.etdump"


def test_analyze_json_has_the_contracts_keys_and_shares_that_sum_to_one():
    document = ci_prof("analyze", TRACE, "--json", code=0).json
    assert document["latency_ms"]["min"] <= document["latency_ms"]["median"] <= document["latency_ms"]["max"]
    assert (
        document["operators"][0].items() >= {"name": "Convolution (NHWC, F32) IGEMM", "category": "Convolution"}.items()
    )
    for key in ("operators", "categories"):
        assert sum(row["share"] for row in document[key]) == pytest.approx(1)


def test_analyze_prints_plain_text_to_a_log():
    text = ci_prof("analyze", TRACE, "--top", "2", code=0).stdout
    assert "5 inferences" in text
    assert "8 more (see --top)" in text
    assert "\x1b" not in text


def test_analyze_says_how_much_is_outside_the_delegate():
    document, text = ci_prof("analyze", TRACE, "--json").json, ci_prof("analyze", TRACE).stdout
    share = sum(row["share"] for row in document["operators"] if row["kind"] == "portable")
    assert document["outside_delegate_share"] == pytest.approx(share)
    assert f"{share:.0%} of the time is outside the delegate" in text


def imported_by(*arguments):
    argv = [sys.executable, "-X", "importtime", "-m", "ci_prof", *map(str, arguments)]
    lines = subprocess.run(argv, capture_output=True, text=True).stderr.splitlines()
    return {line.split("|")[-1].strip().split(".")[0] for line in lines if line.startswith("import time")}


def test_help_imports_nothing_heavy_and_measuring_imports_no_torch(models):
    assert imported_by("--help") & {"click", "numpy", "pydantic", "rich", "github"} == {"click"}
    measuring = imported_by("compare", models / "fast.pte", models / "slow.pte", "--budget", "1ms")
    assert measuring & {"numpy", "torch", "executorch"} == {"numpy"}


def test_help_groups_the_commands_by_task_and_cuts_no_summary_short():
    text = ci_prof("--help").stdout
    assert text.index("Check a change:") < text.index("  bisect ") < text.index("Make a model faster:")
    assert "..." not in text.partition("Options:")[2]


def test_a_folder_with_no_config_is_pointed_to_init(tmp_path):
    assert "`ci_prof init`" in ci_prof("plan", cwd=tmp_path, code=2).stderr


@pytest.mark.slow
def test_doctor_passes_here_and_gives_the_remedy_for_a_missing_compiler(tmp_path):
    def checks(**options):
        return {each["name"]: each for each in ci_prof("doctor", "--json", cwd=tmp_path, **options).json["checks"]}

    lacking = {name for name, check in checks(code=0).items() if check["status"] != "ok"}
    assert lacking - {"cross compiler", "qemu", "source builds"} == {"config", "android"}
    assert "Install g++" in checks(env={"CXX": "no-such-c++"}, code=3)["compiler"]["detail"]


def test_doctor_measures_noise_or_says_that_it_could_not(models, tmp_path):
    flags = ("doctor", "--noise", "--model", models / "fast.pte")
    assert "a verdict needs 9" in ci_prof(*flags, "--budget", "1ms", cwd=tmp_path, code=3).stderr
    noise = ci_prof(*flags, "--json", cwd=tmp_path, code=0).json["noise"]
    assert len(noise["changes_pct"]) == 3
    assert 0 < noise["margin_pct"] < noise["resolvable_pct"]
    assert noise["threshold_pct"] >= max(2, noise["margin_pct"])


def test_doctor_examines_the_sources_that_the_config_names(runner_bundle, tmp_path):
    (tmp_path / "executorch").mkdir()
    (tmp_path / "executorch/CMakeLists.txt").touch()
    (tmp_path / "ci_prof.yaml").write_text("models: {m: {pte: m.pte}}\nexecutorch: {checkout: executorch}")

    def finding(version, code):
        (tmp_path / "executorch/version.txt").write_text(version)
        checks = ci_prof("doctor", "--json", cwd=tmp_path, code=code).json["checks"]
        return next(each["detail"] for each in checks if each["name"] == "sources")

    assert "builds 1.2 or newer" in finding("1.1.0", 3)
    assert finding("1.4.0", 0).startswith("ExecuTorch 1.4.0")
