"""`python -m examples.command_reference`: prints the manual's page of commands, from their `--help`."""

import inspect
from collections.abc import Iterator

import click

from ci_prof.cli import COMMANDS_BY_TASK

INTRODUCTION = """\
# Commands

`make generated` writes this page from each command's `--help`. [Using the command line](cli.md) has the exit codes.
"""


def sections(command: click.Command, path: str) -> Iterator[str]:
    """The steps of `ci` are for the generated workflows alone, so they are not listed."""
    if isinstance(command, click.Group) and command.name != "ci":
        for name, inner in command.commands.items():
            yield from sections(inner, f"{path} {name}")
        return
    context = click.Context(command)
    arguments = " ".join(command.collect_usage_pieces(context)[1:])
    yield f"### {path}\n\n`{f'ci_prof {path} {arguments}'.strip()}`\n\n{inspect.cleandoc(command.help or '')}\n"
    flags = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
    rows = [f"| `{_cell(usage)}` | {_cell(meaning)} |" for usage, meaning in filter(None, flags)]
    if rows:
        yield "\n".join(["| Flag | Meaning |", "|---|---|", *rows, ""])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def render() -> str:
    parts = [INTRODUCTION]
    for task, commands in COMMANDS_BY_TASK.items():
        parts.append(f"## {task}\n")
        for command in commands:
            parts += sections(command, str(command.name))
    return "\n".join(parts)


if __name__ == "__main__":
    print(render(), end="")
