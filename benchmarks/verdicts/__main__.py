"""Measures false alarms and detection, and prints the tables. At the default size it takes about an hour."""

import argparse
import contextlib
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import models
from benchmarks.load import bursty_load
from benchmarks.verdicts import tables, trials
from benchmarks.verdicts.tables import Trial

# Conditions and experiments are spread over the whole run, so that the machine's moods fall on all of them alike.
BLOCKS = 5


def schedule(size: int, block: int) -> list[str]:
    """The trials of one condition that should be done by the end of a block."""
    parts = {kind: experiment.part for kind, experiment in trials.EXPERIMENTS.items()} | {"peers": trials.PEERS_PART}
    return [kind for kind, part in parts.items() for _ in range(max(3, round(size * part * (block + 1) / BLOCKS)))]


def measure(size: int, recorded: list[Trial], log: Path) -> None:
    def keep(trial: Trial) -> None:
        recorded.append(trial)
        with log.open("a") as stream:
            stream.write(json.dumps(trial) + "\n")

    with tempfile.TemporaryDirectory() as scratch:
        bench = trials.Bench(
            models.export(
                [name for name in models.SOURCES if name not in ("encoder", "stack5", "stack10", "stack60")],
                Path(scratch),
            ),
            Path(scratch),
        )
        done = Counter((trial["model"], trial["threads"]) for trial in tables.of(recorded, "distortion", "quiet"))
        for model, threads, count in trials.DISTORTION:
            for _ in range(count - done[model, threads]):
                labels = {"kind": "distortion", "condition": "quiet", "model": model, "threads": threads}
                keep(labels | bench.distortion(model, threads))
        for block in range(BLOCKS):
            for condition in tables.CONDITIONS:
                have = Counter(trial["kind"] for trial in recorded if trial["condition"] == condition)
                kinds = list((Counter(schedule(size, block)) - have).elements())
                random.shuffle(kinds)
                print(f"Block {block + 1} of {BLOCKS}, {condition}: {len(kinds)} trials", file=sys.stderr)
                with bursty_load() if condition == "loaded" and kinds else contextlib.nullcontext():
                    for kind in kinds:
                        trial = bench.peers() if kind == "peers" else bench.compare(trials.EXPERIMENTS[kind])
                        keep({"kind": kind, "condition": condition} | trial)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for the trials, tables and plot; trials in it are resumed")
    parser.add_argument(
        "--size", type=int, default=100, help="self-comparisons for each condition; the rest scale with it"
    )
    parser.add_argument("--tables-only", action="store_true", help="measure nothing more")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    log = arguments.output / "trials.jsonl"
    recorded = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    if not arguments.tables_only:
        measure(arguments.size, recorded, log)
    text = tables.summary(recorded)
    (arguments.output / "tables.md").write_text(text)
    tables.plot(recorded, arguments.output / "detection.png")
    print(text)


if __name__ == "__main__":
    main()
