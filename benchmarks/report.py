"""How long a large report takes, from a run's results and from its comparison."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ci_prof import process
from ci_prof.pipeline import reporting
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.report import html, markdown, perfetto, tables
from tests.support import records

CASES, OPERATORS, REPEATS = 200, 500, 3
NAMES = (
    "Convolution (NHWC, F32) IGEMM",
    "Add (ND)",
    "Fully Connected (NC, F32) GEMM",
    "Transpose (ND, X32)",
    "Clamp (NC)",
)


def fill(folder: RunFolder) -> None:
    """Every case has regressed: it has two new operators far apart, so that most of it has to be aligned."""
    noise = random.Random(0)

    def site(name: str, number: int, time_ns: float) -> object:
        source = {
            "module": f"stages.{number // 50}.layers.{number}",
            "file": "model.py",
            "line": number + 1,
            "inputs": "1×64",
        }
        return records.operator(name, *(noise.gauss(time_ns, time_ns / 50) for _ in range(5)), **source)

    for case in range(CASES):
        base, head = ([site(NAMES[n % len(NAMES)], n, 10e3) for n in range(OPERATORS)] for _ in range(2))
        head[20:21], head[-20:-19] = [site("erf.out", 20, 260e3)], [site("erf.out", 480, 260e3)]
        old, new = (
            records.side(name, records.launches(ns), operators=own)
            for name, ns, own in (("a", 5e6, base), ("b", 5.5e6, head))
        )
        records.result(old, new, name=f"m{case}").save(folder.cases / f"m{case}" / RESULT_FILE)
    records.plan(*(records.planned(f"m{case}") for case in range(CASES))).save(folder.plan_file)


def row(name: str, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    print(f"| {name} | {statistics.median(seconds):.2f} s |", flush=True)


def main() -> None:
    def report(*arguments: str | Path) -> None:
        if (done := process.run([sys.executable, "-m", "ci_prof", "report", *arguments], timeout_s=600)).code != 1:
            raise SystemExit(done.stderr)

    with tempfile.TemporaryDirectory() as name:
        fill(folder := RunFolder(Path(name, "run")))
        print(f"| {CASES} cases of {OPERATORS} operators | Median of {REPEATS} |\n|:--|--:|")
        row("`report` of the results: judging and every view, as a whole process", lambda: report(folder.path))
        row(
            "`report` of comparison.json, likewise",
            lambda: report(folder.comparison_file, "--output", Path(name, "out")),
        )
        comparison = reporting.read(folder.comparison_file)
        row("Markdown", lambda: markdown.render(comparison))
        row("HTML", lambda: html.render(comparison))
        row("CSV", lambda: tables.as_csv(tables.sites(comparison)))
        row("Perfetto", lambda: perfetto.render(comparison))


if __name__ == "__main__":
    main()
