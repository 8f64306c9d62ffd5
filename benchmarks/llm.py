"""False alarms and detection on the bundled decoder, and lockstep against solo runs on a real language model."""

import argparse
import contextlib
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks import sides
from benchmarks.load import bursty_load
from benchmarks.verdicts.stacks import row
from ci_prof.pipeline.options import Options

REAL = Path(__file__).parents[1] / "configs/llm.yaml"
LAYERS, REAL_TRIALS = 8, 4
PHASES = ("prefill", "decode")


def small(size: int, threshold_pct: float, budget_s: float, scratch: Path) -> None:
    models = {f"d{n}": {"zoo": "decoder", "args": {"layers": n}, "llm": {}} for n in (LAYERS, LAYERS + 1)}
    (scratch / "ci_prof.yaml").write_text(json.dumps({"models": models}))
    options = Options(config=scratch / "ci_prof.yaml", threshold_pct=threshold_pct, budget_s=budget_s)
    exported = sides.export(options, scratch)
    print("| Comparison | Regressed | Unchanged | Change, mean ± s.d. |\n|:--|--:|--:|--:|")
    for condition in ("quiet", "loaded"):
        with bursty_load() if condition == "loaded" else contextlib.nullcontext():
            for phase in PHASES:
                for title, layers, count in (
                    ("itself", LAYERS, size // 2),
                    ("one more layer", LAYERS + 1, max(2, size // 20)),
                ):
                    cases = (
                        sides.compare(exported, f"d{LAYERS}.{phase}", f"d{layers}.{phase}", scratch)
                        for _ in range(count)
                    )
                    trials = [latency.model_dump() for case in cases if (latency := case.metric("latency"))]
                    print(row(f"{phase.title()}, {title}, {condition}", trials), flush=True)


def real(scratch: Path) -> None:
    """Each run in lockstep is set against the solo runs just before and after it."""
    name = "smollm2.decode.int8-dynamic"
    exported = sides.export(Options(config=REAL, only=(name,), budget_s=20), scratch)

    def rate(base: str | None) -> float:
        measured = sides.compare(exported, base, name, scratch).metric("decode_rate")
        assert measured
        return measured.head

    solo, ratios = [rate(None)], []
    for _ in range(REAL_TRIALS):
        paired = rate(name)
        solo.append(rate(None))
        ratios.append(100 * (paired / statistics.mean(solo[-2:]) - 1))
    print(
        f"Solo: {statistics.median(solo):.1f} tokens/s. Lockstep against solo: {statistics.median(ratios):+.1f}%,",
        end=" ",
    )
    print(f"from {min(ratios):+.1f}% to {max(ratios):+.1f}% in {REAL_TRIALS} trials.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.llm", description=__doc__)
    parser.add_argument("model", choices=["small", "real"])
    parser.add_argument("--size", type=int, default=100, help="self-comparisons for each condition")
    parser.add_argument("--threshold", type=float, default=1, help="percent, for the small model")
    parser.add_argument("--budget", type=float, default=5, help="seconds, for the small model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.model == "small":
            small(arguments.size, arguments.threshold, arguments.budget, Path(name))
        else:
            real(Path(name))


if __name__ == "__main__":
    main()
