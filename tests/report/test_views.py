import csv
import json

import pytest

from ci_prof import frames
from ci_prof.github import annotations
from ci_prof.records.comparison import Comparison
from ci_prof.report import html, markdown
from tests.support.cli import FIXTURES, PROJECT, ci_prof


def test_the_trace_lays_each_side_out_in_order_with_operators_inside_their_delegate_call(reported, hostile):
    events = json.loads((reported.path / "perfetto.json").read_text())["traceEvents"]
    assert [event["args"]["name"] for event in events if event["ph"] == "M"][:3] == ["sme2", "base", "head"]
    head = [event for event in events if event["ph"] == "X" and (event["pid"], event["tid"]) == (1, 2)]
    assert [(event["name"][:8], event["ts"], event["dur"]) for event in head] == [
        ("Delegate", 0, 600),
        ("Convolut", 0, 600),
        (hostile[:8], 600, 1000),
        ("Delegate", 1600, 400),
        ("Add (ND)", 1600, 400),
    ]
    assert head[2]["args"] == {"source": "norm at a,b.py:9"}


def test_csv_and_frames_hold_the_same_rows_and_no_cell_is_a_formula(reported, hostile):
    rows = list(csv.DictReader((reported.path / "operators.csv").open(newline="")))
    frame = frames.operators(reported.path)
    assert (len(rows), list(rows[0])) == (len(frame), list(frame.columns))
    assert (rows[1]["operator"], rows[1]["file"], frame.operator[1]) == (f"'{hostile}", "a,b.py", hostile)
    latencies = frames.comparisons(str(reported.comparison_file)).query("metric == 'latency'").set_index("case")
    assert latencies.change_pct.round().to_dict() == {"sme2": 100, "neon": 0}
    assert frames.runs(reported.path).groupby(["case", "side"]).latency_ns.median()["sme2", "head"] == pytest.approx(
        2e6, rel=0.01
    )


def test_a_line_of_the_repository_is_linked_and_annotated(reported, monkeypatch, capsys):
    comparison = Comparison.load(reported.comparison_file)
    link = f"[`a,b.py:9`](https://example.invalid/o/r/blob/{'b' * 40}/a%2Cb.py#L9)"
    assert link in markdown.render(comparison, repository_url="https://example.invalid/o/r")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    annotations.mark(comparison)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("::error title=ci_prof,file=a%2Cb.py,line=9::")
    assert "+1.00 ms (100%25 of the change in sme2, latency +100%25)" in line


def test_every_view_comes_from_the_json_alone(reported, tmp_path):
    ci_prof("report", reported.comparison_file, "--output", tmp_path / "again", code=1)
    assert all((tmp_path / "again" / path.name).read_bytes() == path.read_bytes() for path in reported.views)


@pytest.mark.parametrize(
    "stored",
    sorted(set(PROJECT.glob("reports/*.json")) - {PROJECT / "reports/tuning.json"}),
    ids=lambda path: path.stem,
)
def test_the_examples_are_the_reports_of_their_stored_runs(stored):
    comparison = Comparison.load(stored)
    for suffix, view in ((".md", markdown), (".html", html)):
        assert stored.with_suffix(suffix).read_text() == view.render(comparison), "run `make generated`"


def test_runs_from_several_platforms_make_one_report(tmp_path):
    for name in ("pixel", "mac"):
        (tmp_path / name).symlink_to(FIXTURES / "format-1/run")
        ci_prof("report", tmp_path / name, "--output", tmp_path / "each" / name, code=1)
    said = ci_prof("report", *(tmp_path / "each" / name for name in ("pixel", "mac")), "--markdown", code=1).stdout
    assert "| Case | mac | pixel |" in said
    assert "`classifier.pixel`" in said
    assert (
        "would be overwritten" in ci_prof("report", tmp_path / "each/mac", "--output", tmp_path / "mac", code=2).stderr
    )


def test_a_repositorys_template_extends_ours_and_a_broken_one_loses_no_report(reported, repository):
    own = '{% extends "report.md.j2" %}{% block footer %}See {{ notable[0].id | code }}.{% endblock %}'
    repository.write({markdown.OWN_TEMPLATE: own})
    said = repository.run("report", reported.path, "--markdown", code=1).stdout
    assert said.startswith("### 🔴 Regressed")
    assert said.endswith("See `sme2`.")

    repository.write({markdown.OWN_TEMPLATE: "\n{{ comparison.nothing"})
    fallen_back = repository.run("report", reported.path, "--markdown", code=1)
    assert "report.md.j2:2:" in fallen_back.stderr
    assert "To reproduce" in fallen_back.stdout
    assert (
        "Fix the template"
        in repository.run("report", reported.path, "--template", markdown.OWN_TEMPLATE, code=2).stderr
    )
