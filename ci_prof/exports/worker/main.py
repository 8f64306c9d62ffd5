"""The steps of one export, and the other tasks that run a side's own code.

The outcome goes to reply.json, since users' code may print anything.
"""

import gc
import json
import os
import random
import sys
from pathlib import Path
from typing import Any, NoReturn

from . import stages
from .problems import ExportProblem, explain


def main(folder: Path) -> NoReturn:
    # torch makes millions of objects that live on, and the default thresholds spend a fifth of the time on them.
    gc.set_threshold(100_000, 20, 20)
    answer(folder)
    sys.stderr.flush()
    # Tearing torch down takes a second, and a thread that the user's code left running would block it for good.
    os._exit(0)


def answer(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    reply: dict[str, Any]
    try:
        reply = TASKS[request["task"]](request, folder)
    except ExportProblem as problem:
        reply = {"error": problem.reply}
    except (Exception, SystemExit) as error:  # noqa: BLE001 - users' code and torch may raise anything
        remedy = (
            "Install what it lacks, as `setup` in the config can."
            if isinstance(error, ImportError)
            else "Fix what it reports."
        )
        message = f"{request['failure']}. {remedy}"
        reply = {"error": ExportProblem("failed", message, explain(error)).reply}
    (folder / "reply.json").write_text(json.dumps(reply))


def export(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    import numpy as np
    import torch

    from . import lowering, origins, partitioners, samples, sketches, source, transforming, uses

    partitioners.check_exportable(request["backend"], request["precision"])
    # One thread makes sums, and so reference outputs and calibration, the same on every run.
    torch.set_num_threads(1)

    def seed() -> None:
        random.seed(request["seed"])
        np.random.seed(request["seed"])
        torch.manual_seed(request["seed"])

    # Before the import, for a module that draws as it loads; and after, so that what it drew does not matter.
    seed()
    stages.begin("building the model")
    with origins.noting_constructors():
        build = source.find_builder(request)
        seed()
        example = source.call_builder(build, request["args"], request["name"])
    constructors = origins.constructors(example.module)
    if request["llm"] or request["dims"]:
        example = (uses.as_llm if request["llm"] else uses.as_dynamic)(example, request, folder)
    # The samples come after the model's own example, so that giving some does not change what is calibrated.
    calibration = samples.for_calibration(example, request)
    seed()
    example = samples.with_real_inputs(example, request)
    if request["samples"]:
        seed()
        samples.save(example, request, folder / "samples")
    reference, eager = example.run_eagerly(), sketches.of_modules(example)
    notes = list(getattr(example.module, "ci_prof_notes", ()))
    seed()
    stages.begin("preparing the graph")
    converted, said = transforming.transform(example, request, calibration)
    exported = eager if converted is example else sketches.of_converted(converted, eager)
    layers = {"eager": eager, "exported": exported, "idle_rewrites": transforming.idle_rewrites(converted)}
    (folder / "layers.json").write_text(json.dumps({"format_version": 1, **layers}))
    said += lowering.write_files(converted, reference, request, folder, constructors)
    return {"notes": notes + said}


def list_samples(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    """For a model that is not exported here."""
    import numpy as np

    from . import sample_files

    random.seed(request["seed"])
    np.random.seed(request["seed"])
    for number, sample in enumerate(sample_files.read(request["samples"], "samples")):
        sample.save(folder / "samples", number)
    return {}


def score(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    from . import own_scores

    return {"scores": own_scores.of_folder(request["function"], folder)}


TASKS = {"export": export, "samples": list_samples, "score": score}
