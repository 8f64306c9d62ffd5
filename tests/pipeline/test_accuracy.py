"""Samples from end to end, on a small ONNX classifier."""

import json

import numpy as np
import pytest

from benchmarks.catalogue.pieces import graph, matrix
from tests.support.cli import BRIEF, ci_prof

pytestmark = pytest.mark.slow
WEIGHTS = matrix(16, 5)
INPUTS = np.random.default_rng(1).standard_normal((60, 16), np.float32)
LABELS = (INPUTS @ WEIGHTS).argmax(axis=1)
GOOD, BAD = WEIGHTS, WEIGHTS[:, [1, 0, 3, 2, 4]]
QUICK = {"gates": {"latency": "off", "load_time": "off", "peak_memory": "off"}, "measure": {"budget": "0.1s"}}
SCORER = """
    def right(outputs, label):
        return outputs[0].argmax() == label
"""


def save_model(path, weights):
    graph("(float[1, 16] x) => (float[1, 5] y) { kept = Identity(x) y = MatMul(kept, w) }", w=weights)(path)


def save_samples(folder, labelled=True):
    folder.mkdir()
    for number, (row, label) in enumerate(zip(INPUTS, LABELS, strict=True)):
        np.savez(folder / f"cat_{number:02}.npz", x=row, **({"label": label} if labelled else {}))


def config(keys=None, **others):
    model = {"onnx": "m.onnx", "samples": "data", "accuracy": "top1"} | (keys or {})
    return {"ci_prof.yaml": json.dumps({"models": {"m": model}} | QUICK | others)}


@pytest.fixture
def change(repository):
    def make(weights, base=None, head=None):
        save_samples(repository.path / "data")
        save_model(repository.path / "m.onnx", GOOD)
        repository.commit(base or config())
        repository.git("switch", "-q", "-c", "change")
        save_model(repository.path / "m.onnx", weights)
        repository.commit(head or {})

    return make


def check(repository, code, *arguments):
    run = repository.run("check", "--base", "main", "--json", "--output", "../run", *arguments, code=code)
    return run.case, (repository.path / "../run/report.md").read_text().replace("\\", "")


def test_the_comment_shows_the_fall_its_samples_and_the_first_wrong_layer(repository, change):
    change(BAD)
    case, comment = check(repository, 1)
    wrong = np.flatnonzero(LABELS != 4)
    assert f"top-1 accuracy fell from 100.0% to {100 - len(wrong) / 0.6:.1f}%" in comment.splitlines()[0]
    assert [each["name"] for each in case["samples"]["changed"]] == [f"cat_{number:02}" for number in wrong[:50]]
    assert f"| `cat_{wrong[0]:02}` | class {LABELS[wrong[0]]} |" in comment
    assert (case["divergence"]["operator"], case["divergence"]["source"]["module"]) == ("MatMul", "y")
    assert "cat_" in (repository.path / "../run/report.html").read_text()


def test_new_weights_that_are_as_accurate_pass(repository, change):
    change(GOOD * 3)
    assert "the samples decide" in check(repository, 0)[1]


def test_a_change_can_accept_its_loss(repository, change):
    change(BAD, head=config(accepted=[{"cases": "m", "accuracy": "90%", "reason": "On purpose"}]))
    assert check(repository, 0)[0]["state"] == "accepted"


def test_a_change_cannot_drop_the_rule_with_the_samples(repository, change):
    change(BAD, config(gates=QUICK["gates"] | {"outputs": "off"}), config({"samples": None, "accuracy": None}))
    assert "takes samples away" in check(repository, 3)[0]["reason"]


@pytest.mark.parametrize(("hiding", "said"), [("drop", "takes samples away"), ("relabel", "relabels samples")])
def test_against_stored_baselines_samples_cannot_hide_a_loss(hiding, said, repository):
    save_samples(repository.path / "data")
    save_model(repository.path / "m.onnx", GOOD)
    repository.commit(config())
    repository.run("baseline", "save", code=0)
    for number in np.flatnonzero(LABELS != 4):
        (path := repository.path / f"data/cat_{number:02}.npz").unlink()
        if hiding == "relabel":
            np.savez(path, x=INPUTS[number], label=(INPUTS[number] @ BAD).argmax())
    save_model(repository.path / "m.onnx", BAD)
    assert said in repository.run("run", "--json", code=3).case["reason"]


def test_the_function_that_scores_is_the_bases(repository, change):
    base = config({"accuracy": "scores:right"}) | {"scores.py": SCORER}
    change(BAD, base, {"scores.py": "def right(outputs, label):\n    return 1\n"})
    assert check(repository, 1)[0]["reason"].startswith("accuracy fell from 100.0%")


def test_a_job_that_only_measures_never_runs_the_function(repository, change):
    tell_tale = f"open({str(repository.path.parent / 'ran')!r}, 'w')"
    change(GOOD * 1.0001, config({"accuracy": "scores:right"}) | {"scores.py": tell_tale})
    for words in (("export", "--base", "main", "--output", "../run"), ("build", "../run")):
        repository.run(*words, code=0)
    assert "runs only in the job that exports" in repository.run("run", "../run", code=0).stdout
    assert not (repository.path.parent / "ran").exists()


def test_a_function_yields_samples_and_a_broken_preprocessing_is_caught(repository, change):
    source = """
        import numpy as np
        from pathlib import Path

        def held_out():
            for path in sorted(Path("data").glob("*.npz")):
                yield np.load(path)["x"][::{step}], int(np.load(path)["label"])
    """
    base = config({"samples": "data_set:held_out"}) | {"data_set.py": source.format(step=1)}
    change(GOOD, base, {"data_set.py": source.format(step=-1)})
    case, comment = check(repository, 1)
    assert (case["samples"]["other_inputs"], "matched by name" in comment) == (60, True)


def test_private_mode_names_no_sample_and_no_class(repository, change):
    change(BAD, config(private={"put": "true", "get": "true"}))
    case, _ = check(repository, 1)
    assert {each["wanted"] for each in case["samples"]["changed"]} == {None}
    shared = (
        path
        for path in repository.path.glob("../run/**/*")
        if path.is_file() and {"models", "runners"}.isdisjoint(path.parts)
    )
    assert not [path for path in shared if b"cat_" in path.read_bytes()]


def test_bisect_finds_the_commit_that_lost_accuracy(repository, change):
    change(GOOD * 2)
    save_model(repository.path / "m.onnx", BAD)
    guilty = repository.commit({})
    save_model(repository.path / "m.onnx", BAD * 2)
    repository.commit({})
    found = repository.run("bisect", "main", "HEAD", "--json").json
    assert (found["symptom"]["metric"], found["suspects"]) == ("accuracy", [guilty])


def test_under_emulation_the_rest_run_natively(repository, change, fetched):
    change(BAD, config(targets={"arm": {"kind": "qemu"}}, measure={"emulated_samples": "1ms"}))
    case, comment = check(repository, 1)
    count = case["samples"]["emulated"]
    assert (case["samples"]["paired"], case["samples"]["worse"]) == (60, (LABELS != 4).sum())
    assert f"The first {count} ran on the emulator, and the other {60 - count} ran natively" in comment


def test_on_a_phone_the_samples_run_there_and_their_labels_stay_here(tmp_path, lab):
    phone = lab.phone()
    for name, weights in (("a", GOOD), ("b", BAD)):
        save_model(tmp_path / f"{name}.onnx", weights)
    save_samples(tmp_path / "data")
    words = ("a.onnx", "b.onnx", "--samples", "data", "--accuracy", "top1", "--target", "adb", *BRIEF)
    run = ci_prof("compare", *words, "--json", cwd=tmp_path, lab=lab, code=1)
    assert run.case["samples"]["worse"] == (LABELS != 4).sum()
    sent = {path.name for path in phone.data.rglob("*.bin")}
    assert ("samples.bin" in sent, "answers.bin" in sent) == (True, False)


def compare_two_outputs(folder, order, box):
    for name, outputs, body in (("a", "yb", "Identity(x)"), ("b", order, box)):
        declared = ", ".join(f"float[1, ?] {each}" for each in outputs)
        text = f"(float[1, 16] x) => ({declared}) {{ y = MatMul(x, w) b = {body} }}"
        graph(text, w=GOOD, most=INPUTS[0].max())(folder / f"{name}.onnx")
    save_samples(folder / "elsewhere")
    (folder / "data").mkdir()
    (folder / "data/linked").symlink_to(folder / "elsewhere")
    flags = ("--samples", "data", "--accuracy", "top1", "--same-outputs", "1", *BRIEF, "--json")
    return ci_prof("compare", "a.onnx", "b.onnx", *flags, cwd=folder).case


def test_the_scored_output_is_found_by_its_name(tmp_path):
    case = compare_two_outputs(tmp_path, "by", "Identity(x)")
    assert [case["samples"][key] for key in ("output", "paired", "worse")] == ["y", 60, 0]
    assert [each["head"] for each in case["metrics"] if each["name"] == "accuracy"] == [100]


def test_an_output_that_is_not_scored_is_compared_on_every_sample(tmp_path):
    (check,) = compare_two_outputs(tmp_path, "yb", "Min(x, most)")["outputs"]
    assert (check["outcome"], "in output `b`" in check["detail"]) == ("wrong", True)


@pytest.mark.parametrize("metric", ["top1", "top2", "cosine", "kl", "next-token"])
def test_without_labels_the_base_is_the_truth(tmp_path, metric):
    for name, weights in (("a", GOOD), ("b", BAD)):
        save_model(tmp_path / f"{name}.onnx", weights)
    save_samples(tmp_path / "data", labelled=False)
    words = ("a.onnx", "b.onnx", "--samples", "data", "--accuracy", metric, *BRIEF, "--json")
    case = ci_prof("compare", *words, cwd=tmp_path, code=1).case
    (accuracy,) = (each for each in case["metrics"] if each["name"] == "accuracy")
    assert (case["samples"]["truth"], accuracy["base"], accuracy["verdict"]) == (
        "base",
        pytest.approx(100),
        "regressed",
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: np.savez(path, x=np.ones(17), label=0), "cat_07 does not fit"),
        (lambda path: np.savez(path, a=INPUTS[0], b=0), "the model takes x"),
        (lambda path: np.savez(path, x=INPUTS[0]), "cat_07 has none"),
        (lambda path: np.savez(path, x=INPUTS[0], label=5), "from 0 to 4"),
        (lambda path: np.savez(path, x=np.array([{}]), label=0), "cat_07.npz cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:99]), "cat_07.npz cannot be read"),
    ],
)
def test_a_sample_that_is_wrong_is_named(tmp_path, spoil, words):
    save_model(tmp_path / "m.onnx", GOOD)
    save_samples(tmp_path / "data")
    spoil(tmp_path / "data/cat_07.npz")
    flags = ("--samples", "data", "--accuracy", "top1", "--budget", "0.1s")
    run = ci_prof("compare", "m.onnx", "m.onnx", *flags, cwd=tmp_path, code=2)
    assert words in run.stdout + run.stderr
