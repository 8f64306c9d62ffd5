"""A copy of a model that outputs each layer's result too.

A FlatBuffer's references point forward, so longer lists of outputs can go at the end of the file.
"""

import shutil
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import flatbuffers
import numpy as np

from ci_prof.models import tensors
from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.runtimes.litert import graphs, origins, tflite
from ci_prof.runtimes.litert.tflite import Operator, Signature, TfliteModel

# A reference reaches 2 GiB.
_LARGEST_BYTES = 2_000_000_000


def write(source: Path, method: str, destination: Path) -> bool:
    if source.stat().st_size > _LARGEST_BYTES:
        return False
    model = tflite.load(source)
    signature = model.signature(method)
    outputs = signature.outputs | {name: each.outputs[0] for name, each in _watched(model, signature).items()}
    shutil.copyfile(source, destination)
    with tflite.opened(source, source.name) as root, destination.open("r+b") as copy:
        graph, numbers = root.tables(tflite.SUBGRAPHS)[signature.subgraph], np.array(list(outputs.values()), "<i4")
        _replace(copy, graph.place_of(tflite.OUTPUTS), lambda builder: builder.CreateNumpyVector(numbers))
        for table, key in zip(root.tables(tflite.SIGNATURES), model.signatures, strict=False):
            if key == signature.key:
                _replace(copy, table.place_of(tflite.GIVES), lambda builder: _named(builder, outputs))
    return True


def layers(source: Path, method: str, outputs: Sequence[Output]) -> list[Layer]:
    """A converter may give a result's name to another layer next time, so the operator must match too."""
    model = tflite.load(source)
    signature, given = model.signature(method), {each.name: each for each in outputs}
    graph, names = model.subgraphs[signature.subgraph], {number: name for name, number in signature.outputs.items()}
    names |= {each.outputs[0]: name for name, each in _watched(model, signature).items()}
    return [
        Layer((each.name, names[each.outputs[0]]), each.name, origins.of_operator(graph, each), output)
        for each in graphs.computing(graph, signature)
        if each.outputs and (output := given.get(names.get(each.outputs[0])))
    ]


def _watched(model: TfliteModel, signature: Signature) -> dict[str, Operator]:
    """The layers that are no outputs yet, by the names of their results."""
    graph, found = model.subgraphs[signature.subgraph], dict[str, Operator]()
    for operator in (each for each in graphs.computing(graph, signature) if each.outputs):
        result = graph.tensors[operator.outputs[0]]
        is_new = operator.outputs[0] not in signature.outputs.values() and result.name not in signature.outputs
        if is_new and result.name and result.dtype in tensors.DTYPE_OF_SCALAR_TYPE.values():
            found.setdefault(result.name, operator)
    return found


def _named(builder: flatbuffers.Builder, outputs: dict[str, int]) -> int:
    tables = []
    for name, number in outputs.items():
        text = builder.CreateString(name)
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(tflite.PORT_NAME, text, 0)
        builder.PrependUint32Slot(tflite.PORT_TENSOR, number, 0)
        tables.append(builder.EndObject())
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return int(builder.EndVector())


def _replace(copy: BinaryIO, reference_at: int, build: Callable[[flatbuffers.Builder], int]) -> None:
    builder = flatbuffers.Builder()
    builder.Finish(build(builder))
    copy.write(bytes(-copy.seek(0, 2) % 8))
    start, added = copy.tell(), builder.Output()
    copy.write(added)
    copy.seek(reference_at)
    copy.write(struct.pack("<I", start + struct.unpack_from("<I", added)[0] - reference_at))
