"""`tune`: the fastest form of a model that is still accurate enough."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import InputError, suggest

if TYPE_CHECKING:
    from ci_prof.commands.tuning.subject import Wishes
    from ci_prof.commands.tuning.tuning_folder import TuningFolder
    from ci_prof.records.tuning import TuningResult


def _precisions(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    from ci_prof.records.cases import Precision

    words = tuple(dict.fromkeys(word.strip().lower() for value in values for word in value.split(",")))
    for word in words:
        if word not in get_args(Precision):
            raise click.BadParameter(f"'{word}' is no precision. {suggest(word, get_args(Precision))}")
    return words or None


@click.command()
@click.argument("model")
@click.option("--samples", metavar="FOLDER", help="Real inputs, one .npz a sample, or a module:function.")
@click.option("--accuracy", metavar="NAME", help="How samples are scored: top1, cosine, next-token, kl and others.")
@click.option("--calibration", metavar="FOLDER", help="Real inputs to calibrate int8 on, like --samples.")
@click.option(
    "--max-loss",
    "max_loss_points",
    type=flags.PERCENT,
    metavar="POINTS",
    help="The loss of accuracy to allow.  [default: the config's gate, or 1]",
)
@click.option("--same-precision", is_flag=True, help="Try no other precision than the model's own.")
@click.option(
    "--precision", "precisions", multiple=True, callback=_precisions, metavar="NAME,...", help="The precisions to try."
)
@flags.threads_option
@click.option(
    "--time",
    "time_s",
    type=flags.DURATION,
    default="20min",
    show_default=True,
    help="The time limit for the whole tuning.",
)
@click.option("--fresh", is_flag=True, help="Start again, and do not resume an earlier tuning.")
@flags.config_option
@flags.only_option
@flags.device_options
@flags.isa_option
@flags.budget_option
@flags.timeout_option
@flags.emulating_options
@flags.method_option
@flags.input_option
@flags.data_option
@flags.dim_option
@flags.exporting_options
@click.option("--markdown", is_flag=True, help="Print the Markdown report.")
@click.option("--output", type=flags.PATH, metavar="DIR", help="The tuning's folder.  [default: one in the cache]")
@flags.json_option
def tune(
    model: str, same_precision: bool, fresh: bool, markdown: bool, output: Path | None, as_json: bool, **chosen: Any
) -> None:
    """Find the fastest form of a model that is still accurate enough.

    MODEL is a model of the config, a Hugging Face name, or a model's file. Graph rewrites, precisions, the memory
    format, thread counts and session options are each measured against the original. The same command resumes.
    """
    from ci_prof.commands import direct, named_model
    from ci_prof.commands.tuning import subject, whole
    from ci_prof.pipeline.options import Options
    from ci_prof.targets.remote import rentals

    if same_precision and chosen["precisions"]:
        raise InputError("--same-precision and --precision contradict each other. Leave out one of them.")
    chosen["precisions"] = () if same_precision else chosen["precisions"]
    wishes = subject.Wishes(**{each.name: chosen.pop(each.name) for each in dataclasses.fields(subject.Wishes)})
    about = direct.FileOptions(head_data=chosen.pop("data"), **{k: chosen.pop(k) for k in ("method", "inputs", "dims")})
    options = Options(**chosen)
    tuned = subject.choose(named_model.resolve(model, options, about), wishes, options)
    reproduce = (
        *("tune", model, *about.arguments("--data"), *_arguments(wishes), *options.arguments()),
        *(("--config", str(options.config)) if options.config else ()),
        *(word for pattern in options.only for word in ("--only", pattern)),
    )
    # Every candidate is measured on the one device that is rented.
    with rentals.kept():
        result, folder = whole.tune(tuned, options, output, fresh=fresh, reproduce=reproduce)
    conclude(result, folder, markdown=markdown, as_json=as_json)


def _arguments(wishes: "Wishes") -> tuple[str, ...]:
    """The flags that decide what is tried and how it is judged."""
    given = {
        "--samples": wishes.samples,
        "--accuracy": wishes.accuracy,
        "--calibration": wishes.calibration,
        "--max-loss": None if wishes.max_loss_points is None else f"{wishes.max_loss_points:g}",
        "--precision": ",".join(wishes.precisions or ()),
        "--threads": ",".join(map(str, wishes.threads)),
    }
    words = tuple(word for flag, value in given.items() if value for word in (flag, value))
    return (*words, *["--same-precision"] * (wishes.precisions == ()))


def conclude(result: "TuningResult", folder: "TuningFolder", *, markdown: bool, as_json: bool) -> None:
    from ci_prof.report import terminal, tuning

    console.end_progress()
    if as_json:
        console.print_json({**result.model_dump(mode="json"), "folder": str(folder.path.absolute())})
    elif markdown:
        click.echo(folder.report_file.read_bytes(), nl=False)
    else:
        tuning.show(out := terminal.console(), result)
        terminal.say(out, f"Folder: {folder.path} (open {folder.page_file.name} for the chart)", "dim")
