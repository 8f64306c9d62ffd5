"""The manual's examples and tables against the code."""

import re
import shlex

import click
import numpy as np
import pytest

from ci_prof.cli import cli
from ci_prof.config import loader, reference
from ci_prof.config.json_schema import json_schema
from examples import command_reference
from tests.support import onnx_models, pages, tflite_models
from tests.support.cli import BRIEF, FIXTURES, PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(models:.*?)```", TEXT, re.DOTALL))
def test_example_configs_load(example, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(example)
    assert loader.load(tmp_path / "ci_prof.yaml").models


@pytest.mark.parametrize(
    "line",
    re.findall(r"^ci_prof ([a-z]+ [^#\n]*)", "\n".join(re.findall(r"```sh\n(.*?)```", TEXT, re.DOTALL)), re.MULTILINE),
)
def test_example_commands_parse(line):
    name, *arguments = line.split()
    command = cli.commands[name]
    if isinstance(command, click.Group):
        command = command.commands[arguments.pop(0)]
    assert command.make_context(name, arguments).command is command


def test_the_generated_pages_are_up_to_date():
    folder = PROJECT / "docs/reference"
    assert (folder / "commands.md").read_text() == command_reference.render(), "run `make generated`"
    assert (folder / "config-keys.md").read_text() == reference.render(json_schema()), "run `make generated`"


@pytest.mark.parametrize("page", sorted((PROJECT / "docs/guides").iterdir()), ids=lambda page: page.name)
def test_a_guide_starts_with_a_command_and_what_it_prints(page):
    assert re.match(r"# .*\n\n```text\n\$ ci_prof .*\n[^`]", page.read_text())


def test_every_page_is_listed_in_the_readme_or_the_index_of_the_reference():
    indexes = (PROJECT / "README.md", PROJECT / "docs/reference/README.md")
    links = ((index, file) for index in indexes for file in re.findall(r"\]\(([^)#]+)", index.read_text()))
    assert set(PAGES) <= {(index.parent / file).resolve() for index, file in links}


@pytest.mark.slow
def test_the_tutorial_goes_as_it_is_told(tmp_path):
    *preparing, check, bisect, init = pages.blocks((PROJECT / "docs/tutorial.md").read_text())
    for block in preparing:
        pages.run(block, tmp_path)
    assert "classifier.py:5" in pages.run(check, tmp_path, codes=[1])
    assert "native_group_norm.out" in (tmp_path / "run/report.md").read_text()
    assert pages.run("git rev-parse --short=7 HEAD", tmp_path).strip() in pages.run(bisect, tmp_path)
    assert "workflows/ci_prof.yml" in pages.run(init, tmp_path)


# Other tests run these, with a phone, GitHub, an ETRecord or a longer budget.
ELSEWHERE = re.compile(r"--serial|--ssh|--target adb|--noise|--etrecord|kleidiai.yaml|^ci_prof (publish|init|lab)")
BRIEFLY = {"compare": BRIEF, "profile": ["--budget", "0.1s"]}


def test_the_other_commands_run(repository, models, arm_bundle):
    given = dict.fromkeys(("old.pte", "model.pte", "m.pte"), models / "linear.pte") | {
        "new.pte": models / "undelegated.pte"
    }
    for name in ("old", "new", "model"):
        onnx_models.save(repository.path / f"{name}.onnx", rows=32 if name == "model" else "batch", width=32)
        tflite_models.save(repository.path / f"{name}.tflite", rows=32 if name == "model" else -1, width=32)
    (held_out := repository.path / "data/held_out").mkdir(parents=True)
    np.savez(held_out / "a.npz", x0=np.ones((1, 32), np.float32))
    config = "models: {encoder: pte:m.pte}\nmeasure: {budget: 0.1s}\ngates: {latency: off, peak_memory: off}"
    trace = {"model.etdump": FIXTURES / "traces/executor_runner-1.4.etdump"}
    repository.change({"ci_prof.yaml": config, **given, **trace}, {"m.pte": models / "undelegated.pte"})
    repository.git("update-ref", "refs/remotes/origin/main", "main")
    repository.git("tag", "v1.4", "main")
    for name in ("pixel", "mac"):
        (repository.path / name).symlink_to(FIXTURES / "format-1/run")
    # The pages on stages come first, since the others read the run that they leave.
    texts = [
        page.read_text() for page in sorted(PAGES, key=lambda page: page.name != "cli.md") if page.name != "tutorial.md"
    ]
    lines = [
        line.partition("#")[0].strip() for text in texts for block in pages.blocks(text) for line in block.splitlines()
    ]
    commands = [line for line in dict.fromkeys(lines) if line.startswith("ci_prof ") and not ELSEWHERE.search(line)]
    assert len(commands) > 20
    for line in commands:
        words = shlex.split(line.replace("v1.4 main", "v1.4 change"))[1:]
        outcome = repository.run(*words, *BRIEFLY.get(words[0], ()))
        assert outcome.code in (0, 1), (line, outcome)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
