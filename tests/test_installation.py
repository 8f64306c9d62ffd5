"""ci_prof as a stranger installs it, and as it behaves in their shell."""

import contextlib
import os
import pty
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from ci_prof import __version__
from tests.rig.tools import offline_pip
from tests.support import pages
from tests.support.cli import COMMAND, PROJECT, ci_prof
from tests.support.repository import Repository


def test_a_wheel_and_a_git_url_give_a_whole_ci_prof_without_torch(
    tmp_path, repository, models, arm_bundle, runner_bundle
):
    source = Repository.create(tmp_path / "source")
    for name in ("ci_prof", "action", "skills"):
        shutil.copytree(PROJECT / name, source.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    source.commit({name: PROJECT / name for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore")})

    def pip(*arguments):
        argv = [sys.executable, "-m", "pip", "--python", tmp_path / "venv", *arguments]
        subprocess.run(argv, check=True, env=os.environ | offline_pip(), capture_output=True, timeout=600)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip("install", "--no-compile", f"git+{source.path.as_uri()}")
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, source.path)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert all(
            (site / name).read_bytes() == wheel.read(name) for name in wheel.namelist() if name.startswith("ci_prof/")
        )
        assert any(name.endswith("licenses/LICENSE") for name in wheel.namelist())
    shutil.rmtree(source.path)
    assert not list(site.glob("torch*"))

    repository.change(
        {"ci_prof.yaml": "models: {m: pte:m.pte}", "m.pte": models / "linear.pte"},
        {"m.pte": models / "undelegated.pte"},
    )
    commands = """
        ci_prof --version; ci_prof schema; ci_prof init --skills
        ci_prof compare m.pte m.pte --budget 0.1; ci_prof kernels "$LINEAR"
        ci_prof check --base main --budget 0.1 || test $? = 1
    """
    variables = {
        "PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.defpath}",
        "PYTHONPATH": "",
        "PYTHONDONTWRITEBYTECODE": "",
        "LINEAR": str(models / "linear.pte"),
    }
    said = pages.run(commands, repository.path, **variables)
    assert all(text in said for text in (__version__, "SKILL.md", "ci_prof-nightly.yml", "sme2_mopa", "Regressed: m"))


def test_bash_completes_a_command():
    script = 'eval "$(ci_prof completion bash)"; COMP_WORDS=(ci_prof bis) COMP_CWORD=1; '
    script += "_ci_prof_completion ci_prof; echo $COMPREPLY"
    assert pages.run(script, PROJECT) == "bisect\n"


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_is_unwanted(variables, coloured, tmp_path):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"} | variables
    arguments = ("report", PROJECT / "reports/regression.json", "--output", tmp_path)
    shown = b""
    with (
        subprocess.Popen([*COMMAND, *arguments], stdout=theirs, env=env),
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := terminal.read(1 << 16):
                shown += chunk
    assert (b"Regressed" in shown, bool(re.search(rb"\x1b\[[\d;]*3\dm", shown))) == (True, coloured)
    assert "\x1b" not in ci_prof(*arguments, env=variables, code=1).stdout


def test_a_log_that_is_only_ascii_still_gets_the_output(tmp_path):
    (tmp_path / "ci_prof.yaml").write_text("models: {modèle: zoo:mlp}")
    assert r"mod\xe8le" in ci_prof("plan", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}, code=0).stdout
