"""Lowers a model to a .pte, and writes its inputs, reference outputs and origins beside it."""

import contextlib
import functools
import hashlib
import importlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from . import graph_digest, lowering_cache, origins, partitioners, stages
from .problems import explain
from .source import EagerRun, Example, tensors_in


class _Lowering(NamedTuple):
    """All that a lowering depends on, beside its graph."""

    method: str = "forward"
    backend: str = "xnnpack"
    precision: str = "fp32"
    is_llm: bool = False


def write_files(
    example: Example, reference: EagerRun, request: dict[str, Any], folder: Path, constructors: object
) -> list[str]:
    """Returns notes for the report."""
    stages.begin("capturing the graph")
    program, notes = example.export(), []
    places = origins.mark(program)
    lowering = _Lowering(request["method"], request["backend"], request["precision"], example.is_llm)
    lower = functools.partial(_lower, lowering, folder)
    if request["keep_etrecord"]:
        try:
            lowered = lower(program, etrecord=True)
        except Exception as error:  # noqa: BLE001 - ETRecords fail in many ways on models that lower well without one
            (folder / "model.etrecord").unlink(missing_ok=True)
            places = origins.mark(program := example.export())
            lowered = lower(program)
            notes.append(f"No ETRecord could be made ({explain(error).splitlines()[-1]}).")
    elif entry := _cache_entry(program, lowering, request):
        lowered = lowering_cache.lowered(entry, folder / "model.pte", functools.partial(lower, program))
        (folder / lowering_cache.LINK).symlink_to(entry / "model.pte")
    else:
        lowered = lower(program)
    graph = lowered["graph"] | {"nodes": origins.placed(lowered["graph"]["nodes"], places)}
    (folder / "origins.json").write_text(json.dumps(graph | {"constructors": constructors}))
    save_tensors(tensors_in((example.args, example.kwargs)), folder, "input")
    changed = [reference.inputs_afterwards[place] for place in lowered["changed_inputs"]]
    save_tensors([*changed, *reference.outputs], folder, "output")
    return notes


def load_executorch() -> None:
    """Takes seconds. The first two register the quantised operators that stay outside the delegate."""
    for name in (
        "extension.pybindings.portable_lib",
        "kernels.quantized",
        "backends.xnnpack.partition.xnnpack_partitioner",
    ):
        importlib.import_module(f"executorch.{name}")


def warm_up() -> None:
    """The first lowering in a process spends seconds on tables and patterns that all later ones share."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        _lower(_Lowering(), Path(folder), torch.export.export(torch.nn.ReLU(), (torch.ones(1),)))


def _cache_entry(program: ExportedProgram, lowering: _Lowering, request: dict[str, Any]) -> Path | None:
    if not (cache := request.get("lowerings")):
        return None
    load_executorch()
    try:
        graph = graph_digest.of(program, cache["installed"])
    except graph_digest.Undigestible:
        return None
    key = json.dumps([cache["made_by"], graph, *lowering])
    return Path(cache["folder"], hashlib.sha256(key.encode()).hexdigest()[:32])


def _lower(lowering: _Lowering, folder: Path, program: ExportedProgram, *, etrecord: bool = False) -> dict[str, Any]:
    """Writes model.pte, and returns what else is needed of the lowered program."""
    load_executorch()
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    stages.begin(f"{stages.LOWERING} {len(program.graph.nodes):,} nodes")
    method = lowering.method
    with _private_temporary_files():
        edge = to_edge_transform_and_lower(
            {method: program},
            partitioner=partitioners.of(lowering.backend, lowering.precision, is_llm=lowering.is_llm),
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
            generate_etrecord=etrecord,
        )
    nodes = list(origins.nodes_of(edge.exported_program(method).graph_module))
    stages.begin("writing the program")
    finished = edge.to_executorch()
    if etrecord:
        finished.get_etrecord().save(str(folder / "model.etrecord"))
    with (folder / "model.pte").open("wb") as stream:
        finished.write_to_file(stream)
    instructions = {str(place): handles for place, handles in finished.debug_handle_map[method].items()}
    graph = {"nodes": nodes, "instructions": instructions, "delegates": list(finished.delegate_map[method])}
    return {"graph": graph, "changed_inputs": _changed_inputs(finished.exported_program(method))}


@contextlib.contextmanager
def _private_temporary_files() -> Iterator[None]:
    """Core ML reads back what it writes to an ordinary folder under /tmp, for which an export is run again, alone."""
    with tempfile.TemporaryDirectory() as folder:
        shared, tempfile.tempdir = tempfile.tempdir, folder
        try:
            yield
        finally:
            tempfile.tempdir = shared


def _changed_inputs(program: ExportedProgram) -> list[int]:
    signature = program.graph_signature
    names = [spec.arg.name for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    changed = [str(spec.target) for spec in signature.output_specs if spec.kind == OutputKind.USER_INPUT_MUTATION]
    return list(map(names.index, changed))


def save_tensors(tensors: list[torch.Tensor], folder: Path, prefix: str) -> None:
    folder.mkdir(exist_ok=True)
    for index, tensor in enumerate(tensors):
        np.save(folder / f"{prefix}{index}.npy", as_array(tensor))


def as_array(tensor: torch.Tensor) -> Any:
    """numpy has no bfloat16, and float32 holds every value of it."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()
