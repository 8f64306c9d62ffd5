"""Run a pull request's workflow under act, with no network but the loopback GitHub."""

import json
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.rig import git_remote, namespace
from tests.rig.fake_github import REPOSITORY, FakeGitHub
from tests.rig.tools import PROJECT, offline_pip, program, require

STAND_INS = Path(__file__).with_name("stand_ins")
TIMEOUT_S = 900
# Everything else is withheld, because act hands its whole environment to the job.
_INHERITED = ("PATH", "CI_PROF_CACHE", "CXX", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class WorkflowRun:
    """Assert on `jobs`: act exits with 0 when it skips a job that it has no runner for."""

    jobs: dict[str, str]
    summary: str
    log: str


def run_pull_request(
    workflow: str, *, origin: Path, github: FakeGitHub, run_id: int, scratch: Path, token: str = "workflow-token"
) -> WorkflowRun:
    """Run `workflow` for the branch that is checked out in `origin`, as a pull request to main."""
    act = program("act")
    require(namespace.available(), "act must run in a network namespace, and `unshare` cannot make one here")
    home = Path(tempfile.mkdtemp(dir=scratch, prefix="act-"))
    (home / "workflow.yml").write_text(workflow)
    (home / "event.json").write_text(json.dumps(git_remote.open_pull_request(origin)))
    job_env = offline_pip() | {
        "GITHUB_API_URL": namespace.URL,
        "GITHUB_SERVER_URL": namespace.URL,
        "GITHUB_REPOSITORY": REPOSITORY,
        "GITHUB_RUN_ID": str(run_id),
        "RIG_ORIGIN": origin.as_uri(),
        "RIG_PYTHON_BIN": str(Path(sys.executable).parent),
    }
    argv = [
        *(act, "pull_request", "--json", "--workflows", home / "workflow.yml", "--eventpath", home / "event.json"),
        *("--platform", "ubuntu-latest=-self-hosted", "--secret", f"GITHUB_TOKEN={token}"),
        *("--container-daemon-socket", "-", "--action-offline-mode", "--no-skip-checkout", "--no-cache-server"),
        *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
        *(f"--env={name}={value}" for name, value in job_env.items()),
        *(f"--local-repository={uses}={path}" for uses, path in _local_actions(workflow, home).items()),
    ]
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {"HOME": str(home), "ACT_DISABLE_VERSION_CHECK": "1"}
    done = namespace.run(argv, timeout_s=TIMEOUT_S, cwd=origin, env=env, serve=github.serving)
    return _parse(done.stdout + done.stderr)


def _local_actions(workflow: str, home: Path) -> dict[str, Path]:
    """The folder that plays each repository that the workflow takes an action from."""
    # A copy, because act would otherwise pack up the venv too.
    published = home / "published"
    for folder in ("action", "ci_prof"):
        shutil.copytree(PROJECT / folder, published / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (*PROJECT.glob("LICENSE*"), PROJECT / "README.md", PROJECT / "pyproject.toml"):
        shutil.copy(file, published)
    return {
        f"{owner}/{name}@{ref}": STAND_INS / name if owner == "actions" else published
        for owner, name, ref in re.findall(r"uses: ([\w-]+)/([\w-]+)[\w/-]*@(\S+)", workflow)
    }


def _parse(output: str) -> WorkflowRun:
    entries = [json.loads(line) if line.startswith('{"') else {"msg": line} for line in output.splitlines()]
    # act logs a composite action's summary twice.
    summaries = dict.fromkeys(entry["content"] for entry in entries if entry.get("command") == "summary")
    return WorkflowRun(
        jobs={entry["jobID"]: entry["jobResult"] for entry in entries if "jobResult" in entry},
        summary="\n".join(summaries),
        log="\n".join(entry["msg"].rstrip() for entry in entries),
    )
