"""The order in which a tuning tries its candidates, on a bench whose answers are given."""

from dataclasses import dataclass, field, replace

from ci_prof.commands.tuning import whole
from ci_prof.commands.tuning.search import Idea, Possibilities, Search
from ci_prof.commands.tuning.subject import Wishes
from ci_prof.commands.tuning.time_limit import OutOfTime
from ci_prof.config.rewrites import NAMES
from ci_prof.records.base import Failure
from ci_prof.records.comparison import MetricChange
from ci_prof.records.tuning import Candidate, Fidelity, Recipe
from ci_prof.runtimes.protocol import SessionChoice

EXPORTED = Possibilities(is_exported=True, takes_picture=False, has_samples=True, cores=1, session_choices=())
LAYERS = [f"layer{number}" for number in range(16)]


def measured(name, recipe, change_pct, state="kept"):
    score = MetricChange(name="accuracy", evidence="paired", base=100, head=90, change_pct=-10, threshold_pct=-1)
    right = Fidelity(state=state, score=score if state == "lost" else None)
    speed = "improved" if change_pct < 0 else "regressed" if change_pct else "unchanged"
    return Candidate(
        name=name, recipe=recipe, change_pct=change_pct, speed=speed, accuracy=right, accurate=right.is_enough
    )


@dataclass
class GivenBench:
    """An answer is a change with perhaps a state, `fails` or `too late`. Any other candidate changes nothing."""

    answers: dict
    again: dict = field(default_factory=dict)
    candidates: dict = field(default_factory=dict)
    batches: list = field(default_factory=list)
    # The rewrite that finds nothing to change.
    idle: str = "unfolded-convolutions"

    def try_all(self, ideas):
        self.batches += filter(None, [[idea.name for idea in ideas if idea.name not in self.candidates]])
        for idea in ideas:
            match self.answers.get(idea.name, [0]):
                case "too late":
                    raise OutOfTime
                case "fails":
                    failure = Failure(kind="export-failed", message="No.", exit_code=3)
                    self.candidates[idea.name] = Candidate(name=idea.name, recipe=idea.recipe, failure=failure)
                case answer:
                    applied = tuple(name for name in idea.recipe.rewrites if name != self.idle)
                    self.candidates[idea.name] = measured(idea.name, idea.recipe.replace(rewrites=applied), *answer)
        return [self.candidates[idea.name] for idea in ideas]

    def sensitive_layers(self, _idea):
        return LAYERS

    def measure_again(self, leader):
        if leader.name not in self.again:
            raise OutOfTime
        self.candidates[leader.name] = measured(leader.name, leader.recipe, self.again[leader.name])
        return self.candidates[leader.name]


def searched(answers, can=EXPORTED, idle=GivenBench.idle, **wishes):
    search = Search(GivenBench(answers, idle=idle), Idea("original", Recipe()), Wishes(time_s=1, **wishes), can)
    search.run()
    return search


def test_each_step_builds_on_the_best_so_far():
    answers = {"rewrites": [-30], "rewrites+channels-last": [5], "rewrites+int8": [-60], "rewrites+threads2": [-70]}
    search = searched(answers, replace(EXPORTED, takes_picture=True, cores=2), precisions=("int8-dynamic", "int8"))
    assert search.bench.batches == [
        ["rewrites"],
        ["rewrites+channels-last"],
        ["rewrites+threads2"],
        ["rewrites+int8-dynamic", "rewrites+int8"],
        ["rewrites+int8+threads2"],
    ]
    assert search.bench.candidates["rewrites+int8+threads2"].recipe == Recipe(
        rewrites=tuple(name for name in NAMES if name != GivenBench.idle), precision="int8", threads=2
    )


def test_a_rewrite_that_fails_does_not_cost_the_others():
    first, second, third = NAMES[:3]
    search = searched({"rewrites": "fails", first: [-5], second: "fails", third: [-9]}, idle="", precisions=())
    assert search.bench.batches == [["rewrites"], list(NAMES), [f"{first}+{third}"]]


def test_a_larger_gain_does_not_hide_a_rewrite_that_does_harm():
    search = searched({"rewrites": [-20], "safe-rewrites": [-40]}, idle="", precisions=("int8",))
    assert search.bench.batches == [["rewrites"], ["safe-rewrites"], ["safe-rewrites+int8"]]
    assert "unfolded-convolutions" not in search.bench.candidates["safe-rewrites"].recipe.rewrites


def test_no_export_is_spent_on_convolutions_that_take_hardly_any_time():
    transformer = replace(EXPORTED, takes_picture=True, convolutions_matter=False)
    search = searched({"rewrites": [-20]}, transformer, idle="", precisions=("int8",))
    assert search.bench.batches == [["rewrites"], ["rewrites+int8"]]


def test_more_sensitive_layers_are_kept_until_the_candidate_is_accurate():
    search = searched({"int8": [-60, "lost"], "int8+keep2": [-55, "lost"], "int8+keep6": [-40]}, precisions=("int8",))
    assert search.bench.candidates["int8+keep6"].recipe == Recipe(precision="int8", keep_fp32=LAYERS[:6])
    assert len(searched({"int8": [-60, "lost"], "int8+keep2": [-55]}, precisions=("int8",)).bench.batches) == 3


def test_no_layers_are_kept_for_a_candidate_that_could_not_lead():
    search = searched({"rewrites": [-30], "rewrites+int8": [-20, "lost"]}, precisions=("int8",))
    assert search.bench.batches[-1] == ["rewrites+int8"]


def test_a_ready_file_gets_session_options_and_threads_and_is_told_why_no_more():
    choices = [
        SessionChoice("half", {"h": "1"}, exact=False, lowers_precision=True),
        SessionChoice("good", {"g": "1"}),
        SessionChoice("blocks", {"b": "4"}, needs_threads=True),
    ]
    can = replace(EXPORTED, is_exported=False, cores=3, session_choices=choices)
    search = searched({"good": [-5], "good+threads3": [-50]}, can, precisions=())
    assert list(search.bench.candidates) == ["good", "good+threads2", "good+threads3", "good+threads3+blocks"]
    assert search.untried == dict.fromkeys(("rewrites", "memory-format", "precisions"), "ready-file")


def test_what_the_time_did_not_allow_is_told_apart_from_what_does_not_apply():
    search = searched({"rewrites": "too late"})
    assert (search.out_of_time, search.untried["precisions"], search.untried["threads"]) == (
        True,
        "out-of-time",
        "one-core",
    )


def test_only_a_second_measurement_makes_a_winner():
    def confirmed(**again):
        first = {name: measured(name, Recipe(), change) for name, change in (("steady", -10), ("lucky", -20))}
        outcome, winner = whole.confirm(GivenBench({}, again, first))
        return outcome, winner and (winner.name, winner.change_pct)

    assert confirmed(lucky=-5, steady=-10) == ("faster", ("lucky", -5))
    assert confirmed(lucky=0, steady=-9) == ("faster", ("steady", -9))
    assert confirmed(lucky=0, steady=0) == ("nothing-faster", None)
    assert confirmed() == ("unconfirmed", None)
