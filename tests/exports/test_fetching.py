"""Weights that git does not hold, or holds in LFS."""

import json
import os

from ci_prof import files
from tests.rig import tools
from tests.support import onnx_models


def config(path, digest=None, **model):
    command = f'echo >> "$COUNT"; cp "{path}" "$CI_PROF_FILE"'
    fetch = {"w.pte": {"sha256": digest or files.digest_file(path), "command": command}}
    return json.dumps({"models": {"m": {"fetch": fetch, "needs": "COUNT", **model}}})


def test_both_sides_share_one_fetch_and_without_credentials_the_case_is_skipped(repository, models, tmp_path):
    own = tmp_path / "own.pte"
    own.write_bytes((models / "fast.pte").read_bytes() + str(tmp_path).encode())
    command = 'cp "$CI_PROF_FILES/w.pte" "$CI_PROF_OUTPUT"'
    repository.change({"ci_prof.yaml": config(own, pte="w.pte")}, {"ci_prof.yaml": config(own, command=command)})
    case = repository.check(env={"COUNT": ""}, code=0).case
    assert (case["state"], "COUNT" in case["reason"]) == ("no-credentials", True)
    before = repository.state()
    assert repository.check(env={"COUNT": str(tmp_path / "count")}, code=0).case["state"] == "identical"
    assert ((tmp_path / "count").read_text(), repository.state()) == ("\n", before)


def test_a_file_with_another_digest_is_refused(repository, models, tmp_path):
    repository.commit({"ci_prof.yaml": config(models / "fast.pte", "a" * 64, pte="w.pte")})
    said = repository.run("export", env={"COUNT": str(tmp_path / "count")}, code=3).stdout
    assert files.digest_file(models / "fast.pte") in said


def test_the_base_gets_its_own_lfs_file_and_a_pointer_is_named(repository, models, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools.program('git-lfs').parent}{os.pathsep}{os.environ['PATH']}")
    repository.git("lfs", "install", "--local")
    repository.git("lfs", "track", "*.pte")
    repository.change(
        {"ci_prof.yaml": "models: {m: pte:m.pte}", "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"}
    )
    assert repository.check(code=1).case["pairing"] == "lockstep"
    repository.write({"m.pte": repository.git("show", "HEAD:m.pte")})
    assert "git lfs pull" in repository.run("export", code=2).stdout


def test_a_lacking_secret_never_switches_the_check_off(repository, models, tmp_path):
    needing = {"ci_prof.yaml": "models: {m: {pte: m.pte, needs: NOPE}}"}
    repository.change({"ci_prof.yaml": "models: {m: pte:m.pte}", "m.pte": models / "fast.pte"}, needing)
    assert "Only this change needs the secret" in repository.check(code=3).case["reason"]
    pushed = {"GITHUB_EVENT_NAME": "push"}
    assert "init --force" in repository.run("run", "--json", env=pushed, code=3).case["reason"]
    repository.run("run", env=pushed | {"GITHUB_ACTOR": "dependabot[bot]"}, code=0)


def test_a_failed_export_does_not_give_its_secret_away(repository, tmp_path):
    repository.commit({"ci_prof.yaml": "models: {m: {command: 'echo with $TOKEN >&2; false', needs: TOKEN}}"})
    run = repository.run("run", "--json", "--output", tmp_path / "run", env={"TOKEN": "hunter22"}, code=3)
    assert run.case["failure"]["evidence"] == "with ***"
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"hunter22" in path.read_bytes()]


def test_a_fetched_onnx_model_finds_its_fetched_data(repository, tmp_path):
    onnx_models.save(tmp_path / "m.onnx", rows=None, save_as_external_data=True, location="m.data")
    fetch = {
        name: {"sha256": files.digest_file(tmp_path / name), "command": f'cp "{tmp_path / name}" "$CI_PROF_FILE"'}
        for name in ("m.onnx", "m.data")
    }
    repository.commit({"ci_prof.yaml": json.dumps({"models": {"m": {"onnx": "m.onnx", "fetch": fetch}}})})
    assert "that have no name are 1" in repository.run("export", "--output", tmp_path / "run", code=0).stderr
    assert files.digest_file(next(tmp_path.glob("run/models/*/data0.bin"))) == fetch["m.data"]["sha256"]
