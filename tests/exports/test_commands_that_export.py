"""Models that come from the user's own `command`."""

import json
from pathlib import Path

import pytest

from tests.support.cli import processes_mentioning, wait_until


def configure(repository, model, **others):
    repository.commit({"ci_prof.yaml": json.dumps({"models": {"m": model}, **others})})


def test_a_command_hands_over_its_program_inputs_reference_and_etrecord(repository, models):
    command = f"""
        cp {models}/fast.pte "$CI_PROF_OUTPUT/shipped.pte"
        cp {models}/fast.input.npy "$CI_PROF_OUTPUT/input0.npy"
        cp {models}/fast.output.npy "$CI_PROF_OUTPUT/output0.npy"
        echo "$CI_PROF_PRECISION $CI_PROF_BACKEND $CI_PROF_SEED $CI_PROF_SIDE" > "$CI_PROF_OUTPUT/shipped.etrecord"
    """
    configure(repository, {"command": command, "precision": "fp16", "seed": 7})
    outcome = repository.run("run", "--budget", "1ms", "--json", code=0)
    assert outcome.case["outputs"][0]["outcome"] == "agrees"
    (etrecord,) = Path(outcome.json["run_folder"]).glob("models/*/model.etrecord")
    assert etrecord.read_text() == "fp16 xnnpack 7 head\n"


def test_a_command_may_write_where_it_always_does(repository, models):
    configure(repository, {"command": f"mkdir -p out && cp {models}/fast.pte out/m.pte", "pte": "out/m.pte"})
    (model,) = repository.run("export", "--json", code=0).json["models"]
    assert Path(model["path"]).read_bytes() == (models / "fast.pte").read_bytes()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"command": "echo out of cheese >&2; exit 4"}, "exited with code 4. Fix it.\n  | out of cheese"),
        ({"command": "false | cat"}, "exited with code 1"),
        ({"command": "exit 0"}, "left 0 .pte files in $CI_PROF_OUTPUT"),
        ({"command": "exit 0", "pte": "stale.pte"}, "did not write stale.pte. The file there is from an earlier run."),
    ],
)
def test_a_command_that_ships_nothing_new_fails(repository, models, model, message):
    repository.write({"stale.pte": models / "fast.pte"})
    configure(repository, model)
    assert message in repository.run("export", code=3).stdout


def test_a_command_that_hangs_is_ended(repository, tmp_path):
    configure(repository, {"command": f"sh -c 'sleep 600; : {tmp_path}-hang'"}, export_timeout="300ms")
    assert "did not finish within 0.3 s" in repository.run("export", code=3).stdout
    assert wait_until(lambda: not processes_mentioning(f"{tmp_path}-hang"))
