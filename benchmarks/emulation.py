"""How long cross-builds and the KleidiAI suite take, and how closely instruction counts repeat."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks import models
from benchmarks.speed import CI_PROF, HEADINGS, row
from ci_prof import process

SUITE = Path(__file__).parents[1] / "configs/kleidiai.yaml"
REPEATS = 5


def counts(model: Path, scratch: Path, env: dict[str, str]) -> list[int]:
    """Each from a folder whose path has another length."""
    found = []
    for repeat in range(REPEATS):
        folder = scratch / model.stem / ("x" * (1 + 37 * repeat))
        folder.mkdir(parents=True)
        argv = [
            *CI_PROF,
            "kernels",
            shutil.copy(model, folder),
            "--no-cache",
            "--json",
            "--output",
            str(folder / "run"),
        ]
        finished = process.run(argv, timeout_s=600, cwd=folder, env=env | {"TMPDIR": str(folder)})
        found.append(json.loads(finished.stdout)["instructions"])
    return found


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        env = os.environ | {"CI_PROF_CACHE": str(scratch / "cache")}
        print(HEADINGS)
        suite = [*CI_PROF, "kernels", "--config", str(SUITE)]
        row("The KleidiAI suite, empty cache", suite, 1, env)
        row("The KleidiAI suite, cached", suite, 3, env)
        shutil.rmtree(scratch / "cache/runners")
        row("Cross-build, with the toolchain and wheel cached", [*CI_PROF, "build", "--target", "qemu"], 1, env)

        print(f"\n| Model | Instructions | Spread over {REPEATS} runs |\n|:--|--:|--:|")
        for title, model in models.export(["kernel", "cnn", "encoder"], scratch).items():
            found = counts(model, scratch, env)
            print(f"| {title} | {min(found):,} | {max(found) - min(found):,} |", flush=True)


if __name__ == "__main__":
    main()
