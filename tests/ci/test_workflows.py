"""The workflows that `init` writes, under act, with a real remote, the loopback GitHub and the test phone."""

import json
import re
import shutil
import zipfile

import pytest

from ci_prof import cache, files
from ci_prof.runtimes.executorch import sdk
from tests.rig import machines
from tests.rig.act import GAVE_TORCH, ONLINE
from tests.rig.fake_github import PULL_REQUEST
from tests.support.cli import FIXTURES

ELSEWHERE = ("--action", f"someone/ci_prof/action@{'a' * 40}")
EMULATED = {"kind": "qemu"}
PHONE = {"kind": "adb", "runs-on": ["self-hosted", ONLINE], "platform": "linux-x86_64"}
BOARD = {"kind": "ssh", "key-from": "BOARD_KEY", "known-hosts-from": "BOARD_HOST_KEY", "platform": "linux-x86_64"}
RELEASED = FIXTURES / "workflows/b38785e"
FORK = "stranger/app"
# With no gate on it, latency gets no overtime.
UNTIMED = {"outputs": "off", "latency": "off"}


def config(targets, **others):
    """The budget allows a few launches. The slow model fails exact gates too, so no verdict rests on noise."""
    suites = {"pull-request": {"ignore-paths": "**/*.md", "wait": "0.1s"} | others.pop("suite", {})}
    written = {"models": {"m": "pte:m.pte"}, "targets": targets, "measure": {"budget": "0.2s"}, "suites": suites}
    return json.dumps(written | {"gates": {"outputs": "off"}} | others)


@pytest.fixture
def project(repository, models):
    def start(targets, **others):
        repository.write({"ci_prof.yaml": config(targets, **others)})
        repository.run("init", *ELSEWHERE, code=0)
        return repository.commit({"m.pte": models / "linear.pte"})

    return start


@pytest.fixture
def flows(repository):
    names = ("pull-request", "comment", "baselines", "nightly")
    return {name: repository.path / f".github/workflows/ci_prof-{name}.yml" for name in names}


def check(run, **results):
    """Each job's result, by a part of its name. Those that are not named must have been skipped."""
    ran = {re.sub(r"-\d+$", "", name): result for name, result in run.jobs.items() if result != "skipped"}
    assert {re.sub("[ -]", "_", name): result for name, result in ran.items()} == results, run.log


def stored(repository):
    return [
        name for name in repository.git("ls-tree", "-r", "--name-only", "ci_prof-data").split() if "baselines/" in name
    ]


def test_init_and_one_push_give_a_first_comment_with_no_baseline(actions, repository, flows, models, arm_bundle):
    repository.commit({".gitignore": "*.whl"})
    repository.git("switch", "-c", "change")
    repository.run("init", code=0)
    starter = (repository.path / "ci_prof.yaml").read_text()
    repository.commit({"ci_prof.yaml": starter.replace("zoo:toy_cnn", "pte:m.pte"), "m.pte": models / "linear.pte"})

    check(actions.pull_request(flows["pull-request"]), prepare="success", verdict="success")
    (comment,) = actions.github.comments
    assert not list(actions.github.artifacts.glob("*/ci_prof-inputs.zip"))
    assert "No baseline: example.emulated" in comment.body
    assert "| sme2 |" in comment.body
    assert len(actions.github.calls) == 3


def test_one_comment_follows_a_regression_on_a_phone_and_its_fix_which_a_full_quota_does_not_fail(
    actions, repository, project, flows, models, lab, arm_bundle
):
    github, actions.lab, first = actions.github, lab, []
    lab.phone()
    project({"emulated": EMULATED, "phone": PHONE})
    repository.change({}, {"m.pte": models / "undelegated.pte", "ci_prof/__init__.py": "raise SystemExit(9)"})
    github.before("actions/list-workflow-run-artifacts", lambda: first.append(github.comments[0].body))

    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", hosted_emulated="success", device_phone="success", verdict="failure")
    (comment,) = github.comments
    assert "Regressed so far" in first[0]
    assert "| Emulated case |" in first[0]
    assert "Rig Phone" not in first[0]
    assert "Regressed: all 2 cases" in comment.body
    assert "Rig Phone" in comment.body
    assert len([call for call in github.calls if not call.startswith("actions/")]) == 5

    repository.commit({"m.pte": models / "linear.pte"})
    actions.is_quota_full = True
    check(actions.pull_request(flows["pull-request"]), prepare="success", verdict="success")
    assert github.comments == [comment]
    assert "all 2 cases are identical" in comment.body


def test_a_change_to_the_docs_alone_fetches_no_submodule_and_gets_no_comment(actions, repository, project, flows):
    commit = project({"phone": PHONE})
    (repository.path / "private").mkdir()
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},private")
    repository.change(
        {".gitmodules": '[submodule "p"]\npath = private\nurl = ../out-of-reach'}, {"docs/new.md": "Words."}
    )
    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", verdict="success")
    assert "nothing to check" in run.summary
    assert "Export and build" not in run.steps
    assert not list(actions.github.artifacts.glob("*/ci_prof-hosted-*"))
    assert actions.github.comments == []


def test_a_fork_gets_exact_evidence_and_a_device_only_on_request(
    actions, repository, project, flows, models, lab, arm_bundle
):
    github, actions.lab = actions.github, lab
    phone = lab.phone()
    project({"emulated": EMULATED, "phone": PHONE}, gates=UNTIMED)
    repository.change({}, {"m.pte": models / "undelegated.pte"})
    run = actions.pull_request(flows["pull-request"], FORK)
    check(run, prepare="success", verdict="failure")
    assert (github.comments, list(phone.data.iterdir())) == ([], [])

    commit = github.head[0]
    repository.git("switch", "main")
    finished = {"id": run.id, "event": "pull_request", "head_sha": commit, "head_repository": {"full_name": FORK}}
    for workflow in (RELEASED / "ci_prof-comment.yml", flows["comment"]):
        github.comments.clear()
        check(actions.run(workflow, "workflow_run", {"workflow_run": finished}), comment="success")
        (comment,) = github.comments
        assert all(part in comment.body for part in ("instructions +", "from forks do not run", "fork's own copy"))

    inputs = {"pull-request": str(PULL_REQUEST), "commit": commit}
    run = actions.run(flows["pull-request"], "workflow_dispatch", {"inputs": inputs})
    check(run, prepare="success", hosted_emulated="success", device_phone="success", verdict="failure")
    assert "Rig Phone" in comment.body


def test_a_squash_merge_leaves_baselines_that_judge_a_later_pull_request_and_a_cache_that_spares_it_torch(
    actions, repository, project, flows, models, arm_bundle
):
    actions.use_fresh_machines([cache.root() / name for name in ("tools", "sdks", "plugins", "runners")])
    exported = {"m": {"command": 'cp m.pte "$CI_PROF_OUTPUT"'}}
    project({"emulated": EMULATED}, suite={"against": "stored"}, models=exported)
    repository.change({}, {"m.pte": models / "joined.pte"})
    repository.git("switch", "main")
    repository.git("merge", "--squash", "change")
    squashed = repository.commit({})
    run = actions.run(flows["baselines"], "push", {"ref": "refs/heads/main", "after": squashed})
    check(run, prepare="success", record="success")
    assert GAVE_TORCH in run.log
    assert [path.parts[-3] for path in actions.caches] == ["refs-heads-main"] * 2
    (name,) = stored(repository)
    assert name.startswith("baselines/m.emulated/")
    assert squashed[:12] in name

    for _ in range(3):
        repository.commit({})
    repository.git("switch", "-c", "later")
    repository.commit({"app.py": ""})
    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", verdict="success")
    assert (GAVE_TORCH in run.log, len(actions.caches)) == (False, 2), run.log

    repository.commit({"m.pte": models / "undelegated.pte"})
    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", verdict="failure")
    assert GAVE_TORCH in run.log
    assert actions.caches[-1].parts[-3] == "refs-pull-7-merge"
    assert f"of {squashed[:7]}, 3 commits before the base and" in actions.github.comments[0].body
    assert "instructions +" in actions.github.comments[0].body


def test_in_a_released_workflow_a_dead_phone_fails_the_status_and_hides_no_other_result(
    actions, repository, project, flows, models, lab, arm_bundle
):
    actions.lab = lab
    lab.phone().do("unplug")
    project({"emulated": EMULATED, "phone": PHONE | {"waits": {"reconnect": "0.1s"}}})
    repository.change({"m.pte": models / "wider.pte"}, {"m.pte": models / "linear.pte"})
    run = actions.pull_request(RELEASED / "ci_prof-pull-request.yml")
    check(run, prepare="success", hosted_emulated="success", device_phone="failure", verdict="failure")
    assert "Failed: 1 of 2 cases. See m.phone (device" in actions.github.comments[0].body
    assert "improved" in actions.github.comments[0].body


def test_a_job_that_stays_queued_fails_a_merge_group_and_is_cancelled(actions, repository, project, flows, models):
    offline = PHONE | {"runs-on": ["self-hosted", "offline"]}
    base = project({"phone": offline, "spare": offline | {"required": False}}, gates={"size": "off"})
    repository.change({}, {"m.pte": models / "wider.pte"})
    run = actions.run(flows["pull-request"], "merge_group", {"merge_group": {"base_sha": base}}, "refs/heads/change")
    check(run, prepare="success", verdict="failure", cancel_stragglers="success")
    assert actions.github.cancelled == [run.id]
    assert "Failed: 1 of 2 cases" in run.summary
    assert "No runner with the labels self-hosted, offline took the job" in run.summary
    assert "skipped (optional)" in run.summary


def test_a_nightly_opens_an_issue_and_closes_it_on_recovery(actions, repository, project, flows, models, arm_bundle):
    """The first and the last run are of released workflows."""
    passed, suite = {"prepare": "success", "alert": "success"}, {"cases": "*.emulated"}
    good = project({"emulated": EMULATED, "phone": PHONE}, suites={"nightly": suite, "pull-request": suite})
    run = actions.run(RELEASED / "ci_prof-baselines.yml", "push")
    check(run, prepare="success", hosted_emulated="success", record="success")

    repository.commit({"m.pte": models / "undelegated.pte"})
    bad = repository.commit({"NOTES.md": "Later."})
    run = actions.run(flows["nightly"], "schedule")
    check(run, **passed)
    (issue,) = actions.github.issues
    assert issue.title == f"m.emulated regressed in {good[:7]}..{bad[:7]}"
    assert f"ci_prof bisect {good[:12]} {bad[:12]} --only m.emulated" in issue.body
    assert "index.html" in zipfile.ZipFile(actions.github.artifacts / f"{run.id}/ci_prof-dashboard.zip").namelist()

    repository.commit({"m.pte": models / "linear.pte"})
    inputs = {"models": "m", "targets": "emulated"}
    run = actions.run(RELEASED / "ci_prof-nightly.yml", "workflow_dispatch", {"inputs": inputs})
    check(run, hosted_emulated="success", **passed)
    assert (actions.github.issues, issue.state, len(issue.comments)) == ([issue], "closed", 1)
    assert len(stored(repository)) == 3


def test_a_hosted_job_reaches_a_machine_with_secrets_and_its_baselines_are_stored_with_no_polling(
    actions, repository, project, flows, lab, machine, arm_bundle
):
    board = machine()
    actions.lab, actions.secrets = lab, machines.as_secrets(lab, board)
    project({"emulated": EMULATED, "board": BOARD | {"host": board.serial}})
    run = actions.run(flows["baselines"], "push", {"ref": "refs/heads/main"}, attempt=2)
    jobs = ("prepare", "hosted_emulated", "device_board", "record", "record_devices")
    check(run, **dict.fromkeys(jobs, "success"))
    assert [name.split("/")[1] for name in stored(repository)] == ["m.board", "m.emulated"]
    assert "actions/list-jobs-for-workflow-run" not in actions.github.calls
    assert all(path.stem.endswith("-2") for path in actions.github.artifacts.rglob("*.zip"))


def test_a_plain_adb_target_gets_the_wheels_bundle_with_no_ndk(
    actions, repository, project, flows, models, lab, arm_phone
):
    actions.lab = lab
    arm_phone()
    project({"phone": {"kind": "adb", "runs-on": ["self-hosted", ONLINE]}}, gates=UNTIMED)
    repository.change({}, {"m.pte": models / "undelegated.pte"})

    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", device_phone="success", verdict="failure")
    assert "Checking out ExecuTorch" not in run.log
    (comment,) = actions.github.comments
    assert all(part in comment.body for part in ("Regressed", "Rig Phone", "with glibc", "sme2_mopa"))
    inputs = zipfile.ZipFile(actions.github.artifacts / f"{run.id}/ci_prof-inputs.zip")
    (facts,) = (json.loads(inputs.read(name))["facts"] for name in inputs.namelist() if name.endswith("bundle.json"))
    assert (facts["platform"], facts["runtime_version"]) == ("linux-aarch64", sdk.DEFAULT_VERSION)


def test_private_weights_reach_the_phone_and_nothing_that_is_uploaded(
    actions, repository, flows, models, lab, arm_bundle, tmp_path
):
    actions.lab, actions.secrets, store = lab, {"STORE": str(tmp_path / "store")}, tmp_path / "store"
    # GitHub masks each of its lines.
    actions.secrets["ACCOUNT"] = json.dumps({"keys": ["k"]}, indent=1)
    lab.phone()
    store.mkdir()
    private = {"put": 'cp "$CI_PROF_FILE" "$STORE/$CI_PROF_DIGEST"', "needs": ["STORE", "ACCOUNT"]}
    private["get"] = f'test -z "$STORE" && cp "{store}/$CI_PROF_DIGEST" "$CI_PROF_FILE"'

    def naming(name):
        fetch = {}
        for file in (f"{name}.pte", f"{name}.input.npy", f"{name}.output.npy"):
            shutil.copy(models / file, store / (digest := files.digest_file(models / file)))
            fetch[file] = {"sha256": digest, "command": 'cp "$STORE/$CI_PROF_DIGEST" "$CI_PROF_FILE"'}
        secret = dict(zip(("pte", "inputs", "outputs"), fetch, strict=True)) | {"fetch": fetch, "needs": "STORE"}
        own = {"models": {"m": secret, "open": "pte:m.pte"}, "private": private, "export_runs_on": ONLINE}
        text = config({"emulated": EMULATED, "phone": PHONE}, gates=UNTIMED, **own)
        return {"ci_prof.yaml": text, "m.pte": models / "nan.pte"}

    repository.write(naming("linear"))
    repository.run("init", *ELSEWHERE, code=0)
    repository.change({}, naming("undelegated"))
    run = actions.pull_request(flows["pull-request"])
    check(run, prepare="success", device_phone="success", verdict="failure")
    assert all(part in actions.github.comments[0].body for part in ("Regressed: 2 of 4", "Rig Phone", "instructions +"))

    uploads = [zipfile.ZipFile(path) for path in actions.github.artifacts.rglob("*.zip")]
    uploaded = [archive.read(name) for archive in uploads for name in archive.namelist()]
    secrets = [(models / f"{name}.pte").read_bytes()[-4000:-3968] for name in ("linear", "undelegated")]
    secrets += [(models / f"linear.{role}.npy").read_bytes()[-32:] for role in ("input", "output")]
    assert (len(uploads), all(len(set(secret)) > 8 for secret in secrets)) == (4, True)
    assert not any(secret in content for secret in secrets for content in uploaded)

    fork = actions.pull_request(flows["pull-request"], FORK)
    check(fork, prepare="success", verdict="success")
    assert "skipped (no-credentials)" in fork.summary
