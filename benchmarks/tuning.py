"""The gain that `ci_prof tune` finds on six pretrained models, in the same precision and then with quantisation.

Every figure is of one thread, in lockstep against the ordinary export, from the winner's second measurement.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ci_prof import process
from ci_prof.records.tuning import TUNING_FILE, Candidate, TuningResult
from ci_prof.report import tuning

CONFIG = Path(__file__).parent / "tuned/ci_prof.yaml"
# The part of a model's time that the run in the same precision may take. The second run resumes from it.
SAME_PRECISION_PART = 0.65


class Model(NamedTuple):
    """`weight` sets its share of the time."""

    quantised: str
    samples: str
    weight: float


# The quickest first, so that the time which they leave goes to the slow ones.
MODELS = {
    "minilm": Model("int8-dynamic", "40 passages of Python's manual", 3),
    "resnet-50": Model("int8", "30 crops of two photographs", 4),
    "distilbert": Model("int8-dynamic", "16 passages of Python's manual", 4),
    "dinov2-small": Model("int8-dynamic", "30 crops of two photographs", 5),
    "distilgpt2": Model("int8-dynamic", "12 passages of Python's manual", 6),
    "whisper-tiny": Model("int8-dynamic", "10 synthetic sounds, not speech", 6),
}


def tuned(name: str, flags: list[str], time_s: float, folder: Path) -> TuningResult | None:
    command = [sys.executable, "-m", "ci_prof", "tune", name, "--config", str(CONFIG), "--threads", "1", *flags]
    done = process.run([*command, "--time", f"{max(1, time_s):.0f}", "--output", str(folder)], timeout_s=time_s + 120)
    print(done.stdout if done.ok else done.evidence, file=sys.stderr, flush=True)
    return TuningResult.load(folder / TUNING_FILE) if done.ok else None


def gain(each: Candidate, result: TuningResult) -> str:
    row = tuning.row(each, result)
    return f"**{row.change}** ({row.interval}), `{row.name}`"


def same_precision(result: TuningResult | None) -> list[str]:
    if result is None:
        return ["", "failed"]
    none = "the time ran out" if result.out_of_time else "none"
    return [tuning.row(result.original, result).amount, gain(result.winner, result) if result.winner else none]


def with_quantisation(result: TuningResult | None) -> list[str]:
    """Where no quantised candidate won, the fastest of them is shown as one that was passed over."""
    if result is None:
        return ["failed", ""]
    quantised = [each for each in result.candidates if each.recipe.precision != "fp32" and each.accuracy]
    if not quantised:
        return ["the time ran out" if result.out_of_time else "failed", ""]
    shown = result.winner if result.winner in quantised else min(quantised, key=lambda each: each.ratio)
    assert shown
    row, score = tuning.row(shown, result), shown.accuracy and shown.accuracy.score
    scored = f"; {score.label}, may lose {-(score.threshold_pct or 0):g}" if score else ""
    passed_over = f"none{' in the time' * result.out_of_time}; `{row.name}` gave {row.change}"
    return [gain(shown, result) if shown is result.winner else passed_over, row.accuracy + scored]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--minutes", type=float, default=120, help="for all the models together")
    parser.add_argument("--output", type=Path, help="keeps each model's tuning, so that another run resumes")
    parser.add_argument("--same-precision", action="store_true", help="leaves out quantisation")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)}")
    names = [name for name in MODELS if name in (arguments.models or MODELS)]
    end = time.monotonic() + 60 * arguments.minutes
    print("| Model | Original | In the same precision | With quantisation | Its accuracy | Samples |")
    print("|:--|--:|:--|:--|:--|:--|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for place, name in enumerate(names):
            model, folder, started = MODELS[name], (arguments.output or Path(scratch)) / name, time.monotonic()
            share_s = (end - started) * model.weight / sum(MODELS[later].weight for later in names[place:])
            same = tuned(name, ["--same-precision"], SAME_PRECISION_PART * share_s, folder)
            quantised = ["not tried", ""]
            if not arguments.same_precision:
                left_s = started + share_s - time.monotonic()
                quantised = with_quantisation(tuned(name, ["--precision", model.quantised], left_s, folder))
            cells = (name, *same_precision(same), *quantised, model.samples)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
