import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from ci_prof.config import loader
from ci_prof.config.json_schema import json_schema
from ci_prof.errors import ConfigError, InputError
from tests.support.cli import PROJECT

PLAIN = "models:\n  café:\n    source: app:build\n    precision: [int8]\ngates:\n  latency: 3%\nreport_only: true\n"


@pytest.fixture
def load(tmp_path):
    def from_content(content):
        (tmp_path / "ci_prof.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return loader.load(tmp_path / "ci_prof.yaml", "ci_prof.yaml")

    return from_content


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        "---\n" + PLAIN + "...\n",
        PLAIN.replace("[int8]", "INT8"),
        PLAIN.replace("3%", "3.0 %"),
        PLAIN.replace("3%", "{change: 3%}"),
        PLAIN.replace("true", "on"),
        PLAIN + "matrix:\n",
        json.dumps(YAML(typ="safe").load(PLAIN), indent="\t"),
    ],
)
def test_ordinary_ways_to_save_a_config_mean_the_same(load, saved):
    assert load(saved) == load(PLAIN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models:\n  a: zoo:mlp\ngate: {}", "ci_prof.yaml:3: gate: unknown key. Did you mean 'gates'?"),
        (
            "models:\n  a:\n    zoo: mlp\n    precison: int8",
            ":4: models.a.precison: unknown key. Did you mean 'precision'?",
        ),
        (
            "models:\n  a:\n    zoo: mlp\n    precision:\n    - fp32\n    - fp61",
            ":6: models.a.precision: 'fp61' is not",
        ),
        ("models:\n  a: zoo:toycnn", ":2: models.a.zoo: 'toycnn' is not known here. Did you mean 'toy_cnn'?"),
        ("models:\n  a: models/a.tflite", "Put a ready model under `tflite`."),
        ("models:\n  a:\n    zoo: mlp\n    full_delegation: true", ":4: models.a.full_delegation: this key is a gate."),
        ("models:\n  a: tflite:a.tflite\nlitert: 2.4", "Write all three numbers, such as 2.4.1."),
        ("models:\n  a: app/models.py", ":2: models.a.source: 'app/models.py' is not module:function"),
        ("models:\n  a: {}", ":2: models.a: say where the model comes from"),
        ("models:\n  a:\n    zoo: mlp\n    pte: x.pte", ":4: models.a.pte: the model already comes from `zoo`"),
        ("models:\n  a:\n    zoo: mlp\n    inputs: x.npy", ":4: models.a.inputs: this key goes with `pte`"),
        ("models:\n  a: {pte: a.pte, precision: [fp32, int8]}", "a ready file has one precision"),
        ("models:\n  a: zoo:mlp\n  a: zoo:linear", ":3: models.a: this key is on line 2 too"),
        ("models:\n  a b: zoo:mlp\n  A_b: zoo:mlp", ":3: models.A_b: its case 'A_b' has the same id as one of 'a b'"),
        ("models:\n  a: {zoo: mlp, targets: locl}", "no target 'locl'. Did you mean 'local'?"),
        ("models: {a: zoo:mlp}\ngates: {latency: 0.02}", ":2: gates.latency: '0.02' has no unit"),
        ("models: {a: zoo:mlp}\ngates: {size: 5ms}", "'5ms' is not a size"),
        ("models: {a: zoo:mlp}\ngates: {latency: -2%}", "'-2%' is negative"),
        (
            "models: {a: zoo:mlp}\nmatrix: {threads: [0]}",
            ":2: matrix.threads: '0' should be greater than or equal to 1",
        ),
        ("models: {a: zoo:mlp}\nmatrix: {threads: []}", ":2: matrix.threads: this is empty"),
        ("models: {a: zoo:mlp}\nexecutorch: 1.5", "Write all three numbers"),
        ("models: {a: zoo:mlp}\nfail_on: inconclusve", "Did you mean 'inconclusive'?"),
        ("models: {a: zoo:mlp}\noverrides:\n- {cases: b*, gates: {}}", ":3: overrides.cases: 'b*' matches no case"),
        ("models:\n\ta: zoo:mlp", ":2: this is not valid YAML. Indent with spaces"),
        ("models:\u00a0x\ngates: {}", "no-break spaces"),
        ("```yaml\nmodels: {a: zoo:mlp}\n```", "Remove the ``` lines"),
        ("models: [a", ":1: this is not valid YAML"),
        ("models:\n- a", ":1: models: expected keys and values"),
        ("# nothing yet", ":1: models: this key is required"),
        ("models: !!python/object:os.system x", "not valid YAML"),
        ("models:\n  é: zoo:mlp".encode("latin-1"), ":2: the config is not UTF-8"),
    ],
)
def test_errors_give_file_line_and_remedy(load, text, message):
    with pytest.raises(InputError) as caught:
        load(text)
    assert message in caught.value.message


def test_every_error_is_reported_at_once(load):
    with pytest.raises(ConfigError) as caught:
        load("models:\n  a: zoo:nope\n  b: {zoo: mlp, threads: [x]}\n")
    assert [line.split(": ")[0] for line in caught.value.message.splitlines()] == ["ci_prof.yaml:2", "ci_prof.yaml:3"]


LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LAUGHS, "aliases expand"),
        ("models: &loop [*loop]", "aliases expand"),
        ("models: " + "[" * 5000 + "]" * 5000, "nests more than 32"),
        ("#" * 300_000, "the limit is 262,144"),
        (f"models: {{a: zoo:mlp, b: zoo:mlp}}\nmatrix: {{threads: {list(range(1, 257))}, "
         "precision: [fp32, fp16, int8, int4]}", "more than 2,000 cases"),
        ("a: [" + "1," * 120_000 + "]", "more than 100,000 values or lines"),
        (f"models: {{a: {{zoo: mlp, formerly: {list('bcdefghijklm')}}}}}", "more than 10 entries"),
    ],
    ids=["aliases", "cycle", "depth", "size", "matrix", "values", "names"],
)  # fmt: skip
def test_limits_are_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_anchors_and_merges_share_settings(load):
    config = load("models:\n  a: &shared {zoo: mlp, seed: 3}\n  b: {<<: *shared, seed: 4}")
    assert (config.models["b"].zoo, config.models["b"].seed) == ("mlp", 4)


def test_the_config_is_found_from_a_subfolder_but_not_outside_the_repository(repository):
    repository.write({"../ci_prof.yaml": "x", "src/deep/file": "x"})
    assert loader.find(repository.path / "src/deep") is None
    repository.write({"ci_prof.yml": "x"})
    assert loader.find(repository.path / "src/deep") == repository.path / "ci_prof.yml"


def test_the_committed_schema_is_the_generated_one():
    assert json.loads((PROJECT / "configs/ci_prof.schema.json").read_text()) == json_schema(), "run `make generated`"


@pytest.mark.parametrize("path", [*(PROJECT / "configs").glob("*.yaml"), PROJECT / "ci_prof/config/starter.yaml"])
def test_examples_satisfy_both_the_types_and_the_schema(path):
    assert loader.load(path).models
    jsonschema.validate(YAML(typ="safe").load(path), json_schema())


@pytest.mark.parametrize("wrong", [{"gate": {}}, {"matrix": {"precision": "fp61"}}, {"measure": {"budget": "soon"}}])
def test_the_schema_rejects_what_the_types_reject(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"models": {"a": "zoo:mlp"}} | wrong, json_schema())
