import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ci_prof.errors import ConfigError
from ci_prof.records.base import Failure
from ci_prof.records.cases import Revision
from ci_prof.records.comparison import Comparison
from ci_prof.report import markdown, telling, terminal
from tests.support import records
from tests.support.records import launches, operator, planned, result, side

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def comparison_with(text):
    """Users' text in every place that a report shows it."""
    planted = operator(text, 1e6, kind="portable", module=text, file=text, line=1)
    slower = side("b", launches(2e6), operators=(planted,), model={"portable_operators": {text: 1}})
    environment = records.ENVIRONMENT.replace(device=text)
    failure = Failure(kind="export-failed", message=f"The export of {text} failed.", evidence=text, exit_code=3)
    results = {
        "slow": result(
            side("a", operators=(operator("x", 1),)), slower, environment=environment, notes=(f"Of {text}.",)
        ),
        "broken": result(None, None, head_failure=failure),
    }
    plan = records.plan(planned("slow"), planned("broken"))
    return telling.comparison(
        plan.replace(head=Revision(label=text), notes=(text,), reproduce=("check", text)), results
    )


def structure(report):
    """The kinds of markup that a reader would get, and the text that GitHub would scan for mentions and links."""
    blocks = GITHUB.parse(report)
    inline = [child for block in blocks for child in block.children or ()]
    kinds = Counter(token.type for token in blocks + inline if token.type not in ("text", "code_inline"))
    return kinds, "\n".join(token.content for token in inline if token.type == "text")


PIECES = [*"`|*_[]()<>#@:~$!&\\\n\r -=+", "```", "1. ", "<img src=x>", "</details>", "<!--", "https://a.b", "www.a.b"]


@given(st.lists(st.sampled_from([*PIECES, "team", "12", "smile"]), min_size=1, max_size=12).map("".join))
def test_users_text_never_becomes_markup_a_mention_or_a_link(text):
    kinds, prose = structure(markdown.render(comparison_with(f"{text}x")))
    assert kinds == structure(markdown.render(comparison_with("plain")))[0]
    assert not re.search(r"@\w|(?<!\w)#\d|https://|www\.|(?<!\w):smile:", prose)


def test_a_terminal_gets_no_escape_or_workflow_command_from_users_text():
    out = terminal.console()
    with out.capture() as captured:
        terminal.show(out, comparison_with("a\n::error::b\x1b[2J[bold]"))
    assert "\x1b" not in captured.get()
    assert "[bold]" in captured.get()
    assert not [line for line in captured.get().splitlines() if line.strip().startswith("::")]


def test_the_verdict_comes_first_then_what_changed_why_and_how_to_reproduce_it():
    report = markdown.render(comparison_with("sin.out"))
    assert report.startswith(
        "### 🔴 Regressed: 1 of 2 cases, and 1 failed. See slow (latency +100%, mostly in sin.out of sin.out)\n"
    )
    places = [
        report.index(part) for part in ("| 1.00 ms | 2.00 ms | +100% |", "| `sin.out`<br>", "ci_prof check sin.out")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize("max_chars", [3_000, 20_000])
def test_a_long_report_keeps_its_gravest_cases_within_the_limit(max_chars):
    results = {f"case{i}": result(side("a"), side("b", launches(1e6 * (1 + i // 150 * i / 100)))) for i in range(300)}
    comparison = telling.comparison(records.plan(*map(planned, results)), results)
    report = markdown.render(comparison, max_chars, "https://example.invalid/run")
    assert max_chars / 2 < len(report) <= max_chars
    assert "150 of 300 cases" in report
    assert "`case299`" in report
    assert "`case0`" not in report
    assert "(https://example.invalid/run)" in report
    assert report.rstrip().endswith("</sub>")


def test_a_check_that_could_not_run_says_why():
    report = markdown.render(Comparison.of_error(ConfigError("ci_prof.yaml:3: gate: unknown key.")))
    assert report.splitlines()[:3] == [
        "### ❌ Failed: the check could not run (bad config)",
        "",
        "ci_prof.yaml:3: gate: unknown key.",
    ]


def test_a_note_that_cases_share_is_said_once():
    results = {name: result(side("a"), side("b", launches(2e6)), notes=("The phone was warm.",)) for name in "xyz"}
    comparison, out = telling.comparison(records.plan(*map(planned, results)), results), terminal.console()
    with out.capture() as captured:
        terminal.show(out, comparison)
    for report in (markdown.render(comparison), captured.get()):
        assert report.count("The phone was warm.") == 1
        assert "`x`, `y` and `z`: The phone was warm." in report


def test_identical_cases_get_one_line_unless_the_run_has_a_note():
    results = {name: result(side("a", ()), side("a", ())) for name in "xy"}
    comparison = telling.comparison(records.plan(*map(planned, results)), results)
    assert markdown.render(comparison).strip() == "### ✅ Unchanged: all 2 cases are identical"
    assert "edits the gates" in markdown.render(comparison.replace(notes=("This change edits the gates.",)))
