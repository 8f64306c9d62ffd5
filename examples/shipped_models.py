"""Writes the models that `ci_prof doctor --self-test` ships, so that it needs no torch and no converter."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn

from ci_prof.commands.doctor.self_test import LAYERS
from tests.support import tflite_models

FOLDER = Path(__file__).parents[1] / "ci_prof/commands/doctor"


def main() -> None:
    torch.manual_seed(0)
    # One layer that is applied again and again keeps the files small. A rotation keeps the signal's size.
    layer = nn.Linear(64, 64, bias=False)
    nn.init.orthogonal_(layer.weight)
    for name, count in LAYERS.items():
        program = torch.export.export(nn.Sequential(*[layer] * count).eval(), (torch.randn(512, 64),))
        lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        lowered.to_executorch().save(str(FOLDER / name))
    tflite_models.save(FOLDER.parents[1] / "runtimes/litert/smoke.tflite", rows=32, width=16)


if __name__ == "__main__":
    main()
