"""Runs on two devices, each with one fault at a random moment, and then resumed. It counts what went wrong."""

import contextlib
import json
import os
import random
import shutil
import subprocess  # noqa: TID251 - a job has to be signalled while it runs
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.devices.labs import ANSWER_S, DeviceLab, Scene
from benchmarks.speed import CI_PROF
from ci_prof import process
from ci_prof.records.comparison import Comparison
from ci_prof.records.results import CaseResult
from tests.rig import lab as rig
from tests.support.repository import Repository

# The base's and head's model, the verdict, and the range of the change. The devices share two cores, hence its width.
CASES = {
    "slower": ("stack5", "stack10", "regressed", (50, 160)),
    "faster": ("stack10", "stack5", "improved", (-62, -33)),
    "slower2": ("stack5", "stack10", "regressed", (50, 160)),
}
# A trial is mostly waiting.
LABS_AT_ONCE = 3
HUNG_S = 90
CANCEL_S = 7.5
PROBLEMS = ("wrong number", "hang", "left behind", "result lost", "unfinished")


def prepare(kind: DeviceLab, pte: dict[str, Path], scratch: Path) -> Path:
    """A run folder, exported and built."""
    waits = {"answer": f"{ANSWER_S}s", "reconnect": "5s"}
    pool = {"kind": kind.name, "platform": "linux-x86_64", "waits": waits, **kind.keys}
    gates = {"latency": "20%", **dict.fromkeys(("size", "load_time", "peak_memory", "outputs"), "off")}
    config = {"models": {name: {"pte": f"{name}.pte"} for name in CASES}, "targets": {"p": pool}, "gates": gates}
    repository = Repository.create(scratch / "repository")
    sides = [{f"{name}.pte": pte[case[:2][side]] for name, case in CASES.items()} for side in (0, 1)]
    repository.change({"ci_prof.yaml": json.dumps(config | {"false_alarms": "20%"}), **sides[0]}, sides[1])
    for arguments in (["export", "--base", "main", "--output"], ["build"]):
        finished = process.run([*CI_PROF, *arguments, scratch / "ready"], timeout_s=600, cwd=repository.path)
        if not finished.ok:
            raise SystemExit(finished.stderr)
    return scratch / "ready"


def trial(
    kind: DeviceLab, ready: Path, folder: Path, fault: str | None, moment_s: float
) -> tuple[set[str], bool, float]:
    """What went wrong, whether the job was still running when the fault came, and how long it ran."""
    run, problems = shutil.copytree(ready, folder / "run", copy_function=os.link), set()
    with rig.opened(folder / "lab") as lab, (folder / "log").open("w") as log:
        devices = [kind.add(lab, "60m"), kind.add(lab, "60m")]
        argv, env = [*lab.prefix, *CI_PROF, "run", str(run)], os.environ | lab.variables
        started = time.monotonic()
        with subprocess.Popen(argv, env=env, stdout=log, stderr=log) as job:
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(moment_s)
            in_time, before = job.poll() is None, _measured(run)
            if fault:
                kind.faults[fault](Scene(lab, devices[0], job))
            try:
                job.wait(CANCEL_S if fault == "job cancelled" else HUNG_S)
            except subprocess.TimeoutExpired:
                problems.add("hang")
                job.kill()
        took_s, finished = time.monotonic() - started, _measured(run)
        clean = devices[kind.left_to_the_next_job.get(fault or "", 0) :]
        problems |= {"left behind"} if kind.has_leftovers(lab, clean) else set()

        (devices[0].data / "filler").unlink(missing_ok=True)
        for device in devices:
            device.do("wake")
            device.do("plug")
            kind.reconnect(lab, device)
        for command in ([*argv, "--resume"], [*lab.prefix, *CI_PROF, "doctor"])[: 1 + (clean != devices)]:
            log.write(process.run(command, timeout_s=HUNG_S, env=env).stderr)
        problems |= {"left behind"} if kind.has_leftovers(lab, devices) else set()
    problems |= set() if before.items() <= finished.items() <= _measured(run).items() else {"result lost"}
    return problems | set(_misjudged(run, fault or "")), in_time, took_s


def _measured(run: Path) -> dict[str, bytes]:
    """A case whose device failed is not finished, and resuming is there to replace its result."""
    results = {path.parent.name: path.read_bytes() for path in run.glob("cases/[!.]*/result.json")}
    failures = {name: CaseResult.parse(content.decode(), name).head_failure for name, content in results.items()}
    return {name: results[name] for name, failure in failures.items() if not (failure and failure.blames_device)}


def _misjudged(run: Path, fault: str) -> Iterator[str]:
    for case in Comparison.load(run / "comparison.json").cases:
        _, _, verdict, (low, high) = CASES[case.case.model]
        if case.change_pct is not None:
            yield from (
                [] if case.verdict in (verdict, "inconclusive") and low < case.change_pct < high else ["wrong number"]
            )
        elif not (fault.startswith("runner") and case.failure and case.failure.kind == "runner-crashed"):
            yield "unfinished"


def main(kind: DeviceLab, pte: dict[str, Path], scratch: Path, runs: int, seed: int) -> None:
    ready = prepare(kind, pte, scratch)

    def with_fault(number: int) -> tuple[str, set[str]]:
        """A job that has ended meets no fault, so it is run again, unless something went wrong all the same."""
        fault, folder = list(kind.faults)[number % len(kind.faults)], scratch / str(number)
        rng, latest_s = random.Random(f"{seed} {number}"), usual_s
        while True:
            problems, in_time, latest_s = trial(kind, ready, folder, fault, rng.uniform(0.05, 1) * latest_s)
            if problems:
                print(f"{fault}: {', '.join(problems)}\n{(folder / 'log').read_text()}", file=sys.stderr)
            shutil.rmtree(folder)
            if in_time or problems:
                return fault, problems

    counts = {fault: Counter[str]() for fault in kind.faults}
    with ThreadPoolExecutor(LABS_AT_ONCE) as labs:
        calm = labs.map(lambda at: trial(kind, ready, scratch / f"calm{at}", None, HUNG_S), range(LABS_AT_ONCE))
        usual_s = max(took_s for _, _, took_s in calm)
        for number, (fault, problems) in enumerate(labs.map(with_fault, range(runs)), 1):
            counts[fault].update(["runs", *problems])
            print(f"{number} of {runs}", file=sys.stderr)
    print(f"| Fault | Runs | {' | '.join(map(str.capitalize, PROBLEMS))} |\n|:--|{'--:|' * (1 + len(PROBLEMS))}")
    for fault, own in counts.items():
        print(f"| {fault} | {' | '.join(str(own[name]) for name in ('runs', *PROBLEMS))} |")
