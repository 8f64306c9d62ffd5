import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.rig import lab as rig
from tests.support.cli import COMMAND, Outcome, ci_prof


@dataclass
class Job:
    """A project whose target is the lab's phones, or a `host`. Its budget allows a few launches, and no verdict."""

    lab: rig.Lab
    folder: Path
    models: Path

    def configure(self, *names, measure=None, **target):
        """Each name is a model of the fixtures, or NAME=MODEL."""
        models = {name.split("=")[0]: {"pte": str(self.models / f"{name.split('=')[-1]}.pte")} for name in names}
        waits = {"answer": "20s", "reconnect": "60s"} | target.pop("waits", {})
        config = {
            "models": models,
            "targets": {"p": {"kind": "ssh" if "host" in target else "adb", "waits": waits, **target}},
        }
        self.folder.mkdir(exist_ok=True)
        (self.folder / "ci_prof.yaml").write_text(json.dumps(config | {"measure": measure or {"budget": "0.2s"}}))

    def __call__(self, *arguments, code):
        return ci_prof(*arguments, cwd=self.folder, lab=self.lab, code=code)

    def run(self, *arguments, code):
        return self("run", "--json", "--output", "run", *arguments, code=code)

    def start(self, *arguments, output="run"):
        log = (self.folder / f"{output}.log").open("w")
        argv = [*self.lab.prefix, *COMMAND, "run", "--json", "--output", output, *arguments]
        env = os.environ | self.lab.variables
        child = subprocess.Popen(argv, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=log, text=True)
        self.lab.cleanup.enter_context(log)
        self.lab.cleanup.enter_context(child)
        self.lab.cleanup.callback(child.kill)
        return child

    def log(self, output="run"):
        return (self.folder / f"{output}.log").read_text()

    def finish(self, child, code, output="run"):
        stdout = child.communicate(timeout=120)[0]
        assert child.returncode == code, stdout + self.log(output)
        return Outcome(code, stdout, self.log(output))

    def result(self, case_id):
        return json.loads((self.folder / "run/cases" / case_id / "result.json").read_text())


@pytest.fixture
def job(lab, models, tmp_path):
    (tmp_path / "job").mkdir()
    return Job(lab, tmp_path / "job", models)


@pytest.fixture
def at(job, models, tmp_path):
    """Starts a job on a device, and returns it once it is within that stage."""

    def start(stage, device, **target):
        if stage == "push":
            # ExecuTorch ignores what follows a program, and this much takes a while to send.
            job.models = tmp_path
            (tmp_path / "m.pte").write_bytes((models / "fast.pte").read_bytes() + bytes(40 << 20))
        if stage == "pull":
            (device.state / "stall").touch()
        job.configure({"push": "m", "run": "m=medium", "pull": "m=fast"}[stage], **target)
        running = job.start()
        reached = {
            "push": (device.data / device.OWN / "store/partial/model.pte").exists,
            "run": device.runners,
            "pull": (device.state / "stalled").exists,
        }
        rig.until(reached[stage])
        return running

    return start
