"""What the views of a tuning say."""

from ci_prof.records.base import Failure
from ci_prof.records.cases import Case
from ci_prof.records.tuning import Candidate, Fidelity, Recipe, TuningResult
from ci_prof.report import tuning_pages
from tests.support.cli import PROJECT, ci_prof

ORIGINAL = Candidate(
    name="original", recipe=Recipe(), change_pct=0, latency_ns=1e7, accurate=True, accuracy=Fidelity(state="original")
)


def result(*others, **fields):
    known = {"best": "original", "outcome": "nothing-faster", "model": "m", "measure": "latency", "time_s": 60}
    return TuningResult(**known | fields, candidates=(ORIGINAL, *others), case=Case(id="m", model="m"), took_s=5)


def test_a_quantised_model_without_samples_is_said_to_be_unchecked():
    right = Fidelity(state="unchecked", output_error_pct=1.5)
    quantised = Candidate(
        name="int8", recipe=Recipe(precision="int8"), change_pct=-50, speed="improved", accuracy=right
    )
    text = tuning_pages.as_markdown(result(quantised, checked_on="generated"))
    assert "nothing accurate enough is surely faster" in text
    assert "int8 gives -50.0%, but its accuracy is not checked: a made-up input cannot show that" in text


def test_a_search_that_was_cut_short_does_not_claim_that_nothing_is_faster():
    unchecked = Fidelity(state="unchecked", output_error_pct=1.5)
    tried = Candidate(name="int8", recipe=Recipe(), change_pct=0, accuracy=unchecked)
    text = tuning_pages.as_markdown(result(tried, out_of_time=True))
    assert ("the time ran out before a faster candidate was found" in text, "surely faster" in text) == (True, False)


def test_users_text_stays_text():
    hostile = "<script>alert(1)</script> [a](b) @everyone"
    failure = Failure(kind="export-failed", message=hostile, evidence=hostile, exit_code=3)
    found = result(Candidate(name="int8", recipe=Recipe(), failure=failure), model=hostile, notes=[hostile])
    assert "<script>" not in tuning_pages.as_html(found.replace(config_lines=hostile))
    assert not any(markup in tuning_pages.as_markdown(found) for markup in ("<script>", "[a](b)", "@everyone"))


def test_the_example_is_the_report_of_its_stored_tuning(tmp_path):
    ci_prof("report", PROJECT / "reports/tuning.json", "--output", tmp_path / "views", code=0)
    for ending in ("md", "html"):
        stored = (PROJECT / f"reports/tuning.{ending}").read_text()
        assert (tmp_path / f"views/report.{ending}").read_text() == stored, "run `make generated`"
