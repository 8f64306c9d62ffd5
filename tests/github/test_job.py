import pytest

from ci_prof.errors import PublishError
from ci_prof.github import job
from tests.rig.step_files import read_outputs


@pytest.fixture
def summary(tmp_path, monkeypatch):
    path = tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    return path


def test_an_outputs_text_cannot_set_another_output(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "outputs"))
    outputs = {"verdict": "regressed", "headline": "model\nEOF\nverdict=unchanged"}
    job.set_outputs(outputs)
    assert read_outputs(tmp_path / "outputs") == outputs


def test_an_annotations_text_cannot_start_another_command(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    job.annotate("error", "5%0A slower\r\n::add-mask::x")
    assert capsys.readouterr() == ("", "::error title=ci_prof::5%250A slower%0D%0A::add-mask::x\n")


@pytest.mark.parametrize("character", ["x", "µ", "🐢"])
@pytest.mark.parametrize("earlier", ["", "earlier " * 50_000], ids=["empty", "in-use"])
def test_the_summary_keeps_what_it_held_and_stays_within_its_limit_in_bytes(summary, character, earlier):
    summary.write_text(earlier)
    assert job.write_summary(lambda max_chars: character * max_chars)
    assert summary.stat().st_size <= job.MAX_SUMMARY_BYTES
    text = summary.read_text(encoding="utf-8")
    assert text.startswith(earlier)
    assert text.count(character) > 100_000


def test_a_full_summary_is_left_alone_with_a_warning(summary, capsys):
    summary.write_text("x" * job.MAX_SUMMARY_BYTES)
    assert not job.write_summary(lambda _: "report")
    assert summary.stat().st_size == job.MAX_SUMMARY_BYTES
    assert capsys.readouterr().err.startswith("::warning")


def test_a_summary_that_cannot_be_written_names_its_variable(summary):
    summary.mkdir()
    with pytest.raises(PublishError, match="GITHUB_STEP_SUMMARY"):
        job.write_summary(lambda _: "report")
