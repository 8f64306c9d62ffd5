"""`profile`: where one model's time and memory go, and what to change."""

from pathlib import Path
from typing import Any, get_args

import click

from ci_prof.cli import options as flags
from ci_prof.errors import InputError, suggest


@click.command()
@click.argument("model")
@flags.config_option
@flags.only_option
@flags.device_options
@flags.threads_option
@flags.isa_option
@click.option("--precision", "precisions", multiple=True, metavar="NAME,...", help="The precisions to export MODEL in.")
@flags.backend_option
@flags.budget_option
@flags.timeout_option
@flags.emulating_options
@flags.method_option
@flags.input_option
@flags.data_option
@click.option("--etrecord", type=flags.PATH, metavar="FILE", help="The .pte's ETRecord, which has its source lines.")
@flags.dim_option
@flags.exporting_options
@flags.output_option
@flags.json_option
def profile(
    model: str, precisions: tuple[str, ...], etrecord: Path | None, output: Path | None, as_json: bool, **chosen: Any
) -> None:
    """Show where a model's time and memory go, and what is most worth changing.

    MODEL is a .pte, .onnx or .tflite, a model or case of the config, zoo:NAME, or a name on Hugging Face's hub. Without
    --target it is timed on this machine, or on the config's targets, and counted under QEMU to see what SME2 buys.
    """
    from ci_prof.cli.results import conclude
    from ci_prof.commands import direct, named_model, profiling, run_folders
    from ci_prof.pipeline.options import Options
    from ci_prof.records.cases import Precision
    from ci_prof.records.run_folder import RunFolder

    about = direct.FileOptions(head_data=chosen.pop("data"), **{k: chosen.pop(k) for k in ("method", "inputs", "dims")})
    backend = chosen.pop("backend")
    options, known = Options(**chosen), {str(name): name for name in get_args(Precision)}
    wanted = [word.strip() for value in precisions for word in value.split(",")]
    for word in (word for word in wanted if word not in known):
        raise InputError(f"'{word}' is no precision. {suggest(word, known)}")
    named = profiling.with_flags(named_model.resolve(model, options, about), [known[w] for w in wanted], etrecord)
    named = profiling.on_backend(named, backend) if backend else named
    if output and any(RunFolder(output).holds(path) for path in filter(None, (named.file, etrecord, *about.files))):
        raise InputError(f"--output {output} holds the model, and would be overwritten. Name another folder.")
    arguments = [model, *about.arguments("--data")]
    arguments += ["--precision", ",".join(wanted)] if wanted else []
    arguments += ["--backend", backend] if backend else []
    arguments += ["--etrecord", str(etrecord)] if etrecord else []
    arguments += [word for pattern in options.only for word in ("--only", pattern)]
    with run_folders.new_run_folder(output) as folder:
        comparison = profiling.profile(named, options, folder, arguments)
    conclude(comparison, folder, as_json)
