"""Real exports. Most call the worker in this process, which saves importing torch for each."""

import json
import sys
import types
from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn

from ci_prof.config.models import ModelSection, ZooName
from ci_prof.errors import InputError
from ci_prof.exports.worker import huggingface, main, zoo
from ci_prof.exports.worker.precision import convert
from ci_prof.exports.worker.problems import ExportProblem
from ci_prof.exports.worker.source import Example
from ci_prof.models import artifact
from ci_prof.models.uses import Use
from ci_prof.records.cases import Precision
from ci_prof.runtimes.executorch import origins, packing, pte, source_map
from tests.support.cli import PROJECT, ci_prof


@pytest.fixture
def export(tmp_path, monkeypatch):
    def exported(builder=None, precision="fp32", backend="xnnpack", **others):
        monkeypatch.setitem(sys.modules, "users_code", types.SimpleNamespace(build=builder))
        request = ModelSection(zoo="linear").model_dump(mode="json")
        request |= {"source": builder and "users_code:build", "zoo": None, "method": "forward", "name": "the model"}
        request |= {"keep_etrecord": True}
        folder = tmp_path / f"{precision}-{backend}"
        folder.mkdir()
        notes = main.export(request | {"precision": precision, "backend": backend} | others, folder)["notes"]
        return folder, notes

    return exported


def run_against_eager(folder, precision="fp32"):
    """Measures the exported files as a ready model, and returns the case."""
    model = {"pte": "model.pte", "precision": precision}
    model |= {f"{role}s": sorted(path.name for path in folder.glob(f"{role}*.npy")) for role in ("input", "output")}
    (folder / "ci_prof.yaml").write_text(json.dumps({"models": {"m": model}}))
    case = ci_prof("run", "--json", "--budget", "100ms", cwd=folder, code=0).case
    assert [(check["against"], check["outcome"]) for check in case["outputs"]] == [("reference", "agrees")]
    return case


# The size of the weights against fp32's, and the least error that shows that the arithmetic really is coarser.
EXPECTED = {
    "fp32": (1, 0),
    "fp16": (1 / 2, 0.005),
    "int8": (1 / 4, 0.1),
    "int8-tensor": (1 / 4, 0.1),
    "int8-dynamic": (1 / 4, 0.1),
    "int4": (1 / 8, 2),
    "int4-channel": (1 / 8, 2),
}


@pytest.mark.parametrize("precision", get_args(Precision))
def test_each_precision_shrinks_the_weights_stays_delegated_and_agrees_with_eager(export, precision):
    folder, notes = export(zoo="mlp", args={"layers": 2, "width": 512, "rows": 4}, precision=precision)
    fraction, least_error_pct = EXPECTED[precision]
    assert (folder / "model.pte").stat().st_size == pytest.approx(2 * 512 * 512 * 4 * fraction, rel=0.25)
    assert pte.read_method(folder / "model.pte", "forward", "").portable_operators == {}
    assert run_against_eager(folder, precision)["outputs"][0]["error_pct"] >= least_error_pct
    assert (folder / "model.etrecord").exists() != bool(notes)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_portable_backend_has_no_delegate(export, precision):
    folder, _ = export(zoo="toy_cnn", args={"size": 16}, backend="portable", precision=precision)
    method = pte.read_method(folder / "model.pte", "forward", "")
    assert (method.delegate_calls, method.portable_operators["convolution.out"]) == (0, 3)
    run_against_eager(folder, precision)


def test_half_precision_leaves_integer_and_boolean_inputs_alone(export):
    folder, _ = export(zoo="encoder", args={"layers": 1, "width": 32, "tokens": 8}, precision="fp16")
    assert [np.load(folder / f"input{index}.npy").dtype for index in (0, 1)] == [np.int64, np.bool_]
    run_against_eager(folder, "fp16")


class Awkward(nn.Module):
    """Keyword and scalar inputs, a changed input, a counter and nested outputs."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x, scale, extra):
        self.calls += 1
        x.add_(1)
        return {"sum": x * scale + self.calls, "rest": [extra["y"].argmax(), x.to(torch.bfloat16)]}


def test_awkward_signatures_keep_their_inputs_and_eager_outputs(export):
    folder, _ = export(lambda: (Awkward(), {"x": torch.randn(4), "scale": 2.5, "extra": {"y": torch.randn(3)}}))
    before, after = np.load(folder / "input0.npy"), np.load(folder / "output0.npy")
    assert after == pytest.approx(before + 1)
    run_against_eager(folder)


def test_a_failed_etrecord_costs_only_the_etrecord(export, monkeypatch):
    from executorch.devtools.etrecord import ETRecord

    monkeypatch.setattr(ETRecord, "save", lambda *_: 1 / 0)
    folder, notes = export(zoo="linear")
    assert "ZeroDivisionError" in notes[0]
    assert {path.suffix for path in folder.iterdir()} == {".pte", ".npy", ".json"}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"builder": lambda: nn.ReLU()}, r"returned a ReLU\. Name a function that returns \(module, example_inputs\)"),
        ({"source": "no_such.module:build"}, "There is no module 'no_such.module'"),
        ({"source": "users_code:biuld"}, "Did you mean 'build'"),
        ({"zoo": "mlp", "args": {"depth": 3}}, "unexpected keyword argument 'depth'"),
        ({"zoo": "conv_stack", "args": {"layers": 1}, "precision": "int4"}, "would still be fp32"),
        ({"zoo": "conv_stack", "args": {"layers": 1}, "precision": "int4-channel"}, "would still be fp32"),
    ],
)
def test_misuse_is_explained(export, request_, message):
    with pytest.raises(ExportProblem, match=message):
        export(**request_)


def test_the_config_knows_exactly_the_bundled_models():
    assert set(get_args(ZooName)) == set(zoo.MODELS)


@pytest.mark.slow
def test_an_export_is_reproducible_follows_its_seed_and_fails_alone(repository):
    repository.commit(
        {
            "ci_prof.yaml": """
                models:
                  broken: app:broken
                  first: app:build
                  again: {source: "app:build", args: {unused: 1}}
                  reseeded: {source: "app:build", seed: 1}
                """,
            "app.py": """\
                import torch
                def build(unused=0):
                    print("users' code may print anything")
                    return torch.nn.Linear(8, 8), torch.randn(2, 8)
                def broken():
                    raise ValueError("no checkpoint")
                """,
        }
    )
    exported = {model["id"]: model for model in repository.run("export", "--json", code=3).json["models"]}
    # An artifact's folder is named by the digests of its program, inputs and outputs.
    assert exported["first"]["path"] == exported["again"]["path"] != exported["reseeded"]["path"]
    assert exported["broken"]["failure"]["evidence"] == (
        'app.py:6: raise ValueError("no checkpoint")\nValueError: no checkpoint'
    )


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1))
        self.norm, self.last = nn.GroupNorm(2, 8), nn.Linear(14, 14)

    def forward(self, x):
        x = self.norm(self.stem(x))
        return self.last(x).softmax(-1)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_operators_get_their_module_and_line_from_the_graph_and_from_an_etrecord_alike(export, precision):
    folder, _ = export(lambda: (Block(), torch.randn(1, 8, 16, 16)), precision)
    partitions = pte.read_partitions(folder / "model.pte", "forward")
    graphs = origins.from_worker(folder / "origins.json"), origins.from_etrecord(folder / "model.etrecord", "forward")
    assert source_map.build(graphs[0], partitions, PROJECT) == source_map.build(graphs[1], partitions, PROJECT)
    with pytest.raises(InputError, match="another program"):
        source_map.build(graphs[1], {7: ()}, PROJECT)

    (folder / "ci_prof.yaml").write_text("models: {m: {pte: model.pte, etrecord: model.etrecord}}")
    ran = ci_prof("run", "--json", "--budget", "100ms", "--output", "run", cwd=folder, code=0).case["operators"]
    call = Block.forward.__code__.co_firstlineno + 1
    sources = [each["source"] for each in ran if each["category"] in ("Convolution", "GEMM")]
    assert [(each["module"], each["line"] - call) for each in sources] == [("stem.0", 0), ("stem.2", 0), ("last", 1)]
    assert {each["source"]["file"] for each in ran if each["kind"] == "portable"} == {"exports/test_worker.py"}

    def convolution(*more):
        trace = folder / "run/cases/m/head.etdump"
        rows = ci_prof(
            "analyze", trace, "--etrecord", folder / "model.etrecord", "--json", *more, cwd=PROJECT, code=0
        ).json
        return next(each["source"] for each in rows["operators"] if each["category"] == "Convolution")

    assert convolution()["partition"][0] == "stem.0"
    assert convolution("--model", folder / "model.pte")["file"] == "tests/exports/test_worker.py"


def test_a_file_that_is_no_etrecord_costs_only_the_sources(models, tmp_path):
    (tmp_path / "packed").mkdir()
    packed = packing.pack(
        artifact.ModelFiles(models / "fast.pte", "m", etrecord=models / "fast.pte"), Use(), tmp_path / "packed"
    )
    assert "is not a whole ETRecord" in packed.notes[0]


def test_a_hugging_face_model_exports_with_made_up_inputs_and_an_unknown_one_is_named(export, tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).save_pretrained(tmp_path / "bert")
    folder, _ = export(precision="int8-dynamic", huggingface=str(tmp_path / "bert"), args={"tokens": 6})
    assert np.load(folder / "output0.npy").shape == (1, 6, 16)
    run_against_eager(folder, "int8-dynamic")
    with pytest.raises(ExportProblem, match="Could not load"):
        export(huggingface=str(tmp_path), backend="portable")


@pytest.mark.slow
def test_calibration_and_samples_show_a_loss_and_its_first_layer(repository):
    source = """
        import torch
        from torch import nn

        def build():
            return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 5)), torch.zeros(1, 16)

        def held_out():
            yield from torch.randn(60, 16)

        def calibration():
            yield from {scale} * torch.randn(20, 16)
    """
    model = {"source": "m:build", "precision": "int8", "samples": "m:held_out", "calibration": "m:calibration"}
    config = {"models": {"m": model | {"accuracy": "top1"}}, "measure": {"budget": "0.1s"}}
    base = {"ci_prof.yaml": json.dumps(config), "m.py": source.format(scale=1)}
    repository.change(base, {"m.py": source.format(scale=255)})
    case = repository.run("check", "--base", "main", "--json", code=1).case
    assert (case["reason"].startswith("top-1 agreement fell"), case["samples"]["truth"]) == (True, "eager")
    assert (case["divergence"]["operator"], case["divergence"]["source"]["module"]) == ("Linear", "0")


@pytest.mark.slow
def test_gpt2s_layers_are_quantised_and_weights_that_stay_are_told():
    from transformers.pytorch_utils import Conv1D

    def quantised(rows):
        example = Example(nn.Sequential(nn.Embedding(rows, 64), Conv1D(32, 64)), (torch.tensor([[1, 2]]),), {})
        before = example.run_eagerly().outputs[0]
        converted, notes = convert(example, {"precision": "int8-dynamic"}, [])
        assert torch.allclose(converted.run_eagerly().outputs[0], before, atol=0.02)
        return notes

    assert (quantised(8), "75% of the weights stay unquantised" in quantised(96)[0]) == ([], True)


@pytest.mark.slow
def test_a_picture_has_the_size_that_its_preprocessor_gives(tmp_path):
    for settings, size in (
        ({"size": {"height": 40, "width": 56}}, (40, 56)),
        ({"size": 64, "crop_size": 48}, (48, 48)),
    ):
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
        assert huggingface._picture_size(str(tmp_path), None, None) == size
