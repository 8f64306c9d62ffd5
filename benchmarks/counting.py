"""How long `ci_prof kernels` takes on real models, as a whole process, beside the first release."""

import json
import os
import tempfile
import time
from pathlib import Path

import click

from benchmarks import plants
from benchmarks.costs import EMULATED
from benchmarks.plants import Build
from benchmarks.release import RELEASE, ROOT, unpack
from benchmarks.speed import CI_PROF
from ci_prof import process

INT8 = {"resnet": "int8", "minilm": "int8-dynamic", "whisper": "int8-dynamic"}
LONGEST_S = 3600


def counted(source: Path, model: Path, isa: str) -> tuple[int, float]:
    """The instructions, and the seconds that the ci_prof in that folder took."""
    argv = [*CI_PROF, "kernels", str(model), "--target", "qemu", "--isa", isa, "--no-cache", "--json"]
    started = time.perf_counter()
    finished = process.run(argv, timeout_s=LONGEST_S, cwd=source, env=os.environ | {"PYTHONPATH": str(source)})
    if not finished.ok:
        raise SystemExit(finished.evidence)
    return json.loads(finished.stdout)["instructions"], time.perf_counter() - started


@click.command()
@click.option("--isa", "levels", multiple=True, default=("sme2", "neon"))
def main(levels: tuple[str, ...]) -> None:
    builds = [Build(model, precision=precision) for model, int8 in INT8.items() for precision in ("fp32", int8)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        release = unpack(scratch)
        for source in (release, ROOT):
            # Each builds its runner here, outside the times.
            counted(source, ROOT / "ci_prof/runtimes/executorch/smoke.pte", "sme2")
        exported = plants.export(builds, scratch, EMULATED)
        sides = exported.sides().cases
        models = {each.case.model: sides[each.case.id]["head"].model for each in exported.plan().cases}
        print(f"| Model | Level | {RELEASE} | Now | Times faster | Counts differ by |\n|:--|:--|--:|--:|--:|--:|")
        for isa in levels:
            for build in builds:
                model = exported.models / str(models[build.name]) / "model.pte"
                (before, before_s), (count, now_s) = (counted(source, model, isa) for source in (release, ROOT))
                times = f"{before_s:.1f} s | {now_s:.1f} s | {before_s / now_s:.1f}"
                print(f"| {build.name} | {isa} | {times} | {abs(count / before - 1):.3%} |", flush=True)


if __name__ == "__main__":
    main()
