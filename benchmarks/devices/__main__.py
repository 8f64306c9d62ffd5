"""Measures the adb target on the test phone, which `make setup` unpacks."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import models
from benchmarks.devices import cost, faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.devices", description=__doc__)
    parser.add_argument("part", choices=("cost", "faults"))
    parser.add_argument("--runs", type=int, help="12 of each for the cost, and 100 with faults")
    parser.add_argument("--seed", type=int, default=0, help="of the faults and their moments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if arguments.part == "cost":
            cost.main(models.export(["stack50"], scratch)["stack50"], scratch, arguments.runs or 12)
        else:
            faults.main(models.export(["stack5", "stack10"], scratch), scratch, arguments.runs or 100, arguments.seed)


if __name__ == "__main__":
    main()
