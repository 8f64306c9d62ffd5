"""`analyze` and `validate`: reading what a run left."""

from pathlib import Path

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import InputError


@click.command()
@click.argument("path", type=flags.PATH)
@flags.only_option
@click.option("--side", type=click.Choice(["head", "base"]), default="head", help="In a run folder.  [default: head]")
@click.option("--nodes", is_flag=True, help="A row for each place where an operator is called.")
@click.option("--etrecord", type=flags.PATH, metavar="FILE", help="An ETRecord, to show source lines. Implies --nodes.")
@click.option(
    "--model", type=flags.PATH, metavar="FILE", help="The ETRecord's .pte, to look inside XNNPACK partitions."
)
@flags.method_option
@click.option("--top", type=click.IntRange(min=1), default=20, show_default=True, help="How many operators to list.")
@flags.json_option
def analyze(
    path: Path,
    only: tuple[str, ...],
    side: str,
    nodes: bool,
    etrecord: Path | None,
    model: Path | None,
    method: str,
    top: int,
    as_json: bool,
) -> None:
    """Show where the time went in a run or a trace that you already have.

    PATH is a run folder, an ETDump, a profile of ONNX Runtime, a .litert trace, or a folder of Arm's kit.
    """
    from ci_prof.commands import analyzing
    from ci_prof.report import analysis, terminal

    if model and not etrecord:
        raise InputError("--model goes with --etrecord, which holds the sources. Name that too.")
    wanted = analyzing.Traces(path, "base" if side == "base" else "head", only, etrecord, model, method)
    profiles = wanted.profiles(by_node=nodes)
    run = wanted.run() if not (as_json and profiles) else None
    counted = [case for case in run.cases if case.measure == "instructions" and case.operators] if run else []
    if not (profiles or counted):
        raise InputError(f"{path} has no trace of {side}. Only a side that was timed or emulated has one; run it.")
    if as_json:
        documents = [{"id": title, **analysis.as_json(each)} for title, each in profiles.items()]
        documents += [{"id": case.id, **analysis.counted_as_json(case, nodes)} for case in counted]
        # A single trace's keys stand at the top too, so that a file and a folder of one case read alike.
        console.print_json(
            (documents[0] if len(documents) == 1 else {}) | ({"cases": documents} if path.is_dir() else {})
        )
        return
    out = terminal.console()
    if run and not etrecord:
        analysis.show_openings(out, run)
    else:
        for title, each in (profiles if nodes or etrecord else wanted.profiles(by_node=True)).items():
            analysis.show_opening_of_trace(out, title, each, wanted.case_of(each))
    for title, each in profiles.items():
        analysis.show(out, title, each, top)
    for case in counted:
        analysis.show_counted(out, case, nodes, top)


@click.command()
@click.argument("run_folder", type=flags.PATH, required=False)
@click.option("--results", type=flags.PATH, metavar="DIR", help="The same as RUN_FOLDER.")
@click.option("--require-sme2-kernels", is_flag=True, help="Fail unless SME2 kernels appear exactly where SME2 is on.")
@flags.json_option
def validate(run_folder: Path | None, results: Path | None, require_sme2_kernels: bool, as_json: bool) -> None:
    """Check that a run folder is complete and intact.

    Every planned case must have been measured, and every model, runner and trace must be intact. Exits with 1 if not.
    """
    from ci_prof.commands import validating
    from ci_prof.report import terminal

    if not (path := run_folder or results):
        raise InputError("Name the run folder to validate.")
    problems = validating.problems(path, needs_sme2=require_sme2_kernels)
    if as_json:
        console.print_json({"valid": not problems, "problems": problems})
    else:
        out = terminal.console()
        for line in [f"Problem: {problem}" for problem in problems] or [
            f"The run folder {path} is complete and intact."
        ]:
            terminal.say(out, line)
    raise SystemExit(1 if problems else 0)
