"""The action installs only files whose hashes it knows, and the CPU build of torch wherever it can."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.github.test_action_steps import run_step
from tests.rig import lock
from tests.rig.tools import LOCKS, PROJECT, WHEELHOUSE, offline_pip


def pins(name):
    lines = (LOCKS / f"{name}.txt").read_text().replace("\\\n", "").splitlines()
    split = [line.split("--hash=sha256:") for line in lines if not line.startswith("#")]
    assert all(len(parts) > 1 for parts in split)
    return [Requirement(parts[0]) for parts in split]


@pytest.mark.parametrize("machine", lock.MACHINES, ids=lambda each: f"3.{each.minor}-{each.system}-{each.processor}")
def test_the_locks_meet_every_requirement_of_the_project(machine):
    def applies(requirement):
        return not requirement.marker or requirement.marker.evaluate(machine.markers)

    versions = {}
    for name, requirements in lock.roots().items():
        own = [*pins(name), *(pins("torch") if name == "export" else ())]
        versions |= {each.name: str(each.specifier).removeprefix("==") for each in own if applies(each)}
        for wanted in filter(applies, map(Requirement, requirements)):
            version = versions.get(canonicalize_name(wanted.name))
            assert version and version in wanted.specifier, f"{wanted} is not locked. Run `make lock`."


@pytest.mark.slow
def test_a_wheel_that_was_tampered_with_is_refused(tmp_path):
    variables = offline_pip() | {"PIP_FIND_LINKS": shutil.copytree(WHEELHOUSE, tmp_path / "wheels")}
    with zipfile.ZipFile(next(tmp_path.glob("wheels/pluggy-*.whl")), "a") as wheel:
        wheel.writestr("extra.pth", "import os")
    done, outputs = run_step("install", tmp_path, {"python": sys.executable}, variables)
    assert (done.returncode, outputs) == (3, {})
    assert "DO NOT MATCH THE HASHES" in done.stderr
    assert not list(tmp_path.glob("ci_prof/*"))


@pytest.mark.parametrize(
    ("answering", "tries"), [("torch.txt", 1), ("download.pytorch.org/whl/cpu", 2), ("torch==2.13.0", 3)]
)
def test_torch_with_cuda_is_the_last_resort_and_is_announced(tmp_path, answering, tries):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\necho "$@" | grep -qF {answering}\n')
    python.chmod(0o755)
    done = subprocess.run(["bash", PROJECT / "action/install-torch.sh", python], capture_output=True, text=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert (done.returncode, len(calls)) == (0, tries)
    assert ["--require-hashes" in call for call in calls] == [True, True, False][:tries]
    assert bool(re.search("5 GB of CUDA", done.stdout)) == (tries == 3)
