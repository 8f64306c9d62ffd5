"""`ci prepare` on x86 Linux, for targets that are other machines."""

import json

import pytest

from ci_prof.runners import linked
from tests.rig import git_remote
from tests.rig.github_server import REPOSITORY
from tests.rig.step_files import read_outputs
from tests.support.cli import FIXTURES

MAC = {"mac": {"runs-on": ["self-hosted", "macOS"]}}
RENTED = {"cloud": {"kind": "ssh", "acquire": "touch rented", "needs": "TOKEN", "platform": "linux-x86_64"}}


@pytest.fixture
def prepare(repository, event, models, tmp_path):
    def run(config, head, base=(), source=None):
        written = {"ci_prof.yaml": json.dumps({"models": {"m": "pte:m.pte"}} | config), "m.pte": models / "linear.pte"}
        repository.change(written | dict(base), head)
        if source:
            event("pull_request", **git_remote.open_pull_request(repository.path, source))
        else:
            event("merge_group", merge_group={"base_sha": repository.git("rev-parse", "main")})
        repository.run("ci", "plan", "pull-request", code=0)
        repository.run("ci", "prepare", "--measure-here", code=0)
        outputs = (tmp_path / "outputs").read_text()
        (result,) = (json.loads(path.read_text()) for path in tmp_path.glob("ci_prof/results/cases/*/result.json"))
        return "shard" in outputs, result

    return run


def test_a_macs_identical_case_needs_no_job(prepare):
    has_job, result = prepare({"targets": MAC}, {"notes.txt": ""})
    assert (has_job, result["head_failure"], result["head"] == result["base"]) == (False, None, True)


def test_a_macs_files_to_link_travel_to_its_own_job(prepare, tmp_path):
    base = {"ops/twice.cpp": FIXTURES / "twice.cpp", "ops/inner/size.h": "// 1"}
    has_job, result = prepare(
        {"targets": MAC, "executorch": {"link": "ops/twice.cpp"}}, {"ops/inner/size.h": "// 2"}, base
    )
    assert (has_job, result["head_failure"]) == (True, None)
    (sides,) = json.loads((tmp_path / "ci_prof/inputs/sides.json").read_text())["cases"].values()
    sources = {name: linked.unpack(tmp_path / "ci_prof/inputs/links" / side["link"])[0] for name, side in sides.items()}
    assert {name: (path.parent / "inner/size.h").read_text() for name, path in sources.items()} == {
        "base": "// 1",
        "head": "// 2",
    }


def test_a_macs_checkout_names_the_key_that_moves_the_build_to_a_mac(prepare):
    config = {"targets": MAC, "executorch": {"checkout": "et"}}
    _, result = prepare(config, {"notes.txt": ""}, {"et/CMakeLists.txt": ""})
    assert "`export_runs_on`" in result["head_failure"]["message"]


def test_a_bundle_for_another_x86_machine_brings_its_own_glibc(prepare, models):
    _, result = prepare({"targets": {"old": {"runs-on": ["self-hosted", "x64"]}}}, {"m.pte": models / "wider.pte"})
    assert (result["head"]["runner"]["platform"], result["head"]["runner"]["libc"]) == ("linux-x86_64", "glibc")


def test_a_failed_builds_whole_log_is_among_the_results(prepare, tmp_path):
    config = {"targets": {"old": {"runs-on": ["self-hosted", "x64"]}}, "executorch": {"link": "broken.cpp"}}
    _, result = prepare(config, {"notes.txt": ""}, {"broken.cpp": "#error not today"})
    failure = result["head_failure"]
    assert f"{failure['log']} in this run's artifacts" in failure["message"]
    assert "not today" in (tmp_path / "ci_prof/results" / failure["log"]).read_text()


@pytest.mark.parametrize(
    ("target", "backend", "has_job"), [({"local": {}}, "vulkan", False), (MAC, "vulkan", False), (MAC, "coreml", True)]
)
def test_a_case_gets_a_job_only_where_the_runner_has_its_backend(prepare, models, target, backend, has_job):
    config = {"targets": target, "models": {"m": {"pte": "m.pte", "backend": backend}}}
    found, result = prepare(config, {"m.pte": models / "wider.pte"})
    assert (found, result["untimed"] is None) == (has_job, has_job)


def test_a_rented_device_is_left_to_a_hosted_job_of_its_own(prepare, repository, models, tmp_path):
    prepare({"targets": RENTED}, {"m.pte": models / "wider.pte"}, source=REPOSITORY)
    (job,) = json.loads(read_outputs(tmp_path / "outputs")["devices"])
    assert (job["runs-on"], job["secrets"], (repository.path / "rented").exists()) == (["ubuntu-latest"], True, False)


@pytest.mark.parametrize(("source", "actor"), [("stranger/app", "stranger"), (REPOSITORY, "dependabot[bot]")])
def test_a_run_that_gets_no_secrets_rents_nothing(prepare, models, monkeypatch, source, actor):
    monkeypatch.setenv("GITHUB_ACTOR", actor)
    has_job, result = prepare({"targets": RENTED}, {"m.pte": models / "wider.pte"}, source=source)
    assert (has_job, result["skip"]["state"]) == (False, "withheld")
    assert "needs a secret" in result["skip"]["reason"]


def test_only_the_models_that_a_job_will_measure_are_uploaded(prepare, models, tmp_path):
    prepare({"targets": MAC}, {"notes.txt": ""})
    assert list((tmp_path / "ci_prof/inputs/models").iterdir()) == []


def test_a_refused_artifact_fails_the_devices_cases_and_says_why(prepare, repository, models, tmp_path):
    prepare({"targets": MAC}, {"m.pte": models / "wider.pte"})
    repository.run("ci", "unsent", code=0)
    report = repository.run("report", tmp_path / "ci_prof/results", "--json")
    assert "storage quota" in report.case["failure"]["message"]
