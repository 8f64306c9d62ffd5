"""Run a workflow under act, with no network but the loopback GitHub and, in a lab, its phones."""

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from tests.rig import git_remote, namespace
from tests.rig.fake_github import FakeGitHub
from tests.rig.github_server import REPOSITORY, job_token
from tests.rig.lab import Lab
from tests.rig.tools import PROJECT, offline_pip, program, require

STAND_INS = Path(__file__).with_name("stand_ins")
TIMEOUT_S = 900
# A job with this label runs here. act skips one whose labels it does not know, as if it stayed queued.
ONLINE = "online"
# Everything else is withheld, because act hands its whole environment to the job.
_INHERITED = ("PATH", "CI_PROF_CACHE", "CXX", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class WorkflowRun:
    """Assert on `jobs`, which names every job and each leg's shard: act exits with 0 when it skips one."""

    id: int
    event: dict
    jobs: dict[str, str]
    summary: str
    log: str


@dataclass
class Actions:
    """GitHub Actions for the repository that `github` serves. `tool_cache` is what its runners keep between jobs."""

    github: FakeGitHub
    scratch: Path
    tool_cache: Path
    lab: Lab | None = None
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    _run_ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def pull_request(self, workflow: Path, source: str = REPOSITORY, job: str | None = None) -> WorkflowRun:
        """For the branch that is checked out, as a pull request to main from the repository `source`."""
        event = git_remote.open_pull_request(self.github.git, source)
        self.github.head = event["pull_request"]["head"]["sha"], source
        return self.run(workflow, "pull_request", event, git_remote.MERGE_REF, read_only=source != REPOSITORY, job=job)

    def run(
        self,
        workflow: Path,
        name: str,
        event: dict | None = None,
        ref: str = "refs/heads/main",
        *,
        read_only: bool = False,
        job: str | None = None,
    ) -> WorkflowRun:
        act, run_id = program("act"), next(self._run_ids)
        require(namespace.available(), "act must run in a network namespace, and `unshare` cannot make one here")
        home = Path(tempfile.mkdtemp(dir=self.scratch, prefix="act-"))
        (home / ".cache/act").mkdir(parents=True)
        (home / ".cache/act/tool_cache").symlink_to(self.tool_cache)
        event = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}, **(event or {})}
        described = _with_tokens(workflow, read_only)
        (home / "workflow.yml").write_text(json.dumps(described))
        (home / "event.json").write_text(json.dumps(event))
        job_env = offline_pip() | (self.lab.variables if self.lab else {}) | self.variables
        job_env |= dict.fromkeys(("GITHUB_API_URL", "GITHUB_SERVER_URL"), namespace.URL) | {
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_REF": ref,
            "RIG_ORIGIN": self.github.git.as_uri(),
            "RIG_ARTIFACTS": str(self.github.artifacts),
            "RIG_PYTHON_BIN": str(Path(sys.executable).parent),
        }
        argv = [
            *(act, name, "--json", "--workflows", home / "workflow.yml", "--eventpath", home / "event.json"),
            *("--platform", "ubuntu-latest=-self-hosted", "--platform", f"{ONLINE}=-self-hosted"),
            *("--secret", f"GITHUB_TOKEN={'read-only-token' if read_only else 'workflow-token'}"),
            *(f"--secret={name}={value}" for name, value in self.secrets.items() if not read_only),
            *("--container-daemon-socket", "-", "--action-offline-mode", "--no-skip-checkout", "--no-cache-server"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *(("--job", job) if job else ()),
            *(f"--env={name}={value}" for name, value in job_env.items()),
            *(f"--local-repository={uses}={path}" for uses, path in _local_actions(workflow, home).items()),
        ]
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"HOME": str(home), "ACT_DISABLE_VERSION_CHECK": "1"}
        within = self.lab.prefix if self.lab else ()
        done = namespace.run(
            argv, timeout_s=TIMEOUT_S, cwd=self.github.git, env=env, serve=self.github.serving, within=within
        )
        return _parse(run_id, event, described, done.stdout + done.stderr)


def _with_tokens(workflow: Path, read_only: bool) -> dict:
    """act knows no permissions, so each job gets a token that tells the loopback GitHub its own."""
    described = YAML(typ="safe").load(workflow)
    for name, job in described["jobs"].items():
        granted = {scope: "read" if read_only else level for scope, level in job["permissions"].items()}
        described["jobs"][name] = json.loads(json.dumps(job).replace("${{ github.token }}", job_token(granted)))
    return described


def _local_actions(workflow: Path, home: Path) -> dict[str, Path]:
    """The folder that plays each repository that the workflow takes an action from."""
    # A copy, because act would otherwise pack up the venv too.
    published = home / "published"
    for folder in ("action", "ci_prof", "skills"):
        shutil.copytree(PROJECT / folder, published / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (*PROJECT.glob("LICENSE*"), PROJECT / "README.md", PROJECT / "pyproject.toml"):
        shutil.copy(file, published)
    return {
        f"{owner}/{name}@{ref}": STAND_INS / name if owner == "actions" else published
        for owner, name, ref in re.findall(r"uses: ([\w-]+)/([\w-]+)[\w/-]*@(\S+)", workflow.read_text())
    }


def _parse(run_id: int, event: dict, workflow: dict, output: str) -> WorkflowRun:
    entries = [json.loads(line) if line.startswith('{"') else {"msg": line} for line in output.splitlines()]
    ended = [entry for entry in entries if "jobResult" in entry]
    jobs = dict.fromkeys(workflow["jobs"].keys() - {entry["jobID"] for entry in ended}, "skipped")
    for entry in ended:
        jobs[" ".join(filter(None, [entry["jobID"], entry["matrix"].get("shard")]))] = entry["jobResult"]
    told = (
        entry for entry in entries if entry.get("raw_output") or "⭐" in entry["msg"] or entry.get("level") != "info"
    )
    log = "\n".join(entry["msg"].partition("\n")[0] for entry in told)
    # act logs a composite action's summary twice.
    summaries = dict.fromkeys(entry["content"] for entry in entries if entry.get("command") == "summary")
    return WorkflowRun(run_id, event, jobs, "\n".join(summaries), log)
