"""The public function, the config's key, and what must hold for all rewrites together."""

import re

import pytest
import torch
import transformers
from pydantic import ValidationError
from torch import nn

from ci_prof import rewrites
from ci_prof.config.models import ModelSection
from ci_prof.errors import InputError
from ci_prof.exports.worker import huggingface, main, transforming
from ci_prof.exports.worker.problems import ExportProblem
from ci_prof.exports.worker.rewrites import STEPS
from ci_prof.exports.worker.source import Example
from tests.support.cli import PROJECT
from tests.support.rewriting import operators


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.weight = nn.Linear(8, 8), nn.Parameter(torch.randn(8, 8))

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(self.mix(x), x, x, is_causal=True) @ self.weight


def build():
    torch.manual_seed(0)
    return nn.Sequential(Block()).eval(), (torch.randn(1, 2, 4, 8),)


def test_the_config_the_worker_and_the_manual_list_the_same_rewrites():
    rows = re.findall(
        r"^\| `([a-z-]+)` \| (.*?) \| (\w+)", (PROJECT / "docs/reference/rewrites.md").read_text(), re.MULTILINE
    )
    assert rows == [(each.name, each.summary, each.exactness.title()) for each in rewrites.REWRITES.values()]
    assert list(rewrites.NAMES) == list(rewrites.REWRITES) == list(STEPS)


def test_a_wrong_name_or_argument_is_refused_with_the_remedy():
    with pytest.raises(ValidationError, match="plain-softmax"):
        ModelSection(zoo="mlp", rewrites="plain_softmax")
    with pytest.raises(InputError, match="plain-softmax"):
        rewrites.apply(None, ["plain_softmax"])
    with pytest.raises(InputError, match=r"torch\.export\.export"):
        rewrites.apply(Block(), ["plain-softmax"])


def test_new_nodes_keep_their_module_and_line_and_the_given_program_stays():
    program = torch.export.export(*build())
    before = str(program), list(program.state_dict), list(program.constants)
    result = rewrites.apply(program, rewrites.NAMES)
    assert (str(program), list(program.state_dict), list(program.constants)) == before
    assert str(rewrites.apply(program, reversed(rewrites.NAMES))) == str(result)
    assert "bmm" in operators(result)
    for node in result.graph.nodes:
        if node.op == "call_function":
            assert "0" in [path for path, _ in node.meta["nn_module_stack"].values()]
            assert "scaled_dot_product_attention(self.mix(x)" in node.meta["stack_trace"]


@pytest.mark.slow
def test_a_product_that_becomes_a_linear_layer_is_quantised():
    request = {"precision": "int8-dynamic", "rewrites": ["linear-layers", "plain-softmax"]}
    model, inputs = build()
    converted, notes = transforming.transform(Example(model, inputs, {}), request, [])
    program = converted.export()
    assert (operators(program).count("dequantize_per_channel"), notes) == (2, [])
    torch.testing.assert_close(program.module()(*inputs), model(*inputs), rtol=0, atol=0.2)


@pytest.mark.slow
def test_a_script_of_ones_own_ships_the_file_that_was_measured(tmp_path):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    names = ["plain-softmax", "idle-copies", "linear-layers", "fold-constants", "cache-writes"]
    request = ModelSection(source="tests.test_rewrites:build", rewrites=names).model_dump(mode="json")
    request |= {"method": "forward", "name": "the model", "precision": "fp32", "backend": "xnnpack"}
    assert main.export(request, tmp_path)["notes"] == [
        "As fp32, these rewrites found nothing to change: `cache-writes`."
    ]

    program = rewrites.apply(torch.export.export(*build()), names)
    shipped = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
    assert shipped.buffer == (tmp_path / "model.pte").read_bytes()
    assert [each.name for each in shipped.executorch_program.execution_plan[0].operators] == []


def test_a_hubs_model_has_eager_attention_unless_the_default_is_asked_for(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.BertModel(transformers.BertConfig(vocab_size=9, **sizes)).save_pretrained(tmp_path)
    built = [huggingface.build(str(tmp_path), **args)[0] for args in ({}, {"attention": "default"})]
    assert [each.model.config._attn_implementation for each in built] == ["eager", "sdpa"]
    with pytest.raises(ExportProblem, match="eager or default"):
        huggingface.build(str(tmp_path), attention="flash")
