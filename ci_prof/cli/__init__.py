"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc

import click

from ci_prof import __version__
from ci_prof.cli import (
    baseline,
    checking,
    ci,
    history,
    inspecting,
    kernels,
    lab,
    profile,
    publish,
    setting_up,
    stages,
    tune,
)
from ci_prof.cli.console import handled

COMMANDS_BY_TASK: dict[str, tuple[click.Command, ...]] = {
    "Check a change": (checking.check, checking.compare, history.bisect),
    "Make a model faster": (profile.profile, tune.tune, kernels.kernels, inspecting.analyze),
    "Follow a model over time": (baseline.baseline, history.history),
    "Set up": (
        setting_up.init,
        setting_up.doctor,
        lab.lab,
        kernels.calibrate,
        setting_up.cache,
        setting_up.schema,
        setting_up.completion,
    ),
    "Run one stage of a check": (
        stages.plan,
        stages.export,
        stages.build,
        stages.run,
        stages.report,
        publish.publish,
        inspecting.validate,
        ci.ci,
    ),
}
_SUMMARY_WIDTH = 90


class _CommandsByTask(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, commands in COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(_SUMMARY_WIDTH)) for c in commands])


@click.group(
    cls=_CommandsByTask,
    commands=[command for commands in COMMANDS_BY_TASK.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="ci_prof")
def cli() -> None:
    """Did this change make the model slower, bigger or wrong, and which operator did it?

    Exit codes: 0 passed, 1 a gate failed, 2 bad usage, config or input, 3 could not measure.
    """


def main() -> None:
    # Most of a short command is imports, whose objects all live on. Looking among them for garbage is wasted time.
    gc.set_threshold(500_000, 50, 100)
    atexit.register(gc.freeze)
    with handled():
        cli(prog_name="ci_prof")
