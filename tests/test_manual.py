"""The manual's examples and tables against the code."""

import re

import pytest

from ci_prof.cli import cli
from ci_prof.config import loader
from ci_prof.config.models import ModelSection
from ci_prof.config.schema import Config
from tests.support.cli import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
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
    if name == "baseline":
        command = command.commands[arguments.pop(0)]
    assert command.make_context(name, arguments).command is command


def test_every_command_and_config_key_is_in_the_manual():
    keys = {*cli.commands, *Config.model_fields, *ModelSection.model_fields} - {"json_schema"}
    assert {key for key in keys if not re.search(rf"[` ]{key}[`: .]", TEXT)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
