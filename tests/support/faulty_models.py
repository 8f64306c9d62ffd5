"""`python faulty_models.py FOLDER`: exports tiny models that each have faults, and the same with their remedies."""

import sys
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, quantize_
from torchao.quantization.granularity import PerGroup

from ci_prof import rewrites


class TiedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(64, 16)

    def forward(self, ids):
        x = self.table(ids)
        return nn.functional.scaled_dot_product_attention(x, x, x)[0, 0] @ self.table.weight.t()


def save(name, module, example, *applied):
    program = rewrites.apply(torch.export.export(module.eval(), (example,)), applied)
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    lowered.to_executorch().save(str(Path(sys.argv[1], f"{name}.pte")))


ids = torch.zeros(1, 2, 32, dtype=torch.int64)
save("attention", TiedAttention(), ids)
save("rewritten", TiedAttention(), ids, "plain-softmax", "idle-copies", "linear-layers")

layers = nn.Sequential(nn.Linear(64, 128), nn.Linear(128, 256))
blockwise = Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
quantize_(layers[0], blockwise)
save("half_int4", layers, torch.randn(32, 64))
