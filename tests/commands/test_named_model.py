import logging
from pathlib import Path

import pytest

from ci_prof import progress
from ci_prof.commands import named_model
from ci_prof.commands.direct import FileOptions
from ci_prof.errors import InputError
from ci_prof.pipeline.options import Options

CONFIG = """
models:
  encoder: {zoo: encoder, precision: [fp32, int8]}
  other: zoo:mlp
targets: {emulator: {kind: qemu}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "ci_prof.yaml").write_text(CONFIG)
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "net.onnx").write_bytes(b"graph")
    monkeypatch.chdir(tmp_path)


def test_a_model_or_a_case_of_the_config_keeps_its_settings() -> None:
    model, case = (named_model.resolve(word, Options()) for word in ("encoder", "encoder.int8.emulator"))
    assert list(model.project.config.models) == list(case.project.config.models) == ["encoder"]
    assert model.section.precision == ("fp32", "int8")
    assert (model.only, case.only) == ((), ("encoder.int8.emulator",))


def test_a_file_runs_here_unless_a_target_of_the_config_is_named() -> None:
    here = named_model.resolve("models/net.onnx", Options(), FileOptions(dims={"batch": 2}))
    assert (here.name, here.file, here.section.args) == ("net", Path("models/net.onnx"), {"batch": 2})
    assert list(here.project.config.targets) == ["local"]
    assert "emulator" in named_model.resolve("zoo:mlp", Options(target="emulator")).project.config.targets


def test_a_name_is_never_taken_for_the_hubs_without_saying_so(caplog: pytest.LogCaptureFixture) -> None:
    with caplog.at_level(logging.INFO, progress.logger.name):
        assert named_model.resolve("huggingface:gpt2", Options()).section.huggingface == "gpt2"
        assert not caplog.messages
        assert named_model.resolve("microsoft/resnet-50", Options()).name == "resnet-50"
    assert "taken from Hugging Face's hub" in caplog.text


@pytest.mark.parametrize(
    ("word", "told"),
    [
        ("encodr", "Did you mean 'encoder'"),
        ("models/net", "Did you mean 'models/net.onnx'"),
        ("modles/net.onnx", "modles/net.onnx"),
        ("weights/net.safetensors", "no model that ci_prof can run"),
        ("zoo:mpl", "Did you mean 'mlp'"),
        ("models", "is a folder"),
    ],
)
def test_a_mistyped_name_is_explained(word: str, told: str) -> None:
    with pytest.raises(InputError, match=told):
        named_model.resolve(word, Options())
