"""Getting a repository and a machine ready."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import InputError

if TYPE_CHECKING:
    from ci_prof.commands.doctor.diagnosis import SetupCheck
    from ci_prof.pipeline.options import Options


@click.command()
@click.option(
    "--minimal/--full",
    default=None,
    help="One short workflow with the hosted check, or four that add devices, forks, baselines and sweeps.  "
    "[default: as before, or else full]",
)
@click.option("--config", type=flags.PATH, metavar="FILE", help="The config to use or write.  [default: ci_prof.yaml]")
@click.option("--suite", metavar="NAME", help="The suite that pull requests run.  [default: pull-request]")
@click.option("--name", metavar="NAME", help="For a second check.  [default: from its config and suite]")
@click.option(
    "--runs-on",
    metavar="LABEL,...",
    callback=lambda _context, _flag, text: tuple(filter(None, map(str.strip, (text or "").split(",")))),
    help="The runner of the minimal workflow.  [default: ubuntu-latest]",
)
@click.option(
    "--action",
    metavar="OWNER/REPO/action@SHA",
    help="Where the workflows get ci_prof.  [default: a copy in .github/ci_prof]",
)
@click.option("--from", "kit_config", type=flags.PATH, metavar="FILE", help="A config of Arm's kit, to write as ours.")
@click.option(
    "--skills",
    type=flags.PATH,
    metavar="[DIR]",
    is_flag=False,
    flag_value=".agents/skills",
    help="Install the playbooks for coding agents, and leave existing workflows alone.  [default DIR: .agents/skills]",
)
@click.option("--default-branch", metavar="NAME", help="The branch that has baselines.  [default: origin's]")
@click.option(
    "--read-only-cache/--no-read-only-cache",
    default=None,
    help="Have GitHub refuse every pull request's write to the Actions cache. act and actionlint reject the key.",
)
@click.option("--force", is_flag=True, help="Replace workflows that differ, as an upgrade does. Never your own files.")
@flags.json_option
def init(as_json: bool, **chosen: Any) -> None:
    """Write the GitHub workflows, and a ci_prof.yaml to start from.

    Run it again with another --config or --suite to add a second check.
    """
    from ci_prof.ci import init_options, installing, workflow_sets

    done = installing.install(init_options.InitOptions(**chosen))
    if as_json:
        console.print_json(vars(done))
        return
    copy = f"{workflow_sets.VENDORED}/"
    lines = [
        f"{verb} {path.partition(copy)[0] + copy if copy in path else path}"
        for verb, paths in (("Wrote", done.written), ("Kept", done.kept), ("Removed", done.removed))
        for path in paths
        if verb == "Wrote" or copy not in path
    ]
    lines = [*dict.fromkeys(lines), ""]
    lines += ["Check that the config names your models, commit these files, and open a pull request. Then:"]
    click.echo("\n".join([*lines, *(f"- {setting}" for setting in done.settings)]))


@click.command()
@click.option("--markdown", is_flag=True, help="Print a table of the keys instead.")
def schema(markdown: bool) -> None:
    """Print the JSON Schema of ci_prof.yaml, for editors."""
    from ci_prof.config import reference
    from ci_prof.config.json_schema import json_schema

    if markdown:
        click.echo(reference.render(json_schema()), nl=False)
    else:
        console.print_json(json_schema())


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "ci_prof", "_CI_PROF_COMPLETE").source())


@click.command()
@click.option("--clear", is_flag=True, help="Empty it. Do that while no other ci_prof runs.")
@flags.json_option
def cache(clear: bool, as_json: bool) -> None:
    """Show what the cache holds, or empty it."""
    from ci_prof.cache import root
    from ci_prof.commands import trimming
    from ci_prof.units import format_quantity

    limit, freed = trimming.limit_bytes(), trimming.clear() if clear else 0
    sizes: Counter[str] = Counter()
    for entry in trimming.entries():
        sizes[entry.path.parent.name] += entry.size_bytes
    if as_json:
        console.print_json({"path": str(root()), "limit_bytes": limit, "freed_bytes": freed, "sections": sizes})
        return
    held, most, gone = (format_quantity(size, "bytes") for size in (sizes.total(), limit, freed))
    click.echo(f"{root()} holds {held} of {most}.{f' {gone} was freed.' * clear}")
    for name, size in sizes.most_common():
        click.echo(f"  {name}: {format_quantity(size, 'bytes')}")


@click.command()
@click.option("--self-test", is_flag=True, help="Test every kind of measurement on one target, and print a report.")
@click.option("--noise", is_flag=True, help="Find the smallest slowdown that this machine can detect.")
@click.option("--model", type=flags.PATH, metavar="FILE", help="The .pte for --noise.  [default: a bundled CNN]")
@click.option("--github", is_flag=True, help="Check the repository's settings on GitHub instead, with GITHUB_TOKEN.")
@click.option("--repository", metavar="OWNER/NAME", help="The repository for --github.  [default: origin]")
@flags.config_option
@flags.device_options
@flags.threads_option
@flags.budget_option
@flags.python_option
@flags.json_option
def doctor(
    self_test: bool, noise: bool, model: Path | None, github: bool, repository: str | None, as_json: bool, **chosen: Any
) -> None:
    """Check this machine and its devices, and say how to fix them.

    A device that was set aside comes back into use once a small model runs on it.
    """
    from pydantic_core import to_jsonable_python

    from ci_prof.commands.doctor import diagnosis
    from ci_prof.commands.doctor import noise as noise_stage
    from ci_prof.pipeline.options import Options
    from ci_prof.report import noise as noise_view
    from ci_prof.report import terminal

    options = Options(**chosen)
    github = github or repository is not None
    if github and (self_test or noise or model):
        raise InputError("--github checks no device. Run --self-test, --noise and --model apart from it.")
    if self_test and (noise or model):
        raise InputError("--self-test has models of its own. Run --noise and --model apart from it.")
    if self_test:
        _self_test(options, as_json)
    findings, devices = (_audit(options, repository), []) if github else diagnosis.diagnose(options)
    exit_code = max([*(finding.exit_code for finding in findings), *(device.exit_code for device in devices)])
    measured = noise_stage.measure(model, options) if (noise or model) and not exit_code else None
    if as_json:
        console.print_json(to_jsonable_python({"checks": findings, "devices": devices, "noise": measured}))
        sys.exit(exit_code)
    console.end_progress()
    out = terminal.console()
    terminal.table(out, ("Check", "Status", "Detail"), ((each.name, each.status, each.detail) for each in findings))
    for device in devices:
        terminal.say(out, f"{device.serial}: {'not usable' if device.problems else 'ok'}", "bold")
        for line in (*device.remarks, *device.problems):
            terminal.say(out, f"  {line}", "red" if line in device.problems else "")
    if measured:
        noise_view.show(out, measured)
    sys.exit(exit_code)


def _audit(options: "Options", repository: str | None) -> list["SetupCheck"]:
    from ci_prof.ci import audit

    return audit.examine(options.config, repository)


def _self_test(options: "Options", as_json: bool) -> NoReturn:
    from ci_prof.commands.doctor import self_test
    from ci_prof.report import self_test as view

    result = self_test.run(options)
    if as_json:
        console.print_json({"self_test": result.model_dump(mode="json")})
    else:
        console.end_progress()
        click.echo(view.render(result), nl=False)
    sys.exit(result.exit_code)
