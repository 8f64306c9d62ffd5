"""What the workflows cost under act, beside the release's: steps, seconds, uploads, and a month's billed minutes."""

import json
import math
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import release
from benchmarks.speed import CI_PROF
from ci_prof import process
from ci_prof.ci import gathering
from ci_prof.config.suites import SuiteSection
from tests.rig import act, tools
from tests.rig import lab as lab_rig
from tests.rig.fake_github import FakeGitHub
from tests.support.repository import Repository

MODEL = """
    import torch

    def build():
        layers = [torch.nn.Linear({width}, {width}) for _ in range({depth})]
        return torch.nn.Sequential(*layers), (torch.randn(1, {width}),)
"""
CONFIG = {
    "models": {"encoder": "encoder:build", "head": "head:build"},
    "targets": {
        "emulated": {"kind": "qemu"},
        "phone": {"kind": "adb", "runs-on": ["self-hosted", act.ONLINE], "platform": "linux-x86_64"},
    },
    "measure": {"budget": "0.5s"},
    "suites": {"pull-request": {"ignore-paths": "**/*.md"}},
}
MAIN = {
    "ci_prof.yaml": json.dumps(CONFIG),
    "encoder.py": MODEL.format(width=512, depth=4),
    "head.py": MODEL.format(width=256, depth=2),
}
DOCS, UNRELATED, CHANGED, PUSH = "Docs alone", "An unrelated edit", "A changed model", "A push to main"
EDITS = {
    DOCS: {"README.md": "Words.\n"},
    UNRELATED: {"server.py": "PORT = 80\n"},
    CHANGED: {"head.py": MODEL.format(width=256, depth=3)},
}

# A month's 200 pull requests run twice each and are merged. Each of its 30 sweeps counts as a push.
RUNS_A_MONTH = {DOCS: 2 * 40, UNRELATED: 2 * 120, CHANGED: 2 * 40, PUSH: 200 + 30}
# What act does not have: starting a hosted machine, downloading torch, and a real phone's time for a job.
START_S, TORCH_S, DEVICE_S = 10, 90, 300
_POLL = "actions/list-jobs-for-workflow-run"


@dataclass(frozen=True)
class Cost:
    steps: int
    hosted_s: dict[str, float]
    artifact_bytes: int
    cache_bytes: int
    installs_torch: bool
    waits_for_devices: bool

    def billed_minutes(self, install_s: float, waited_s: float) -> int:
        """GitHub rounds each job up to a minute."""
        seconds = {name: START_S + install_s + own for name, own in self.hosted_s.items()}
        seconds["prepare"] += TORCH_S * self.installs_torch
        if self.waits_for_devices:
            seconds["verdict" if "verdict" in seconds else "record"] += waited_s
        return sum(math.ceil(each / 60) for each in seconds.values())


@dataclass(frozen=True)
class Month:
    costs: dict[str, Cost]
    install_s: float
    dead_lab_wait_s: float

    def billed_minutes(self, *, lab_is_up: bool) -> int:
        total = 0
        for kind, cost in self.costs.items():
            minutes = cost.billed_minutes(self.install_s, DEVICE_S if lab_is_up else self.dead_lab_wait_s)
            cancelling = cost.waits_for_devices and not lab_is_up
            total += RUNS_A_MONTH[kind] * (minutes + cancelling)
        return total


@dataclass(frozen=True)
class _Project:
    repository: Repository
    actions: act.Actions

    def pull_request(self, kind: str) -> Cost:
        self.repository.git("switch", "--quiet", "--force-create", "change", "main")
        self.repository.commit(EDITS[kind])
        # The rig's pull requests all have one number, and so would share their caches.
        shutil.rmtree(self.actions.scratch / "caches/refs-pull-7-merge", ignore_errors=True)
        return self._run(kind, "pull-request")

    def push(self, edits: dict[str, str]) -> Cost:
        self.repository.git("switch", "--quiet", "main")
        self.repository.commit(edits)
        return self._run(PUSH, "baselines")

    def _run(self, kind: str, flow: str) -> Cost:
        actions, workflow = self.actions, self.repository.path / f".github/workflows/ci_prof-{flow}.yml"
        cached = set(actions.caches)
        actions.github.calls.clear()
        run = actions.run(workflow, "push") if kind == PUSH else actions.pull_request(workflow)
        failed = {name for name, result in run.jobs.items() if result == "failure"}
        if failed != ({"verdict"} if kind == CHANGED else set()) or (
            kind == CHANGED and "Regressed" not in run.summary
        ):
            raise SystemExit(f"{run.log}\n{kind}: the jobs ended as {run.jobs}.")
        click.echo(f"{actions.source.name}, {kind}: {run.seconds}", err=True)
        return Cost(
            steps=len(run.steps),
            hosted_s={name: seconds for name, seconds in run.seconds.items() if not name.startswith("device")},
            artifact_bytes=sum(path.stat().st_size for path in actions.scratch.glob(f"artifacts/{run.id}/*")),
            cache_bytes=sum(path.stat().st_size for path in set(actions.caches) - cached),
            installs_torch=act.GAVE_TORCH in run.log,
            waits_for_devices=_POLL in actions.github.calls,
        )


def _warmed(source: Path, scratch: Path, lab: lab_rig.Lab) -> _Project:
    """With the workflows of that ci_prof, and the cache that a push to main leaves."""
    repository = Repository.create(scratch / "app")
    repository.write(MAIN)
    init = [*CI_PROF, "init", "--action", f"someone/ci_prof/action@{'a' * 40}"]
    process.run(init, timeout_s=60, cwd=repository.path, env=os.environ | {"PYTHONPATH": str(source)})
    repository.commit({})
    (scratch / "tools").mkdir()
    github = FakeGitHub(git=repository.path, artifacts=scratch / "artifacts")
    actions = act.Actions(github, scratch, scratch / "tools", lab, source=source)
    # The device's job keeps this one. Among `actions.variables`, it would replace each hosted job's own too.
    os.environ["CI_PROF_CACHE"] = str(scratch.with_name("lab-cache"))
    actions.use_fresh_machines([tools.ARM_CACHE / "tools", tools.ARM_CACHE / "sdks"])
    project = _Project(repository, actions)
    project.push({})
    return project


def _month(project: _Project, dead_lab_wait_s: float) -> Month:
    costs = {kind: project.pull_request(kind) for kind in EDITS} | {PUSH: project.push(EDITS[UNRELATED])}
    if not costs[CHANGED].cache_bytes:
        raise SystemExit("A new export was not saved, so the hosted jobs are not using the Actions cache.")
    # These jobs found ci_prof installed. On GitHub, each installs it.
    shutil.rmtree(project.actions.tool_cache / "ci_prof")
    install_s = project.pull_request(DOCS).hosted_s["prepare"] - costs[DOCS].hosted_s["prepare"]
    return Month(costs, install_s, dead_lab_wait_s)


def compare(scratch: Path) -> None:
    with lab_rig.opened(scratch / "lab") as lab:
        lab.phone()
        now = _warmed(release.ROOT, scratch / "now", lab)
        before = _warmed(release.unpack(scratch), scratch / "before", lab)
        months = {
            release.RELEASE: _month(before, SuiteSection().wait),
            "Now": _month(now, gathering.IDLE_S + gathering.LONGEST_PAUSE_S),
        }
    _print(months)


def _print(months: dict[str, Month]) -> None:
    print(
        "| Run | Workflows | Hosted jobs | Steps | Hosted seconds | Installs torch | Artifacts | Saved to the cache |"
    )
    print("|:--|:--|--:|--:|--:|:--|--:|--:|")
    for kind in RUNS_A_MONTH:
        for name, cost in ((name, month.costs[kind]) for name, month in months.items()):
            effort = f"{len(cost.hosted_s)} | {cost.steps} | {sum(cost.hosted_s.values()):.0f}"
            uploads = f"{cost.artifact_bytes / 1e3:,.0f} kB | {cost.cache_bytes / 1e3:,.0f} kB"
            print(f"| {kind} | {name} | {effort} | {'yes' if cost.installs_torch else 'no'} | {uploads} |")
    print("\n| Workflows | Installing ci_prof | Billed minutes, lab up | Billed minutes, lab down |\n|:--|--:|--:|--:|")
    for name, month in months.items():
        up, down = (month.billed_minutes(lab_is_up=is_up) for is_up in (True, False))
        print(f"| {name} | {month.install_s:.0f} s | {up:,} | {down:,} |")
