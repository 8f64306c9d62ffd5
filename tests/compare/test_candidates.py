"""How a tuning reads its judged cases."""

import pytest

from ci_prof.compare import tuning
from ci_prof.records.cases import AccuracyRule
from ci_prof.records.layers import Sketch, Sketches
from ci_prof.records.results import Agreement, OutputDeviation
from ci_prof.records.samples import SampleScore, Scores
from ci_prof.records.tuning import Candidate, Fidelity, Recipe
from tests.support import records


def fidelity(scores=None, *, metric="top1", error_pct=0.01, exact=False, base_score=1):
    """The original scores `base_score` on every sample."""

    def side(digest, own):
        listed = [SampleScore(name=f"{at}", digest=f"{at}", tag="", score=each) for at, each in enumerate(own or ())]
        found = own and Scores(metric=metric, truth="eager", output="0", samples=listed, total=len(listed))
        return records.side(digest, scores=found)

    gates = records.gates().replace(accuracy=scores and AccuracyRule(metric=metric))
    planned = records.planned(pair=True, gates=gates)
    planned = planned.replace(design=records.design(1, 1, gates))
    agreement = Agreement(error_pct=error_pct, outputs=(OutputDeviation(name="0", error_pct=error_pct),))
    sides = side("a", scores and [base_score] * len(scores)), side("b", scores)
    return tuning.fidelity(records.judged(planned, records.result(*sides, base_agreement=agreement)), exact=exact)


@pytest.mark.parametrize(
    ("given", "state"),
    [
        ({"exact": True}, "same-outputs"),
        ({"exact": True, "error_pct": 3}, "wrong-outputs"),
        # However close its outputs are on one input.
        ({}, "unchecked"),
        # Fifty right answers leave room for a loss of several points.
        ({"scores": [1] * 50}, "unproven"),
        ({"scores": [1] * 50, "exact": True}, "same-outputs"),
        ({"scores": [1] * 49 + [0], "exact": True}, "unproven"),
        ({"scores": [1] * 1000}, "kept"),
        ({"scores": [1] * 30 + [0] * 20}, "lost"),
        ({"scores": [0.999, 0.998] * 10, "metric": "cosine"}, "kept"),
        ({"scores": [0.999, 0.998] * 2, "metric": "cosine"}, "unproven"),
        ({"scores": [0.099, 0.098] * 10, "metric": "cosine", "base_score": 0.1}, "unproven"),
    ],
)
def test_a_candidate_is_accurate_only_where_that_is_shown(given, state):
    found = fidelity(**given)
    assert (found.state, found.is_enough) == (state, state in ("kept", "same-outputs"))


def candidate(name, change_pct, state="kept", speed="improved", size=100, error_pct=0):
    right = Fidelity(state=state, output_error_pct=error_pct)
    figures = {"change_pct": change_pct, "size_bytes": size, "memory_bytes": 100, "speed": speed}
    return Candidate(name=name, recipe=Recipe(), accuracy=right, accurate=right.is_enough, **figures)


def test_the_leader_is_surely_faster_and_accurate_and_the_simpler_of_two_as_fast():
    passed_over = [candidate("noisy", -50, speed="inconclusive"), candidate("unproven", -60, "unproven")]
    assert tuning.leader(passed_over) is None
    sure = [candidate("slow", -10), candidate("simple", -30), candidate("elaborate", -30.5)]
    assert tuning.leader([*passed_over, *sure]).name == "simple"


def test_the_marks_go_to_the_candidates_that_nothing_beats():
    marked = tuning.with_marks(
        [
            candidate("original", 0, "original", speed=None),
            candidate("fast", -30),
            candidate("as-fast", -30.5),
            candidate("small", 20, speed="regressed", size=25, error_pct=2),
            candidate("small-and-worse", 20, speed="regressed", size=25, error_pct=5),
            candidate("fastest-unchecked", -60, "unchecked", error_pct=2),
            candidate("wrong", -90, "lost", size=1),
        ]
    )
    assert [each.name for each in marked if each.unbeaten] == ["fast", "small", "fastest-unchecked"]


def test_the_most_sensitive_layer_is_the_one_that_adds_most_error_and_not_the_one_that_has_most():
    def sketches(**layers):
        return {name: Sketch(operator=operator, values=(value,)) for name, (operator, value) in layers.items()}

    eager = sketches(a=("Conv2d", 50), norm=("BatchNorm2d", 1), b=("Linear", 1), act=("GELU", 1), c=("Linear", 1))
    exported = sketches(a=("Conv2d", 1.01), b=("Linear", 1.2), act=("GELU", 1.4), c=("Linear", 1.41))
    noted = Sketches(eager=eager, exported=exported)
    assert tuning.sensitive_layers(noted, "int4") == ["b", "c", "a"]
    assert tuning.sensitive_layers(noted, "int8") == ["b", "a", "c"]
