"""False alarms and detection on LiteRT, as benchmarks.verdicts measures them on ExecuTorch."""

from pathlib import Path

import numpy as np

from benchmarks.verdicts import stacks
from tests.support import tflite_models


def save_stack(path: Path, layers: int) -> None:
    """The bundled conv_stack."""
    random, model = np.random.default_rng(0), tflite_models.Model()
    graph = model.graph()
    x = graph.input("x", [1, 32, 32, 16])
    for at in range(layers):
        x = graph.convolution(f"layer{at}", x, random.standard_normal((16, 3, 3, 16), np.float32) / 72**0.5)
    graph.returns(x)
    model.save(path)


if __name__ == "__main__":
    stacks.main(save_stack, "tflite", __doc__)
