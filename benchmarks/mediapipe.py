"""Runs each model in MediaPipe's wheel, with the outputs of LiteRT's own Python API as its reference."""

import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ci_prof import process
from ci_prof.runners import wheels
from ci_prof.runtimes.litert import library

RELEASE = "0.10.21"


def unpack(folder: Path) -> list[Path]:
    with zipfile.ZipFile(wheels.download("mediapipe", RELEASE, "linux-x86_64", folder)) as wheel:
        members = {folder / Path(name).name: name for name in wheel.namelist() if name.endswith(".tflite")}
        for path, name in members.items():
            path.write_bytes(wheel.read(name))
    return sorted(members)


def with_reference(path: Path) -> dict[str, object]:
    """The model's section of a config. Raises RuntimeError if the Python API cannot run it."""
    interpreter, random = Interpreter(str(path), num_threads=1), np.random.default_rng(0)
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        interpreter.set_tensor(each["index"], random.random(each["shape"]).astype(each["dtype"]))
    inputs = [interpreter.get_tensor(each["index"]) for each in interpreter.get_input_details()]
    interpreter.invoke()
    outputs = [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
    section: dict[str, object] = {"tflite": path.name}
    for key, arrays in (("inputs", inputs), ("outputs", outputs)):
        section[key] = names = [f"{path.stem}.{key}{place}.npy" for place in range(len(arrays))]
        for name, array in zip(names, arrays, strict=True):
            np.save(path.with_name(name), array)
    return section


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, models, refusals = Path(name), {}, {}
        for path in unpack(folder):
            try:
                models[path.stem] = with_reference(path)
            except RuntimeError as error:
                models[path.stem], refusals[path.stem] = {"tflite": path.name}, str(error)
        (folder / "ci_prof.yaml").write_text(json.dumps({"models": models, "litert": library.DEFAULT_VERSION}))
        command = [sys.executable, "-m", "ci_prof", "run", "--budget", "0.2", "--json", "--output", "run"]
        cases = json.loads(process.run(command, timeout_s=1800, cwd=folder).stdout)["cases"]

    print("| Model | Operators traced | With their own layer | Result |\n|:--|--:|--:|:--|")
    for case in cases:
        operators = [row for row in case["operators"] if row["kind"] != "overhead"]
        located = sum(bool(row["source"] and row["source"]["module"]) for row in operators)
        if not case["failure"]:
            result = f"Differs by {max(check['error_pct'] for check in case['outputs']):g}%"
        elif custom := re.search(r"custom op: (\w+)", refusals.get(case["id"], "")):
            is_named = f"custom operator {custom[1]}," in case["failure"]["message"]
            result = f"Refused, {'naming' if is_named else 'WITHOUT naming'} the custom operator `{custom[1]}`"
        else:
            result = f"FAILED: {case['failure']['message']}"
        print(f"| `{case['id']}` | {len(operators)} | {located} | {result} |")


if __name__ == "__main__":
    main()
