"""What a run does about the runs beside it, and the killed ones before it."""

import json
import os
import signal
import subprocess
import tempfile

import pytest

from ci_prof import temporary
from ci_prof.commands import claims
from ci_prof.records.run_folder import RunFolder
from tests.support.cli import COMMAND, ci_prof, wait_until
from tests.support.repository import Repository


def test_a_live_run_is_left_alone_and_a_killed_one_is_cleared(repository, models, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "cache"))
    library = Repository.create(tmp_path / "library")
    library.commit({"name": "a"})
    repository.git("submodule", "add", library.path, "vendor")
    began = tmp_path / "began"
    script = f"""
        [ $CI_PROF_SIDE = head ] || {{ echo $$ > {began}.new; mv {began}.new {began}; exec sleep 600; }}
        cp {models}/fast.pte $CI_PROF_OUTPUT
    """
    repository.commit({"ci_prof.yaml": "models: {m: {command: . ./export.sh}}", "export.sh": script})
    env = {"TMPDIR": str(scratch)}

    def leftovers():
        places = (scratch.iterdir(), tmp_path.glob("cache/*/.partial-*"), repository.path.glob(".git/**/worktrees/*"))
        return [sorted(paths) for paths in places]

    # Either side may get the first turn to export, so head comes from the cache and needs none.
    repository.run("export", env=env, code=0)
    argv = [*COMMAND, "export", "--base", "main", "--output", tmp_path / "run"]
    running = subprocess.Popen(argv, cwd=repository.path, env=os.environ | env, stderr=subprocess.DEVNULL)
    try:
        assert wait_until(lambda: began.exists() and list(tmp_path.glob("run/models/*/model.pte")))
        before = leftovers()
        assert all(before)
        refused = repository.run("check", "--github", "--output", tmp_path / "run", code=2)
        assert "Another ci_prof is using the run folder" in refused.stderr
        assert list(tmp_path.glob("run/models/*/model.pte"))
        repository.run("export", env=env, code=0)
        assert leftovers() == before
    finally:
        running.kill()
        running.wait()
        if began.exists():
            os.kill(int(began.read_text()), signal.SIGKILL)
    repository.run("export", "--output", tmp_path / "run", env=env, code=0)
    assert leftovers() == [[], [], []]
    assert not list(repository.path.glob(".git/**/ci_prof-*"))


def test_only_our_own_temporary_folders_are_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kept = ["ci_prof-base-0123456789ab", "ci_prof-notes", "ci_prof-notes.lock"]
    for name in (*kept, "ci_prof-side-0123456789ab", "ci_prof-side-0123456789ab.lock"):
        (tmp_path / name).touch()
    with temporary.folder("a") as outer, temporary.folder("b"):
        assert outer.is_dir()
    assert sorted(path.name for path in tmp_path.iterdir()) == kept


@pytest.fixture
def exported(repository, models, tmp_path, runner_bundle):
    config = {"models": dict.fromkeys("ab", f"pte:{models}/fast.pte"), "measure": {"budget": "1ms"}}
    repository.commit({"ci_prof.yaml": json.dumps(config)})
    repository.run("export", "--output", tmp_path / "run", code=0)
    ci_prof("build", tmp_path / "run", code=0)
    return RunFolder(tmp_path / "run")


def test_shards_share_a_folder_unless_they_share_a_case(exported):
    with claims.shard(exported, ["a"]):
        ci_prof("run", exported.path, "--only", "b", code=0)
        assert "is measuring a in" in ci_prof("run", exported.path, "--only", "a", code=2).stderr
        for command in ("run", "build"):
            assert "is using the run folder" in ci_prof(command, exported.path, code=2).stderr
    assert [path.name for path in exported.cases.iterdir()] == ["b"]
    with claims.whole(exported):
        assert "is using the run folder" in ci_prof("run", exported.path, "--only", "b", code=2).stderr
