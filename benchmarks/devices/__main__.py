"""Measures the adb target on the test phone, or the ssh target on the test machine, which `make setup` unpacks."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import models
from benchmarks.devices import cost, faults
from benchmarks.devices.labs import LABS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.devices", description=__doc__)
    parser.add_argument("part", choices=("cost", "faults"))
    parser.add_argument("--kind", choices=LABS, default="adb")
    parser.add_argument("--runs", type=int, help="12 of each for the cost, and 100 with faults")
    parser.add_argument("--seed", type=int, default=0, help="of the faults and their moments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, kind = Path(name), LABS[arguments.kind]
        if arguments.part == "cost":
            cost.main(kind, models.export(["stack50"], scratch)["stack50"], scratch, arguments.runs or 12)
        else:
            pte = models.export(["stack5", "stack10"], scratch)
            faults.main(kind, pte, scratch, arguments.runs or 100, arguments.seed)


if __name__ == "__main__":
    main()
