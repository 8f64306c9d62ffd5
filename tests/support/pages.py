"""Running the commands of a Markdown page, as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

_GIT = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"))
}


def blocks(text):
    """Those with a mark after `sh`, such as needs-hardware, are left out."""
    return re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(block, folder, codes=(0,), **variables):
    path = os.pathsep.join([str(Path(__file__).with_name("bin")), str(Path(sys.executable).parent), os.environ["PATH"]])
    argv, env = ["bash", "-e", "-o", "pipefail", "-c", block], os.environ | _GIT | {"PATH": path} | variables
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode in codes, block + done.stdout + done.stderr
    return done.stdout
