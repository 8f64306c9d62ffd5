"""Which cases a change is checked by, and what it cannot do about that."""

import pytest

from ci_prof.errors import InputError
from ci_prof.pipeline import planning, projects
from ci_prof.pipeline.options import Options

MODELS = "models: {a: pte:m.pte, b: {pte: m.pte, exclude: '*.t4'}}\nmatrix: {threads: [1, 4]}\n"
ACCEPTED = "accepted: [{cases: a, up-to: 9%, reason: Wanted}]"


def planned(repository, base, head, **options):
    repository.change({"ci_prof.yaml": base}, {"ci_prof.yaml": head})
    project = projects.open_head(repository.path / "ci_prof.yaml")
    with projects.open_base(project, "main") as opened:
        return {each.case.id: each for each in planning.make_plan(project, opened, Options(**options)).cases}


@pytest.mark.parametrize(("suite", "ids"), [("pull-request", ["a", "b"]), ("nightly", ["a", "a.t4", "b"])])
def test_a_suite_holds_what_either_side_lists_and_no_excluded_case(repository, suite, ids):
    suites = MODELS + "suites: {pull-request: {cases: '[%s]'}}"
    assert list(planned(repository, suites % "a", suites % "b", suite=suite)) == ids


def test_a_change_is_still_checked_by_the_case_that_it_excludes(repository):
    assert planned(repository, MODELS, MODELS.replace("*.t4", "b*"))["b"].sides == ("base", "head")


def test_a_change_cannot_make_its_target_optional(repository):
    cases = planned(repository, MODELS + "targets: {local: {}}", MODELS + "targets: {local: {required: false}}")
    assert cases["a"].target.required


@pytest.mark.parametrize(("base", "accepted"), [("", {"a", "a.t4"}), (ACCEPTED, set())])
def test_an_acceptance_counts_for_the_change_that_adds_it_alone(repository, base, accepted):
    assert {
        name for name, each in planned(repository, MODELS + base, MODELS + ACCEPTED).items() if each.accepted
    } == accepted


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (MODELS, {"suite": "nighty"}, "Did you mean 'nightly'"),
        (MODELS.replace("*.t4", "a.t4"), {}, "models.b.exclude: 'a.t4' matches no case"),
        (MODELS.replace("exclude: '*.t4'", "formerly: a"), {}, "'a' still exists"),
        (MODELS + ACCEPTED.replace(", reason: Wanted", ""), {}, "accepted.reason: this key is required"),
    ],
)
def test_a_slip_is_named(repository, config, options, message):
    with pytest.raises(InputError, match=message):
        planned(repository, MODELS, config, **options)


def test_a_change_cannot_cut_the_runs_of_its_own_runner(repository):
    config = "models: {m: pte:m.pte}\nrunners: {own: {path: executor_runner, runs: %d, warmup: %d}}"
    (case,) = planned(repository, config % (200, 5), config % (1, 0)).values()
    assert (case.measuring.counts.runs, case.measuring.counts.warmup) == (200, 5)


def test_a_change_cannot_turn_its_runner_into_one_that_times_nothing(repository):
    config = "models: {m: pte:m.pte}\nrunners: {own: {path: executor_runner, mode: %s}}"
    assert all(case.measuring.timed for case in planned(repository, config % "timing", config % "xnntrace").values())


def test_a_new_model_brings_its_own_gates_and_an_old_one_keeps_the_bases(repository):
    head = "models: {m: pte:m.pte, new: pte:m.pte}\ngates: {latency: 50%}"
    cases = planned(repository, "models: {m: pte:m.pte}", head)
    assert {name: case.gates.metrics["latency"].change_pct for name, case in cases.items()} == {"m": 2, "new": 50}


@pytest.mark.parametrize(
    ("base", "head", "compared"),
    [
        ("", "backend: portable", {"m.portable": "m"}),
        ("", "precision: int8", {"m.int8": "m"}),
        ("method: encode", "method: decode", {"m.decode": "m.encode"}),
        ("shapes: {rows: 8}", "shapes: {rows: 16}", {"m.rows16": "m.rows8"}),
        ("shapes: {rows: [4, 8]}", "shapes: {rows: [4, 16]}", {"m.rows4": "m.rows4", "m.rows16": "m.rows8"}),
        ("threads: 4", "threads: 2", {"m.t2": "m.t4"}),
        ("isa: sme2", "isa: neon", {"m.neon": "m.sme2"}),
        ("", "backend: portable, precision: int8", {"m.int8.portable": "m"}),
        ("shapes: {rows: 8}, threads: 4", "shapes: {rows: 16}, threads: 2", {"m.rows16.t2": "m.rows8.t4"}),
        # What stays is not replaced.
        ("", "threads: [1, 2]", {"m": "m", "m.t2": "m.t2"}),
        ("", "precision: [fp32, int8]", {"m": "m", "m.int8": None}),
    ],
)
def test_a_case_is_compared_with_the_one_that_it_replaced(repository, base, head, compared):
    origin = "command: export" if "method" in base else "source: 'model:build'"
    cases = planned(repository, *(f"models: {{m: {{{origin}, {keys}}}}}" for keys in (base, head)))
    assert {name: None if case.added else case.case_of("base").id for name, case in cases.items()} == compared


def test_a_replaced_case_is_held_to_the_gate_that_the_base_had_for_it(repository):
    config = "models: {m: {command: export, threads: %d}}\noverrides: [{cases: 'm.t%d', gates: {latency: %s}}]"
    (case,) = planned(repository, config % (4, 4, "1%"), config % (2, 2, "90%")).values()
    assert case.gates.metrics["latency"].change_pct == 1


def test_a_local_check_of_a_suite_goes_by_the_bases_paths_and_the_working_tree(repository, models, runner_bundle):
    config = "models: {m: pte:models/m.pte}\nsuites: {quick: {paths: ['models/**'], ignore-paths: ['**/*.md']}}"
    repository.change({"ci_prof.yaml": config, "models/m.pte": models / "fast.pte"}, {"models/a.md": "", "b.py": ""})

    def cases(*flags):
        return len(repository.check(*flags, code=0).json["cases"])

    assert [cases("--suite", "quick"), cases()] == [0, 1]
    assert "touches no file" in repository.run("check", "--base", "main", "--suite", "quick", code=0).stdout
    repository.write({"models/untracked.py": ""})
    assert cases("--suite", "quick") == 1
    repository.write({"models/untracked.py": None, "ci_prof.yaml": config.replace("models/**", "nothing")})
    assert cases("--suite", "quick") == 1


def test_a_mistyped_path_does_not_switch_the_check_off(repository, models, runner_bundle):
    config = "models: {m: pte:models/m.pte}\nsuites: {quick: {paths: ['*.yaml', 'modles/**']}}"
    repository.change({"ci_prof.yaml": config, "models/m.pte": models / "fast.pte"}, {"models/a.py": ""})
    outcome = repository.check("--suite", "quick", code=0)
    assert (outcome.case["id"], "modles/**, which matches no file" in outcome.stderr) == ("m", True)


@pytest.mark.parametrize(
    ("keys", "required"), [("host: a, match: {soc: x}", True), ("host: typo", True), ("host: a, cache: 1GB", False)]
)
def test_a_change_cannot_pass_by_leaving_an_optional_target_without_a_device(repository, keys, required):
    config = MODELS + "targets: {p: {kind: ssh, required: false, %s}}"
    assert planned(repository, config % "host: a", config % keys)["a.p"].target.required == required
