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


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ci_prof")
def cli() -> None:
    """Did this change make the model slower, bigger or wrong, and which operator did it?

    Exit codes: 0 passed, 1 a gate failed, 2 bad usage, config or input, 3 could not measure.
    """


for _command in (
    setting_up.init,
    setting_up.doctor,
    lab.lab,
    setting_up.schema,
    setting_up.cache,
    setting_up.completion,
    checking.check,
    checking.compare,
    tune.tune,
    stages.plan,
    stages.export,
    stages.build,
    stages.run,
    stages.report,
    publish.publish,
    profile.profile,
    inspecting.analyze,
    kernels.kernels,
    kernels.calibrate,
    inspecting.validate,
    baseline.baseline,
    history.history,
    history.bisect,
    ci.ci,
):
    cli.add_command(_command)


def main() -> None:
    # Most of a short command is imports, whose objects all live on. Looking among them for garbage is wasted time.
    gc.set_threshold(500_000, 50, 100)
    atexit.register(gc.freeze)
    with handled():
        cli(prog_name="ci_prof")
