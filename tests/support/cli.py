"""Running ci_prof as a user does."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import forked

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "tests" / "fixtures"
COMMAND = [sys.executable, "-m", "ci_prof"]
TIMEOUT_S = 600
# A command with one of these variables needs a new Python. Any other is forked.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG")
# Far below the differences between the test models, and far above any noise, so every run stops at an early look.
WIDE = ["--threshold", "40", "--budget", "10min"]
# For a test that judges no time. With so wide a gate, noise calls for no overtime.
BRIEF = ["--budget", "0.1s", "--threshold", "1000000"]


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def case(self):
        (case,) = self.json["cases"]
        return case

    @property
    def cases(self):
        return {case["id"]: case for case in self.json["cases"]}


def ci_prof(*arguments, cwd=None, env=None, code=None, lab=None):
    words, own = list(map(str, arguments)), (lab.variables if lab else {}) | (env or {})
    if any(name.startswith(_READ_AT_START) for name in own):
        options = {"env": os.environ | own, "capture_output": True, "text": True, "timeout": TIMEOUT_S}
        finished = subprocess.run([*(lab.prefix if lab else ()), *COMMAND, *words], cwd=cwd, **options)
    else:
        finished = forked.run(words, cwd, os.environ | own, lab and lab.holder, TIMEOUT_S)
    output = finished.stdout + finished.stderr
    assert "Traceback" not in finished.stderr, output
    assert "a bug in ci_prof" not in output, output
    assert code is None or finished.returncode == code, output
    return Outcome(finished.returncode, finished.stdout, finished.stderr)


def assert_no_number(case, kind):
    assert (case["verdict"], case["failure"]["kind"], case["metrics"]) == ("failed", kind, [])


def processes_mentioning(text):
    """The ids of live processes with `text` in their command line."""
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,stat=,args="], capture_output=True, text=True).stdout
    rows = (line.split(None, 2) for line in listing.splitlines() if str(text) in line)
    return [int(pid) for pid, state, _ in rows if not state.startswith("Z")]


def wait_until(condition, timeout_s=120):
    """The condition's first true value, or None."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value or None
