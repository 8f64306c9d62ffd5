"""A model against itself, here and on a test device in turn: the time of the whole command, and its error."""

import json
import math
import os
import statistics
import time
from pathlib import Path

from benchmarks.devices.labs import DeviceLab
from benchmarks.speed import CI_PROF
from ci_prof import process
from tests.rig import lab as rig

# So wide that every run stops at its first look, and both targets do the same number of launches.
THRESHOLD = "50"


def main(kind: DeviceLab, model: Path, scratch: Path, runs: int) -> None:
    seconds: dict[str, list[float]] = {"local": [], kind.name: []}
    changes: dict[str, list[float]] = {"local": [], kind.name: []}
    with rig.opened(scratch / "lab") as lab:
        flags = {"local": ["--target", "local"], kind.name: [kind.flag, kind.add(lab, "1g").serial]}
        for number in range(-1, runs):
            for target in sorted(seconds, reverse=number % 2 == 0):
                options = [*flags[target], "--threshold", THRESHOLD, "--budget", "60", "--json"]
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
    extra_s = statistics.median(seconds[kind.name]) - statistics.median(seconds["local"])
    ratio = errors[kind.name] / errors["local"]
    print(f"\nA case over {kind.name} takes {extra_s:.2f} s more, with {ratio:.2f} times the error.")
