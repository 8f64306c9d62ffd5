"""`kernels` and `calibrate`: which micro-kernels executed, and what that work costs."""

import sys
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import InputError


@click.command(cls=flags.WithRuntimeFlags)
@click.argument("model", required=False)
@flags.config_option
@flags.only_option
@flags.device_options
@flags.isa_option
@flags.timeout_option
@flags.emulating_options
@flags.method_option
@flags.input_option
@flags.data_option
@flags.dim_option
@flags.exporting_options
@click.option("--top", type=click.IntRange(min=1), default=20, show_default=True, help="How many operators to list.")
@click.option("--markdown", is_flag=True, help="Print a Markdown table with a row for each model.")
@flags.output_option
@flags.json_option
def kernels(model: str | None, top: int, markdown: bool, output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Show which SME2 kernels a model runs, and estimate the gain.

    MODEL is a .pte, .onnx or .tflite, a run folder, or a model or case of the config. Without it, all of them. They
    run on this machine if it is Arm Linux, and else under QEMU.
    """
    from ci_prof.commands import direct, run_folders
    from ci_prof.commands import sightings as stage
    from ci_prof.pipeline.options import Options
    from ci_prof.records.run_folder import RunFolder
    from ci_prof.report import kernel_table as view
    from ci_prof.report import terminal

    about = direct.FileOptions(
        head_data=chosen.pop("data"),
        **{k: chosen.pop(k) for k in ("method", "inputs", "releases", "dims")},
    )
    options = Options(**chosen)
    if model and (folder := RunFolder(Path(model))).plan_file.exists():
        if output or about.arguments() or options != Options(only=options.only, target=options.target):
            raise InputError("A run folder is not measured again, so only --only and --target apply.")
    else:
        if output and any(RunFolder(output).holds(Path(path)) for path in filter(None, (model, *about.files))):
            raise InputError(f"--output {output} holds the model, and would be overwritten. Name another folder.")
        with run_folders.new_run_folder(output) as folder:
            stage.observe(model, about, options, folder)
        options = Options()
    sightings = stage.sightings(folder, options)
    console.end_progress()
    if as_json:
        console.print_json({**view.as_json(sightings), "run_folder": str(folder.path.absolute())})
    elif markdown:
        click.echo(view.as_markdown(sightings), nl=False)
    else:
        view.show(terminal.console(), sightings, top)
    sys.exit(view.exit_code(sightings))


@click.command()
@click.argument("runs", metavar="RUN_FOLDER...", type=flags.PATH, nargs=-1, required=True)
@click.option("--output", type=flags.PATH, required=True, metavar="FILE", help="The profile to write, as JSON.")
@flags.json_option
def calibrate(runs: tuple[Path, ...], output: Path, as_json: bool) -> None:
    """Fit the emulator's time estimates to your device.

    The run folders hold three or more models, each timed on the device with one thread, and counted under QEMU.
    """
    from ci_prof.commands import calibrating
    from ci_prof.records.run_folder import RunFolder
    from ci_prof.report import calibration, terminal

    found = calibrating.calibrate([RunFolder(path) for path in runs], output)
    if as_json:
        console.print_json(calibration.as_json(found.fit, found.left_out))
    else:
        calibration.show(terminal.console(), found.fit, found.left_out, output)
