"""Whether the first cause is the operator that was planted, and whether a model compared with itself gets none."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import sides
from ci_prof.checkouts import git
from ci_prof.pipeline.options import Options
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import operators

SELF_COMPARISONS = {"cnn": 10, "stack": 10, "mlp": 10, "encoder": 10, "resnet": 3, "minilm": 4, "whisper": 1}
_MATRIX = "Fully Connected|Convolution"
_RESNET, _BERT = "model.resnet.encoder.stages.", "model.encoder.layer."


class Plant(NamedTuple):
    """`operator` is a pattern of the name that must come first. `precision` is the base's, and head is fp32."""

    model: str
    change: str | None
    operator: str
    at: str = ""
    then: str = ""
    precision: str = "fp32"

    @property
    def name(self) -> str:
        return f"{self.model}-{self.change or self.precision}"


PLANTS = (
    Plant("cnn", "group_norm", "native_group_norm", "0"),
    Plant("cnn", "wider", _MATRIX, "2", "4"),
    Plant("cnn", "kernel", _MATRIX, "2"),
    Plant("cnn", "permute", "Transpose", "0"),
    Plant("cnn", None, _MATRIX, precision="int8"),
    Plant("stack", "erf", "erf", "10"),
    Plant("stack", "wider", _MATRIX, "8", "10"),
    Plant("stack", "conv", _MATRIX, "14"),
    Plant("stack", "cumsum", "cumsum", "4"),
    Plant("stack", None, _MATRIX, precision="int8"),
    Plant("mlp", "linear", _MATRIX, "4"),
    Plant("mlp", "atan", "atan", "6"),
    Plant("mlp", None, _MATRIX, precision="int8-dynamic"),
    Plant("encoder", "wider", _MATRIX, "blocks.1.feed.1", "blocks.1.feed.3"),
    Plant("encoder", "tan", "tan", "blocks.2.feed.1"),
    Plant("encoder", "softmax", "Softmax", "blocks.0.feed.1"),
    Plant("encoder", "permute", "Transpose", "blocks.1.feed.1"),
    Plant("resnet", "group_norm", "native_group_norm", "model.resnet.embedder.embedder.convolution"),
    Plant("resnet", "kernel", _MATRIX, f"{_RESNET}2.layers.3.layer.1.convolution"),
    Plant("resnet", None, _MATRIX, precision="int8"),
    Plant("minilm", "wider", _MATRIX, f"{_BERT}3.intermediate.dense", f"{_BERT}3.output.dense"),
    Plant("minilm", "erf", "erf", f"{_BERT}2.intermediate.dense"),
    Plant("minilm", None, _MATRIX, precision="int8-dynamic"),
    Plant("whisper", "wider", _MATRIX, "model.layers.2.fc1", "model.layers.2.fc2"),
)


def export(scratch: Path) -> RunFolder:
    source = {"source": "planted_models:build", "gates": {"outputs": "off"}}
    models: dict[str, object] = {name: source | {"args": {"model": name}} for name in SELF_COMPARISONS}
    for plant in PLANTS:
        args = {key: getattr(plant, key) for key in ("model", "change", "at", "then")}
        models[plant.name] = source | {"args": args, "precision": plant.precision}
    (project := scratch / "project").mkdir()
    shutil.copy(Path(__file__).with_name("planted_models.py"), project)
    (project / "ci_prof.yaml").write_text(json.dumps({"models": models}))
    # In a repository, so that ci_prof's cache keeps the exports for the next run.
    git.ask(project, "init", "--quiet")
    return sides.export(Options(config=project / "ci_prof.yaml"), scratch)


def is_right(plant: Plant, case: CaseComparison) -> tuple[bool, bool]:
    """Whether the operator is the planted one, and whether its layer is named. Another layer's name makes it wrong."""
    if not (case.causes and re.match(plant.operator, case.causes[0].operator)):
        return False, False
    module = next((source.module for source in case.causes[0].sources[:1]), None)
    at_layer = any(f"{module}.".startswith(f"{path}.") for path in (plant.at, plant.then) if path)
    return at_layer or module is None or not plant.at, at_layer


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        exported, marks = export(scratch), []
        print("| Planted | Latency | First cause | Part | Source | Right |\n|:--|--:|:--|--:|:--|:--|")
        for plant in PLANTS:
            ends = (plant.model, plant.name) if plant.change else (plant.name, plant.model)
            case = sides.compare(exported, *ends, scratch)
            marks.append(is_right(plant, case))
            row = next(iter(operators.cause_rows(case)), None)
            cells = (
                (row.operator, row.part, operators.place(next(iter(row.sources), None))) if row else ("none", "", "")
            )
            print(
                f"| {plant.name} | {case.change_pct:+.1f}% | {' | '.join(cells)} | {'yes' if marks[-1][0] else 'no'} |",
                flush=True,
            )
        named = [
            bool(sides.compare(exported, model, model, scratch).causes)
            for model, n in SELF_COMPARISONS.items()
            for _ in range(n)
        ]
    print(f"\nThe planted operator is first in {sum(right for right, _ in marks)} of {len(PLANTS)}.", end=" ")
    print(f"Its layer is named in {sum(layer for _, layer in marks)} of {sum(bool(p.at) for p in PLANTS)}.")
    print(f"A cause is named in {sum(named)} of {len(named)} comparisons of a model with itself.")


if __name__ == "__main__":
    main()
