"""Rewriting a tiny function, and holding the result against the eager one."""

import torch
from torch import nn

from ci_prof.exports.worker.rewrites import rewrite


class Function(nn.Module):
    """`function(module, *inputs)`, with the given tensors as the module's weights."""

    def __init__(self, function, **weights):
        super().__init__()
        self.function = function
        for name, value in weights.items():
            setattr(self, name, nn.Parameter(value) if isinstance(value, torch.Tensor) else value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def rewritten(module, inputs, *names, dynamic=None, others=(), exact=False, idle=()):
    """Fails unless the result equals the eager module's, on `inputs` and on each of `others`."""
    with torch.no_grad():
        program = torch.export.export(module.eval(), inputs, dynamic_shapes=dynamic and (dynamic,))
        result, unused = rewrite(program, names)
        assert set(unused) == set(idle)
        runnable, tolerance = result.module(), 0 if exact else 2e-5
        for each in (inputs, *others):
            torch.testing.assert_close(runnable(*each), module(*each), rtol=tolerance, atol=tolerance)
    return result


def operators(program):
    return [node.target.__name__.split(".")[0] for node in program.graph.nodes if node.op == "call_function"]
