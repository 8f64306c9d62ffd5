"""A model against itself, here and on the test phone in turn: the time of the whole command, and its error."""

import json
import math
import os
import statistics
import time
from pathlib import Path

from benchmarks.speed import CI_PROF
from ci_prof import process
from tests.rig import lab as rig

# So wide that every run stops at its first look, and both targets do the same number of launches.
THRESHOLD = "50"


def main(model: Path, scratch: Path, runs: int) -> None:
    seconds: dict[str, list[float]] = {"local": [], "adb": []}
    changes: dict[str, list[float]] = {"local": [], "adb": []}
    with rig.opened(scratch / "lab") as lab:
        lab.phone()
        for number in range(-1, runs):
            for target in sorted(seconds, reverse=number % 2 == 0):
                options = ["--target", target, "--threshold", THRESHOLD, "--budget", "60", "--json"]
                started = time.perf_counter()
                argv = [*lab.prefix, *CI_PROF, "compare", str(model), str(model), *options]
                finished = process.run(argv, timeout_s=600, env=os.environ | lab.variables)
                # The first run builds the runner, and sends it and the model.
                if number >= 0:
                    seconds[target].append(time.perf_counter() - started)
                    changes[target].append(json.loads(finished.stdout)["cases"][0]["change_pct"])
    errors = {target: math.sqrt(statistics.mean(each**2 for each in own)) for target, own in changes.items()}
    print("| Target | Median time | RMS error | Runs |\n|:--|--:|--:|--:|")
    for target, own in seconds.items():
        print(f"| `{target}` | {statistics.median(own):.2f} s | {errors[target]:.2f}% | {runs} |")
    extra_s = statistics.median(seconds["adb"]) - statistics.median(seconds["local"])
    print(f"\nA case over adb takes {extra_s:.2f} s more, with {errors['adb'] / errors['local']:.2f} times the error.")
