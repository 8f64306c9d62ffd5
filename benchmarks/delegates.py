"""Plants an operator that a delegate refuses in each of many models, and counts those that `check` fails by name."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.speed import CI_PROF
from ci_prof import process
from tests.support import delegated, onnx_models, tflite_models
from tests.support.repository import Repository

LONGEST_S = 3600
# So that only placement and outputs can fail a case.
GATES = dict.fromkeys(("latency", "load_time", "peak_memory", "size", "planned_memory"), "off") | {
    "base_outputs": "off"
}


class Plant(NamedTuple):
    """`edit` is an expression for a torch model, or an operator for a file. A harmless one has no `operator`."""

    backend: str
    edit: str
    operator: str | None

    @property
    def file_key(self) -> str | None:
        return {"webgpu": "onnx", "gpu": "tflite"}.get(self.backend)


PLANTS = (
    Plant("vulkan", "torch.atanh(x / 2)", "atanh"),
    Plant("vulkan", "torch.fmod(x, 0.3)", "fmod"),
    Plant("vulkan", "torch.cumsum(x, 1)", "cumsum"),
    Plant("coreml", "torch.fmod(x, 0.3)", "fmod"),
    Plant("coreml", "torch.erfinv(x / 2)", "erfinv"),
    Plant("xnnpack", "torch.atanh(x / 2)", "atanh"),
    Plant("xnnpack", "torch.cumsum(x, 1)", "cumsum"),
    Plant("webgpu", "Softsign", "Softsign"),
    Plant("webgpu", "Hardmax", "Hardmax"),
    Plant("webgpu", "Shrink", "Shrink"),
    Plant("gpu", "LOG_SOFTMAX", "LOG_SOFTMAX"),
    Plant("gpu", "ZEROS_LIKE", "ZEROS_LIKE"),
    *(Plant(backend, "torch.tanh(x) * x", None) for backend in ("vulkan", "coreml", "xnnpack")),
    Plant("webgpu", "Tanh", None),
    Plant("webgpu", "LpNormalization", None),
    Plant("gpu", "TANH", None),
)
MODELS = {f"m{number}": plant for number, plant in enumerate(PLANTS)}


def files_of(scratch: Path, *, edited: bool) -> Iterator[tuple[str, str | Path]]:
    for name, plant in MODELS.items():
        if key := plant.file_key:
            path, extra = scratch / f"{name}-{edited}.{key}", plant.edit if edited else None
            {"onnx": onnx_models, "tflite": tflite_models}[key].save(path, width=16, extra=extra)
            yield f"{name}.{key}", path
        else:
            yield f"{name}.py", delegated.source(plant.edit if edited else "x")


def checked(scratch: Path) -> dict[str, Any]:
    """The cases of one pull request that has every edit, by their models."""
    models = {
        name: {
            "source": f"{key}:{name}.{key}" if (key := plant.file_key) else f"{name}:build",
            "backend": plant.backend,
        }
        for name, plant in MODELS.items()
    }
    config = json.dumps({"models": models, "gates": GATES, "measure": {"budget": "1s"}})
    repository = Repository.create(scratch / "app")
    repository.change(
        {"ci_prof.yaml": config, **dict(files_of(scratch, edited=False))}, dict(files_of(scratch, edited=True))
    )
    command = [*CI_PROF, "check", "--base", "main", "--json"]
    finished = process.run(command, timeout_s=LONGEST_S, cwd=repository.path)
    if not finished.stdout:
        raise SystemExit(finished.evidence)
    return {case["case"]["model"]: case for case in json.loads(finished.stdout)["cases"]}


def is_named(plant: Plant, name: str, case: dict[str, Any]) -> bool:
    """The case fails, and a finding has the operator with its line, or in a file with its node."""

    def is_at_the_edit(source: dict[str, Any]) -> bool:
        if plant.file_key:
            return str(source["module"]).startswith("extra")
        return (source["file"], source["line"]) == (f"{name}.py", delegated.LINE)

    findings = (each for each in case["findings"] if each["kind"] == "left-delegate" and each["source"])
    has_finding = any(f"`{plant.operator}" in each["detail"] and is_at_the_edit(each["source"]) for each in findings)
    return case["exit_code"] == 1 and has_finding


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = checked(Path(folder))
    print("| Backend | Edit | Verdict | Named, with its place |\n|:--|:--|:--|:--|")
    named = {name: is_named(plant, name, cases[name]) for name, plant in MODELS.items() if plant.operator}
    for name, plant in MODELS.items():
        answer = {True: "yes", False: "no", None: "harmless"}[named.get(name)]
        print(f"| `{plant.backend}` | `{plant.edit}` | {cases[name]['verdict']} | {answer} |")
        click.echo(f"{name}: {cases[name]['reason']}", err=True)
    failed = [name for name in MODELS.keys() - named.keys() if cases[name]["exit_code"]]
    print(f"\n{sum(named.values())} of {len(named)} are named.")
    print(f"{len(failed)} of {len(MODELS) - len(named)} harmless edits fail.")
    raise SystemExit(bool(failed) or not all(named.values()))


if __name__ == "__main__":
    main()
