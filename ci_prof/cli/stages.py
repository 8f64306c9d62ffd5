"""The stages of a check, one at a time. They hand on their work through a run folder."""

import sys
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import console, tune
from ci_prof.cli import options as flags
from ci_prof.errors import InputError


@click.command()
@flags.base_options
@flags.config_option
@flags.measuring_options
@flags.json_option
def plan(as_json: bool, **chosen: Any) -> None:
    """List the cases; with --json, as a job matrix too."""
    from ci_prof.pipeline import job_matrix, planning, projects
    from ci_prof.pipeline.options import Options
    from ci_prof.report import terminal

    options = Options(**chosen, pairs=True)
    head = projects.open_head(options.config)
    with projects.open_base(head, options.base) as base:
        made = planning.make_plan(head, base, options)
    if as_json:
        cases = [
            {
                **each.case.model_dump(),
                **each.model_dump(mode="json", include={"sides", "gates", "design", "measuring"}),
            }
            for each in made.cases
        ]
        console.print_json({"matrix": job_matrix.by_target(made), "cases": cases, "notes": made.notes})
        return
    console.end_progress()
    rows = (
        (case.id, case.precision, case.backend, case.target, case.isa or "native", str(case.threads), sides)
        for case, sides in ((each.case, " and ".join(each.sides)) for each in made.cases)
    )
    terminal.table(terminal.console(), ("Case", "Precision", "Backend", "Target", "ISA", ">Threads", "Sides"), rows)


@click.command()
@flags.base_options
@flags.config_option
@flags.measuring_options
@flags.exporting_options
@flags.output_option
@flags.json_option
def export(output: Path | None, as_json: bool, **chosen: Any) -> None:
    """Plan a run and export its models into a run folder."""
    from ci_prof import runtimes
    from ci_prof.commands import run_folders
    from ci_prof.pipeline import check
    from ci_prof.pipeline.options import Options
    from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact
    from ci_prof.report import terminal

    with run_folders.new_run_folder(output) as folder:
        check.export(Options(**chosen, pairs=True), folder)
    sides = [(case, name, side) for case, own in folder.sides().cases.items() for name, side in own.items()]
    places = [folder.models / side.model if side.model else None for _, _, side in sides]
    paths = [
        place and str(place / runtimes.named(ModelArtifact.load(place / ARTIFACT_FILE).facts.runtime).model_file)
        for place in places
    ]
    if as_json:
        models = [
            {"id": case, "side": name, "path": path, "failure": side.failure and side.failure.model_dump()}
            for (case, name, side), path in zip(sides, paths, strict=True)
        ]
        console.print_json({"run_folder": str(folder.path.absolute()), "models": models})
    else:
        console.end_progress()
        out = terminal.console()
        for (case, name, side), path in zip(sides, paths, strict=True):
            terminal.say(out, f"{case} ({name}): {side.failure.message if side.failure else path}")
            terminal.show_evidence(out, side.failure)
        terminal.say(out, f"Run folder: {folder.path}", "dim")
    sys.exit(min((side.failure.exit_code for _, _, side in sides if side.failure), default=0))


@click.command(cls=flags.WithRuntimeFlags)
@click.argument("run_folder", type=flags.PATH, required=False)
@flags.config_option
@flags.target_option
@click.option(
    "--platform",
    "platforms",
    multiple=True,
    type=click.Choice(["linux-aarch64", "linux-x86_64", "darwin-arm64", "android-arm64"]),
    help="What to build for. Repeatable.  [default: the targets']",
)
@click.option("--timing-only", is_flag=True, help="From sources, leave out the builds that log XNNPACK's kernels.")
@flags.python_option
@flags.json_option
def build(
    run_folder: Path | None,
    releases: dict[str, str],
    platforms: tuple[str, ...],
    timing_only: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Build the runners, into RUN_FOLDER or the cache.

    With a runtime's sources, in EXECUTORCH_DIR, ONNXRUNTIME_DIR or the config, builds each variant
    into their cmake-out/.
    """
    from ci_prof import runtimes
    from ci_prof.commands import prebuilding
    from ci_prof.pipeline.options import Options
    from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle
    from ci_prof.records.run_folder import RunFolder

    options = Options(**chosen)
    if run_folder and (options != Options() or releases or platforms or timing_only):
        raise InputError("A run folder says which runners it needs. Leave out the other flags.")
    if run_folder:
        # Here, so that a build into the cache does not wait for all the other stages to be imported.
        from ci_prof.commands import running

        built = running.build_exported(RunFolder(run_folder))
    else:
        built = prebuilding.build_cached(options, releases, platforms, logging=not timing_only)
    if built.errors:
        raise built.errors[0]
    facts = {path: RunnerBundle.load(path / BUNDLE_FILE).facts for path in built.bundles}
    if as_json:
        keys = {"runtime", "runtime_version", "platform", "digest"}
        runners = [{**each.model_dump(include=keys), "path": str(path)} for path, each in facts.items()]
        console.print_json({"runners": runners, "skipped": built.skipped})
        return
    console.end_progress()
    for path, each in facts.items():
        click.echo(f"{runtimes.title_of(each)} for {each.platform}: {path}")
    for reason in built.skipped.values():
        click.echo(reason)


@click.command()
@click.argument("words", metavar="[RUN_FOLDER]", nargs=-1)
@flags.config_option
@flags.suite_option
@flags.measuring_options
@flags.exporting_options
@click.option("--resume", is_flag=True, help="Keep the run folder's finished cases, and measure the rest.")
@click.option("--analysis-only", is_flag=True, help="Measure nothing, and write the run folder's reports again.")
# Scripts for Arm's kit pass it.
@click.option("--verbose", is_flag=True, hidden=True, expose_value=False)
@flags.output_option
@flags.json_option
@click.pass_context
def run(
    context: click.Context,
    /,
    words: tuple[str, ...],
    resume: bool,
    analysis_only: bool,
    output: Path | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Measure, and compare with the stored baselines or in the config's pairs.

    The config may be a JSON file of Arm's profiling kit.

    With RUN_FOLDER, measures what `export` and `build` put there. That needs no config, no torch and no compiler.
    """
    from ci_prof.cli.results import conclude
    from ci_prof.commands import running
    from ci_prof.config import loader
    from ci_prof.pipeline import check
    from ci_prof.pipeline.options import Options
    from ci_prof.records.run_folder import RunFolder

    # The kit takes several names after one --only. A run folder needs no config, so these cannot be one.
    if chosen["config"] and chosen["only"]:
        chosen["only"], words = (*chosen["only"], *words), ()
    if len(words) > 1:
        raise InputError(f"`run` takes one run folder, and was also given {words[1]}. Repeat --only for each case.")
    options, run_folder = Options(**chosen), Path(words[0]) if words else None
    if (resume or analysis_only) and not (run_folder or output):
        output = running.output_of(options.config) if options.config or loader.find(Path.cwd()) else None
    if analysis_only:
        if not (earlier := run_folder or output):
            raise InputError("--analysis-only needs the run folder. Name it, or set `output` in the config.")
        context.invoke(report, runs=(earlier,), as_json=as_json)
    if resume and not (run_folder or output):
        raise InputError("--resume needs the run folder to go on with. Name it.")
    if resume and output and not run_folder and RunFolder(output).sides_file.exists():
        check.check_resumable(options, RunFolder(output))
        run_folder, output, options = output, None, options.selection()
    if run_folder is None:
        comparison, folder = running.run(options, output)
    elif output or options != options.selection():
        raise InputError(
            "A run folder has its plan already. Only --only, --target, --serial, --remote-device and --ssh apply; "
            "give the rest to `export`."
        )
    else:
        folder = RunFolder(run_folder)
        comparison = running.run_exported(folder, options, resume=resume)
    conclude(comparison, folder, as_json)


@click.command()
@click.argument("runs", metavar="RUN...", type=flags.PATH, nargs=-1, required=True)
@click.option("--markdown", is_flag=True, help="Print the Markdown report.")
@click.option("--template", type=flags.PATH, metavar="FILE", help="A Jinja template for the Markdown report.")
@click.option("--output", type=flags.PATH, metavar="DIR", help="Where to write.  [default: the one run folder]")
@flags.json_option
def report(runs: tuple[Path, ...], markdown: bool, template: Path | None, output: Path | None, as_json: bool) -> None:
    """Judge a run, and write its Markdown, HTML and CSV reports.

    A RUN is a run folder, a comparison.json, a tuning, or a folder of Arm's kit.
    Several, such as one from each platform, make one report.
    """
    from ci_prof.cli.results import conclude
    from ci_prof.commands import run_folders
    from ci_prof.commands.tuning import tuning_folder
    from ci_prof.pipeline import reporting
    from ci_prof.records.run_folder import RunFolder
    from ci_prof.report import markdown as markdown_view

    if stored := next(filter(None, map(tuning_folder.stored_at, runs)), None):
        if runs[1:] or template:
            raise InputError(f"{stored} is a tuning, which is reported alone and takes no --template.")
        tune.conclude(*tuning_folder.write_views(stored, output), markdown=markdown, as_json=as_json)
        return
    folder = RunFolder(runs[0])
    in_place = len(runs) == 1 and folder.was_ours() and (output or runs[0]).resolve() == runs[0].resolve()
    if in_place and folder.plan_file.exists():
        comparison = reporting.report(folder, template)
    elif in_place:
        comparison = reporting.save(reporting.read(folder.path), folder, template)
    else:
        comparison = reporting.read_together(runs)
        if output and RunFolder(output).plan_file.exists():
            raise InputError(f"--output {output} holds a run, which would be overwritten. Name another folder.")
        if (
            output
            and runs[1:]
            and output.resolve() in ((run.parent if run.is_file() else run).resolve() for run in runs)
        ):
            raise InputError(
                f"--output {output} holds one of the runs, which would be overwritten. Name another folder."
            )
        # A fault in the template must show before the folder is cleared.
        markdown_view.render(comparison, own=template)
        with run_folders.new_run_folder(output) as folder:
            folder.start()
            reporting.save(comparison, folder, template)
    if markdown and not as_json:
        click.echo(folder.report_file.read_bytes(), nl=False)
        sys.exit(comparison.exit_code)
    conclude(comparison, folder, as_json)
