"""The store and the comment at size: writers that race, a long history, a large report, and the calls to publish it."""

import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import click

from benchmarks import workflows
from ci_prof import process
from ci_prof.baselines import branch, lookup
from ci_prof.checkouts import git
from ci_prof.compare.verdict import against_baselines
from ci_prof.github import publishing
from ci_prof.records.cases import Case, Revision
from ci_prof.records.history import StoredRun
from ci_prof.records.results import Baseline
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import telling
from tests.rig.fake_github import PULL_REQUEST, FakeGitHub
from tests.rig.github_server import REPOSITORY
from tests.support import records

WRITERS, CASES, RUNS, REPORT_CASES = 20, 200, 1000, 500
BRANCH = "ci_prof-data"
FIXTURE = Path(__file__).parents[1] / "tests/fixtures/format-1"
STEP_AT, STEP = 600, 1.1


def stored_run(real: Baseline, commit: str, number: int, cases: int) -> dict[str, str]:
    """Copies of a real baseline, with 2% of noise between jobs, and a step in every tenth case."""
    noise, when = random.Random(number), records.START + timedelta(hours=number)
    measured = []
    for index in range(cases):
        slower = index % 10 == 0 and number >= STEP_AT
        factor = noise.lognormvariate(0, 0.02) * (STEP if slower else 1)
        launches = tuple(each.replace(latency_ns=each.latency_ns * factor) for each in real.result.launches)
        result = real.result.replace(launches=launches, model=real.result.model.replace(digest=str(slower)))
        case, revision = Case(id=f"m{index}", model=f"m{index}"), Revision(label="main", commit=commit)
        measured.append(real.replace(case=case, revision=revision, measured_at=when, result=result))
    points = tuple(map(against_baselines.point_of, measured))
    return branch.files_of(StoredRun(commit=commit, committed_at=when, measured_at=when, points=points), measured)


def race(real: Baseline, remote: Path) -> None:
    git.ask(remote.parent, "init", "--bare", remote)
    git.ask(remote, "config", "uploadpack.allowFilter", "true")
    runs = [stored_run(real, f"{number:040x}", number, 10) for number in range(WRITERS)]
    started = time.perf_counter()
    with ThreadPoolExecutor(WRITERS) as pool:
        tries = list(pool.map(lambda files: branch.push(remote.as_uri(), BRANCH, files, "Store", {}), runs))
    seconds, written = time.perf_counter() - started, set[str]().union(*runs)
    lost = written - set(git.listing(remote, "ls-tree", "-r", "--name-only", BRANCH))
    effort = f"{seconds:.0f} s, at most {max(tries)} tries"
    print(f"| {WRITERS} writers at once | {len(lost)} of {len(written)} files lost; {effort} |")


def fill(real: Baseline, root: Path) -> None:
    def stream(ref: str, files: dict[str, str]) -> Iterator[str]:
        yield f"commit {ref}\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n"
        yield from (f"M 100644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in files.items())

    git.ask(root.parent, "init", "--initial-branch=main", root)
    config = {"ci_prof.yaml": "models:\n" + "".join(f"  m{index}: pte:m.pte\n" for index in range(CASES))}
    git.ask(root, "fast-import", feed="".join(line for _ in range(RUNS) for line in stream("refs/heads/main", config)))
    git.ask(root, "reset", "--hard")
    commits = git.lineage(root, "HEAD")[::-1]
    for start in range(0, RUNS, 100):
        files = {k: v for n in range(start, start + 100) for k, v in stored_run(real, commits[n], n, CASES).items()}
        first, *rest = stream(f"refs/heads/{BRANCH}", files)
        git.ask(root, "fast-import", feed="".join([first, f"from refs/heads/{BRANCH}^0\n" if start else "", *rest]))


def long_history(real: Baseline, root: Path) -> None:
    fill(real, root)
    for count in (1, CASES):
        started = time.perf_counter()
        ids = {f"m{index}": [f"m{index}"] for index in range(count)}
        found = lookup.find(ids, root / "baselines", branch.DataBranch.open(root, BRANCH), "HEAD", 20)
        seconds, read = time.perf_counter() - started, sum(len(each.history + each.earlier) for each in found.values())
        print(f"| Baselines of {count} of {CASES} cases, among {RUNS:,} runs | {seconds:.2f} s for {read:,} jobs |")
    started = time.perf_counter()
    site = root.with_name("site")
    done = process.run([sys.executable, "-m", "ci_prof", "history", "--html", site], timeout_s=600, cwd=root)
    seconds, size = time.perf_counter() - started, sum(path.stat().st_size for path in site.rglob("*.html"))
    if not done.ok:
        raise SystemExit(done.stderr)
    steps = [line for line in done.stdout.splitlines() if " latency " in line and ".." in line]
    commits = git.lineage(root, "HEAD")[::-1]
    exact = sum(f"{commits[STEP_AT - 1][:7]}..{commits[STEP_AT][:7]}" in line for line in steps)
    print(f"| `history --html`, as a whole process | {seconds:.1f} s, {size / 1e6:.0f} MB |")
    print(f"| Its steps, of {CASES // 10} planted | {exact} at their commit, {len(steps) - exact} others |")


def large_report(folder: RunFolder) -> None:
    real = RunFolder(FIXTURE / "run")
    planned = real.plan().cases[0]
    cases = tuple(planned.replace(case=planned.case.replace(id=f"model{n}.int8.phone.t4")) for n in range(REPORT_CASES))
    results = {each.case.id: real.result(planned.case.id) for each in cases}
    telling.comparison(real.plan().replace(cases=cases), results).save(folder.comparison_file)
    github = FakeGitHub()
    with github.serving():
        os.environ |= {"GITHUB_API_URL": github.api_url, "GITHUB_TOKEN": "workflow-token", "no_proxy": "127.0.0.1"}
        for what in ("a first", "a later"):
            github.calls.clear()
            publishing.publish_run(
                folder, suite="default", with_comment=True, repository=REPOSITORY, pull_request=PULL_REQUEST
            )
            print(f"| Publishing {what} comment | {len(github.calls)} API calls |")
    (body,) = (each.body for each in github.comments)
    shown = sum(f"`{each.case.id}`" in body for each in cases)
    print(f"| {REPORT_CASES} regressed cases | {len(body):,} characters; {shown} listed |")


@click.command()
@click.option("--workflows", "of_workflows", is_flag=True, help="Measure the workflows under act instead.")
def main(of_workflows: bool) -> None:
    if of_workflows:
        with tempfile.TemporaryDirectory() as name:
            workflows.compare(Path(name))
        return
    real = Baseline.load(next(FIXTURE.glob("baselines/*/*.json")))
    print("| What | Result |\n|:--|:--|")
    with tempfile.TemporaryDirectory() as name:
        race(real, Path(name, "remote"))
        long_history(real, Path(name, "project"))
        large_report(RunFolder(Path(name, "run")))


if __name__ == "__main__":
    main()
