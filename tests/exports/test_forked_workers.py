"""Real exports by workers that are forked from one server, side by side."""

import json
from pathlib import Path

import pytest

from ci_prof.models import artifact
from ci_prof.tools import strace
from tests.rig import tools
from tests.support.cli import processes_mentioning

pytestmark = pytest.mark.slow
MODEL = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(24, 8)

        def forward(self, x):
            return self.layer(x).cumsum(1)

    def build():
        return Net(), torch.ones(1, 24)
"""


@pytest.fixture(autouse=True)
def two_at_once(monkeypatch, tmp_path):
    tools.require(strace.obtain(), "this machine cannot trace a process")
    monkeypatch.setenv("CI_PROF_JOBS", "2")
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "cache"))


def exported(repository, *flags, code=0):
    outcome = repository.run("export", "--json", *flags, code=code)
    return [Path(each["path"]) if each["path"] else each["failure"] for each in outcome.json["models"]], outcome.stderr


def places(model):
    calls = artifact.sources_of(model.parent).calls.values()
    return {(call.source.module, call.source.file, call.source.line) for call in calls if call.source}


def test_a_refactor_is_not_lowered_again_and_has_its_own_lines(repository, tmp_path):
    repository.commit({"ci_prof.yaml": "models: {m: net:build}", "net.py": MODEL})
    (before,), _ = exported(repository)
    assert places(before) == {("layer", "net.py", 10), (None, "net.py", 10)}
    (about,) = tmp_path.glob("cache/exports/*/lowered.json")
    written = about.stat().st_mtime_ns
    assert about.with_name("model.pte").samefile(before)

    moved = "\n\n" + MODEL.replace("self.layer", "self.head")
    repository.write({"net.py": "from layers import build", "layers.py": moved})
    (after,), said = exported(repository)
    assert "Exporting m from head, since net.py differs" in said
    assert (after.read_bytes(), about.stat().st_mtime_ns) == (before.read_bytes(), written)
    assert places(after) == {("head", "layers.py", 12), (None, "layers.py", 12)}

    whole = before.read_bytes()
    about.with_name("model.pte").write_bytes(whole[:-1] + b"?")
    repository.write({"net.py": "from layers import *"})
    assert exported(repository)[0][0].read_bytes() == whole


def test_exports_that_meet_in_a_scratch_file_are_done_again_alone(repository, tmp_path):
    builder = f"""
        import os, pathlib, time, torch

        def build(width):
            scratch = pathlib.Path({str(tmp_path)!r})
            (scratch / "width").write_text(str(width))
            (scratch / f"{{width}}.wrote").touch()
            while len(list(scratch.glob("*.wrote"))) < 2:
                time.sleep(0.05)
            return torch.nn.ReLU(), torch.ones(int((scratch / "width").read_text()))
    """
    models = {f"m{width}": {"source": "net:build", "args": {"width": width}} for width in (3, 5)}
    config = {"models": models, "matrix": {"backend": "portable"}, "export_timeout": "5min"}
    repository.commit({"ci_prof.yaml": json.dumps(config), "net.py": builder})
    found, said = exported(repository)
    assert [artifact.open_artifact(each.parent).facts.inputs[0].shape for each in found] == [(3,), (5,)]
    assert "will be exported again when no other export runs" in said


def test_a_worker_that_hangs_or_is_killed_fails_alone_and_leaves_no_process(repository, tmp_path):
    builders = f"""
        import os, subprocess, sys

        def hangs():
            subprocess.run([sys.executable, "-c", "import time; time.sleep(999)", {str(tmp_path / "mark")!r}])

        def dies():
            os.kill(os.getpid(), 9)
    """
    repository.commit({"ci_prof.yaml": "models: {dies: net:dies}", "net.py": builders})
    assert (
        "was killed by SIGKILL. Check that the machine has enough memory"
        in exported(repository, code=3)[0][0]["message"]
    )
    repository.write({"ci_prof.yaml": "models: {hangs: net:hangs}\nexport_timeout: 2s"})
    assert "did not finish within 2 s" in exported(repository, code=3)[0][0]["message"]
    assert not processes_mentioning(tmp_path / "mark")


def test_a_module_of_the_sides_own_takes_the_place_of_one_that_the_server_has_loaded(repository):
    repository.commit({"ci_prof.yaml": "models: {m: net:build}", "net.py": MODEL, "torch.py": "raise OSError('mine')"})
    assert "OSError: mine" in exported(repository, code=3)[0][0]["evidence"]
