"""The kit's JSON as a config of ours."""

import json

import pytest

from ci_prof.config import cases, loader
from ci_prof.errors import ConfigError


def parse(*experiments, model="out_m/artifacts/m.pte", **keys):
    return loader.parse(json.dumps({"model": model, "experiments": experiments, **keys}), "kit.json")


def test_aliases_and_masks_mean_what_the_guide_says():
    config = parse(
        {"name": "a", "quiet_runner": "/r", "num_runs": 7, "num_threads": 4, "cpu_affinity": "80", "_why": ""}
    )
    runner = config.runners["a"]
    assert (runner.path, runner.runs, runner.warmup, runner.threads, runner.cores) == ("/r", 7, 10, (4,), "7")
    assert [case.threads for case in cases.expand(config)] == [4]


@pytest.mark.parametrize(
    ("model", "output"), [("out_m/artifacts/m.pte", "out_m"), ("out_m/x/y/m.pte", "out_m"), ("x/m.pte", "x")]
)
def test_the_output_root_is_derived_from_the_model(model, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse({"name": "a", "runner_path": "r"}, model=model).output == str(tmp_path / output / "results")
    on_the_phone = parse({"name": "a"}, model=model)
    assert (on_the_phone.output, list(on_the_phone.targets)) == (str(tmp_path / output / "android"), ["adb"])


def test_runners_are_looked_for_in_the_kits_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXECUTORCH_DIR", str(tmp_path / "elsewhere"))
    for place in ("out/r", "executorch/out/r", "elsewhere/out/r"):
        (tmp_path / place).parent.mkdir(parents=True)
        (tmp_path / place).touch()
        assert parse({"name": "a", "runner_path": "out/r"}).runners["a"].path == str(tmp_path / place)


@pytest.mark.parametrize(
    ("experiments", "keys", "said"),
    [
        ([], {}, "this is empty"),
        ([{"name": "a", "warmups": 1}], {}, "Did you mean 'warmup'"),
        ([{"name": "a", "mode": "xtrace"}], {}, "xnntrace"),
        ([{"name": "a", "runs": 1, "num_runs": 2}], {}, "another name for `runs`"),
        ([{"name": "a"}, {"name": "a"}], {}, "two experiments"),
        (
            [{"name": "a"}],
            {"analysis": {"compare_pairs": [{"baseline": {"experiment": "a"}, "candidate": {"experiment": "b"}}]}},
            "no timing experiment 'b'",
        ),
    ],
)
def test_what_the_kit_ignores_is_an_error(experiments, keys, said):
    with pytest.raises(ConfigError, match=said):
        parse(*experiments, **keys)
