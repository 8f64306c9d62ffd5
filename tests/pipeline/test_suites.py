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
        (MODELS.replace("exclude: '*.t4'", "formerly: a"), {}, "'a' is in use"),
        (MODELS + ACCEPTED.replace(", reason: Wanted", ""), {}, "accepted.reason: this key is required"),
    ],
)
def test_a_slip_is_named(repository, config, options, message):
    with pytest.raises(InputError, match=message):
        planned(repository, MODELS, config, **options)
