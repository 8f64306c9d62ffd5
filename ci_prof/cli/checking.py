"""`check` and `compare`: two sides in, a verdict out."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import options as flags
from ci_prof.errors import CiProfError, InputError


@click.command()
@flags.base_options
@flags.config_option
@flags.measuring_options
@flags.exporting_options
@click.option(
    "--github",
    is_flag=True,
    help="In GitHub Actions: take the base from the event, and write a report even after an error.",
)
@flags.output_option
@flags.json_option
def check(github: bool, output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Run the whole pull-request check.

    Exports head and the base, measures them in lockstep, and judges the change. Without --base, head is compared
    with the stored baselines.
    """
    from ci_prof.cli.results import conclude
    from ci_prof.commands import run_folders
    from ci_prof.pipeline import check as pipeline
    from ci_prof.pipeline import reporting
    from ci_prof.pipeline.options import Options
    from ci_prof.records.comparison import Comparison
    from ci_prof.targets.remote import target_secrets

    options, fatal = Options(**chosen), None
    with run_folders.new_run_folder(output) as folder:
        try:
            target_secrets.take()
            if github and options.base is None:
                from ci_prof.github.clone import base_commit

                options = dataclasses.replace(options, base=base_commit(Path.cwd()))
            comparison = pipeline.check(options, folder)
        except CiProfError as error:
            if not github:
                raise
            # So that the comment shows the error, and not an earlier run's pass.
            folder.start()
            reporting.save(Comparison.of_error(error), folder)
            fatal = error
    if fatal:
        raise fatal
    conclude(comparison, folder, as_json)


@click.command(cls=flags.WithRuntimeFlags)
@click.argument("base", type=flags.PATH)
@click.argument("head", type=flags.PATH)
@flags.method_option
@flags.input_option
@click.option(
    "--base-data", type=flags.PATH, multiple=True, help="External weights (.ptd) of BASE.  [default: the one beside it]"
)
@click.option(
    "--head-data", type=flags.PATH, multiple=True, help="External weights (.ptd) of HEAD.  [default: the one beside it]"
)
@click.option("--same-outputs", "tolerance_pct", type=flags.PERCENT, help="Fail if outputs differ by more than this.")
@click.option("--samples", type=flags.PATH, help="A folder with one .npz a sample, to measure --accuracy on.")
@click.option("--accuracy", metavar="NAME", help="top1, topK, cosine, next-token, kl, or your own module:function.")
@flags.dim_option
@flags.backend_option
@click.option("--recorded", is_flag=True, help="Compare two run folders' stored figures, and measure nothing.")
@flags.measuring_options
@flags.output_option
@flags.json_option
def compare(base: Path, head: Path, recorded: bool, output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Compare two models, each a .pte, an .onnx or a .tflite, or two run folders.

    Needs no config. Both sides are measured here, in lockstep; of a run folder, the models of its head.
    """
    from ci_prof.cli.results import conclude
    from ci_prof.commands import direct, run_folders
    from ci_prof.pipeline.options import Options
    from ci_prof.records.run_folder import RunFolder

    about = direct.FileOptions(
        **{field.name: chosen.pop(field.name) for field in dataclasses.fields(direct.FileOptions)}
    )
    options, folders = Options(**chosen), base.is_dir() and head.is_dir()
    if recorded and not folders:
        raise InputError("--recorded compares two run folders. Name two, or leave it out.")
    if folders and (
        unusable := (
            *about.arguments(),
            *Options(threads=options.threads, isa=options.isa, cores=options.cores).arguments(),
        )
    ):
        raise InputError(f"{unusable[0]} is for model files; a run folder has its own. Leave it out.")
    if output and any(RunFolder(output).holds(path) for path in (base, head, *about.files, about.samples or base)):
        raise InputError(
            f"--output {output} holds what is being compared, and would be overwritten. Name another folder."
        )
    with run_folders.new_run_folder(output) as folder:
        if folders:
            compare_runs = direct.compare_recorded if recorded else direct.compare_runs
            comparison = compare_runs(RunFolder(base), RunFolder(head), options, folder)
        else:
            comparison = direct.compare_files(base, head, about, options, folder)
    conclude(comparison, folder, as_json)
