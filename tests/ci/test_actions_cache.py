import dataclasses
import os

import pytest

from ci_prof import files
from ci_prof.ci import actions_cache
from ci_prof.ci.workspace import Workspace
from tests.rig.step_files import read_outputs


@pytest.fixture
def root(tmp_path, monkeypatch, event):
    event("pull_request")
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def outputs_of(tmp_path):
    def run(step, *arguments):
        (tmp_path / "outputs").write_text("")
        step(Workspace(tmp_path / "ci_prof"), *arguments)
        return read_outputs(tmp_path / "outputs")

    return run


def export(root, letter, used_at):
    files.write_text(root / "exports" / (letter * 32) / "model.pte", "12345678")
    os.utime(root / "exports" / (letter * 32), (used_at, used_at))


def test_a_cache_is_saved_only_when_it_has_gained_something_and_then_does_not_grow(root, outputs_of, monkeypatch):
    monkeypatch.setattr(actions_cache, "_WORK", dataclasses.replace(actions_cache._WORK, spare_bytes=10))
    opened = outputs_of(actions_cache.open_for, "prepare", "c" * 40)
    assert str(root / "exports") in opened["work-paths"].splitlines()
    for letter, used_at in (("a", 1), ("b", 2), ("c", 2**32), ("d", 2**32)):
        export(root, letter, used_at)
    ((name, key),) = outputs_of(actions_cache.close).items()
    assert (name, key.startswith(opened["work-key"])) == ("work-key", True)
    assert sorted(path.name[0] for path in root.glob("exports/*/")) == ["b", "c", "d"]
    assert outputs_of(actions_cache.close) == {}


def test_no_two_checks_or_bases_share_a_key_and_all_fall_back_on_the_branchs(root, outputs_of, monkeypatch):
    def keys(name, base):
        monkeypatch.setenv("CI_PROF_NAME", name)
        return outputs_of(actions_cache.open_for, "prepare", base)["work-restore-keys"].split()

    (own, fallback), (branch, _) = keys("", "c" * 40), keys("", None)
    assert fallback == branch
    assert not any(key.startswith(own) for key in (branch, *keys("", "d" * 40), *keys("speech", "c" * 40)))


def test_a_machine_with_a_cache_of_its_own_keeps_to_that(root, outputs_of):
    export(root, "a", 1)
    assert outputs_of(actions_cache.open_for, "prepare", None) == {}
