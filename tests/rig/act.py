"""Run a workflow under act, with no network but the loopback GitHub and, in a lab, its phones."""

import itertools
import json
import os
import re
import shutil
import sys
import tempfile
import venv
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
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
GAVE_TORCH = "The rig provides torch"
_SERVICE = '"$RIG_PYTHON" -IS "$RIG_SERVICES" {}'
# The jobs that use ci_prof's cache on a hosted runner.
_CACHING_JOBS = ("prepare", "hosted", "check")
# Everything else is withheld, because act hands its whole environment to the job.
_INHERITED = ("PATH", "CI_PROF_CACHE", "CXX", "CCACHE_DIR", "LD_LIBRARY_PATH", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class WorkflowRun:
    """Assert on `jobs`, which names every job and each leg's shard: act exits with 0 when it skips one."""

    id: int
    event: dict
    jobs: dict[str, str]
    summary: str
    log: str
    steps: list[str]
    seconds: dict[str, float]


@dataclass
class Actions:
    """GitHub Actions for the repository that `github` serves. `tool_cache` is what its runners keep between jobs.

    The jobs share the tests' cache and Python, unless `use_fresh_machines` was called.
    """

    github: FakeGitHub
    scratch: Path
    tool_cache: Path
    lab: Lab | None = None
    variables: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    is_quota_full: bool = False
    # The checkout that plays the repository of `--action OWNER/REPO/action@SHA`.
    source: Path = PROJECT
    _prebuilt: list[Path] | None = None
    _run_ids: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    @property
    def caches(self) -> list[Path]:
        """Each is REF/VERSION/KEY."""
        return sorted(self.scratch.glob("caches/*/*/*"))

    def use_fresh_machines(self, prebuilt: list[Path]) -> None:
        """Hosted jobs then start with no cache and no torch. They get what the sections `prebuilt` hold now."""
        self._prebuilt = [entry for section in prebuilt for entry in section.glob("[!.]*") if entry.is_dir()]
        venv.create(self.scratch / "bare", symlinks=True)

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
        attempt: int = 1,
    ) -> WorkflowRun:
        act, run_id = program("act"), next(self._run_ids)
        require(namespace.available(), "act must run in a network namespace, and `unshare` cannot make one here")
        home = Path(tempfile.mkdtemp(dir=self.scratch, prefix="act-"))
        (home / ".cache/act").mkdir(parents=True)
        (home / ".cache/act/tool_cache").symlink_to(self.tool_cache)
        event = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}, **(event or {})}
        described = YAML(typ="safe").load(workflow)
        for key, each in described["jobs"].items():
            described["jobs"][key] = _with_token(each, described["permissions"], read_only)
            self._add_runners_steps(key, described["jobs"][key])
        (home / "workflow.yml").write_text(json.dumps(described))
        (home / "event.json").write_text(json.dumps(event))
        job_env = offline_pip() | (self.lab.variables if self.lab else {}) | self.variables
        job_env |= dict.fromkeys(("GITHUB_API_URL", "GITHUB_SERVER_URL"), namespace.URL) | {
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_REF": ref,
            "RIG_ORIGIN": self.github.git.as_uri(),
            "RIG_ARTIFACTS": str(self.github.artifacts),
            "GITHUB_RUN_ATTEMPT": str(attempt),
            "RIG_CACHES": str(self.scratch / "caches"),
            "RIG_QUOTA": "full" if self.is_quota_full else "free",
            "RIG_SERVICES": str(STAND_INS / "services.py"),
            "RIG_PYTHON": sys.executable,
            "RIG_PYTHON_BIN": str(Path(sys.executable).parent if self._prebuilt is None else self.scratch / "bare/bin"),
        }
        argv = [
            *(act, name, "--json", "--workflows", home / "workflow.yml", "--eventpath", home / "event.json"),
            *("--platform", "ubuntu-latest=-self-hosted", "--platform", f"{ONLINE}=-self-hosted"),
            *("--secret", f"GITHUB_TOKEN={'read-only-token' if read_only else 'workflow-token'}"),
            *(f"--secret={name}={value}" for name, value in self.secrets.items() if not read_only),
            *("--container-daemon-socket", "-", "--action-offline-mode", "--no-skip-checkout", "--no-cache-server"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            # act crashes now and then if two jobs read a local repository at once.
            *("--concurrent-jobs", "1"),
            *(("--job", job) if job else ()),
            *(f"--env={name}={value}" for name, value in job_env.items()),
            *(
                f"--local-repository={uses}={path}"
                for uses, path in _local_actions(workflow, home, self.source).items()
            ),
        ]
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"HOME": str(home), "ACT_DISABLE_VERSION_CHECK": "1"}
        within = self.lab.prefix if self.lab else ()
        done = namespace.run(
            argv, timeout_s=TIMEOUT_S, cwd=self.github.git, env=env, serve=self.github.serving, within=within
        )
        return _parse(run_id, event, described, done.stdout + done.stderr)

    def _add_runners_steps(self, name: str, job: dict) -> None:
        """What GitHub's runner does around a job's own steps, and act does not."""
        if self._prebuilt is not None and name in _CACHING_JOBS:
            machine = self.scratch / "machine"
            job["env"] = job.get("env", {}) | {
                "RIG_MACHINE": str(machine),
                "RIG_PREBUILT": json.dumps(list(map(str, self._prebuilt))),
                "CI_PROF_CACHE": str(machine / ".cache/ci_prof"),
                "BASH_ENV": str(STAND_INS / "torch.sh"),
            }
            first, last = ({"name": "rig", "run": _SERVICE.format(verb)} for verb in ("new_machine", "post"))
            job["steps"] = [first, *job["steps"], last]
        if self.secrets and "secrets." in json.dumps(job) and (outputs := job.get("outputs")):
            variables = {key: f"OUTPUT_{number}" for number, key in enumerate(outputs)}
            env = {variables[key]: value for key, value in outputs.items()}
            env["RIG_SECRETS"] = json.dumps(list(self.secrets.values()))
            job["steps"].append(
                {"name": "rig", "id": "rig", "if": "always()", "env": env, "run": _SERVICE.format("hand_on")}
            )
            job["outputs"] = {key: f"${{{{ steps.rig.outputs.{variable} }}}}" for key, variable in variables.items()}


def _with_token(job: dict, usual_permissions: dict, read_only: bool) -> dict:
    """act knows no permissions, so each job gets a token that tells the loopback GitHub its own."""
    permissions = job.get("permissions", usual_permissions)
    token = job_token({scope: "read" if read_only else level for scope, level in permissions.items()})
    for step in job["steps"]:
        if "job" in step.get("with", ()):
            step["with"].setdefault("token", "${{ github.token }}")
    return json.loads(json.dumps(job).replace("github.token", f"'{token}'"))


def _local_actions(workflow: Path, home: Path, source: Path) -> dict[str, Path]:
    """The folder that plays each repository that the workflow takes an action from."""
    texts = (path.read_text() for path in (workflow, *source.glob("action/**/action.yml")))
    used = {*re.findall(r"uses: ([\w-]+)/([\w-]+)[\w/-]*@(\S+)", "\n".join(texts))}
    # A copy, because act would otherwise pack up the venv too.
    published = home / "published"
    for folder in ("action", "ci_prof", "skills"):
        shutil.copytree(source / folder, published / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (*source.glob("LICENSE*"), source / "README.md", source / "pyproject.toml"):
        shutil.copy(file, published)
    return {f"{owner}/{name}@{ref}": STAND_INS / name if owner == "actions" else published for owner, name, ref in used}


def _parse(run_id: int, event: dict, workflow: dict, output: str) -> WorkflowRun:
    entries = [json.loads(line) if line.startswith('{"') else {"msg": line} for line in output.splitlines()]
    ended = [entry for entry in entries if "jobResult" in entry]
    jobs = dict.fromkeys(workflow["jobs"].keys() - {entry["jobID"] for entry in ended}, "skipped")
    for entry in ended:
        jobs[_job_name(entry)] = entry["jobResult"]
    told = (
        entry for entry in entries if entry.get("raw_output") or "⭐" in entry["msg"] or entry.get("level") != "info"
    )
    log = "\n".join(entry["msg"].partition("\n")[0] for entry in told)
    # act logs a composite action's summary twice.
    summaries = dict.fromkeys(entry["content"] for entry in entries if entry.get("command") == "summary")
    started = (re.match(r"⭐ Run Main (.*)", entry["msg"]) for entry in entries)
    steps = [found[1] for found in started if found and found[1] != "rig"]
    times: dict[str, list[datetime]] = {}
    for entry in (entry for entry in entries if "jobID" in entry):
        times.setdefault(_job_name(entry), []).append(datetime.fromisoformat(entry["time"]))
    seconds = {
        name: (own[-1] - own[0]).total_seconds()
        for name, own in times.items()
        if jobs.get(name, "skipped") != "skipped"
    }
    return WorkflowRun(run_id, event, jobs, "\n".join(summaries), log, steps, seconds)


def _job_name(entry: dict) -> str:
    return " ".join(filter(None, [entry["jobID"], entry["matrix"].get("shard")]))
