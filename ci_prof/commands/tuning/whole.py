"""A tuning from start to end: the original, the search, the second measurement of its leader, and the result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from ci_prof import files, units
from ci_prof.commands.tuning import search, tuning_folder
from ci_prof.commands.tuning.search import Idea, Possibilities, Search
from ci_prof.commands.tuning.subject import TunedModel
from ci_prof.commands.tuning.time_limit import OutOfTime, TimeLimit
from ci_prof.commands.tuning.tuning_folder import TuningFolder
from ci_prof.commands.tuning.workbench import Workbench
from ci_prof.compare import tuning
from ci_prof.errors import DeadlineError
from ci_prof.pipeline import own_functions
from ci_prof.pipeline.options import Options
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.tuning import ORIGINAL, Candidate, TuningResult

# Each second measurement is another chance for noise to pass as a gain.
MOST_SECOND_MEASUREMENTS = 3
# As a part of the original's time. A vision transformer's one convolution takes less.
LEAST_CONVOLUTIONS = 0.02

_Outcome = Literal["faster", "nothing-faster", "unconfirmed"]


def tune(
    subject: TunedModel, options: Options, output: Path | None, *, fresh: bool = False, reproduce: Sequence[str] = ()
) -> tuple[TuningResult, TuningFolder]:
    limit = TimeLimit(subject.wishes.time_s)
    output = output or tuning_folder.default_for(subject.named.project.config_file, subject.named.name, subject.case.id)
    with (
        tuning_folder.opened(output) as folder,
        own_functions.of_project(subject.named.project, None, options.python) as own_function,
    ):
        if fresh or not options.use_cache:
            files.remove_folder(folder.run.path)
        bench, original = Workbench(subject, folder.run, options, limit, own_function), Idea(ORIGINAL, subject.recipe)
        alone = _start(bench, original)
        folder.discard_result()
        searched = Search(bench, original, subject.wishes, _possibilities(subject, alone))
        searched.run()
        outcome, winner = confirm(bench)
        bench.write_details()
        result = TuningResult(
            best=winner.name if winner else ORIGINAL,
            outcome=outcome,
            model=subject.named.name,
            measure=alone.measure,
            candidates=tuning.with_marks(_on_one_scale(bench)),
            config_lines=winner and subject.config_lines(winner.recipe),
            is_in_config=subject.named.is_in_config,
            untried=searched.untried,
            out_of_time=searched.out_of_time or outcome == "unconfirmed",
            case=subject.case,
            other_cases=subject.other_cases,
            inputs=alone.inputs.get("head", ()),
            checked_on=_checked_on(bench),
            has_calibration=bool(subject.section.calibration),
            environment=alone.environment,
            runner=alone.head_runner,
            time_s=limit.total_s,
            took_s=limit.spent_s,
            resumed=bench.resumed,
            notes=(*alone.warnings, *_faults_of(alone)),
            reproduce=tuple(reproduce),
        )
        folder.save(result)
    return result, folder


def _start(bench: Workbench, original: Idea) -> CaseComparison:
    first = search.with_all_rewrites(original) if bench.subject.section.exported_by_us else None
    try:
        return bench.start(original, [first] if first else [])
    except OutOfTime:
        total = units.format_quantity(bench.limit.total_s * 1e9, "ns")
        raise DeadlineError(
            f"The {total} of --time ran out before the original was measured. Raise --time. "
            "The next run reuses the exports that finished."
        ) from None


def _possibilities(subject: TunedModel, alone: CaseComparison) -> Possibilities:
    assert alone.environment
    section = subject.section
    convolutions = sum(row.head or 0 for row in alone.operators if row.category == "Convolution")
    return Possibilities(
        is_exported=section.exported_by_us,
        takes_picture=any(len(each.shape) == 4 and "float" in each.dtype for each in alone.inputs.get("head", ())),
        has_samples=bool(section.samples),
        cores=None if subject.is_emulated else alone.environment.cores,
        session_choices=section.runtime.session_choices(alone.environment.platform),
        convolutions_matter=convolutions >= LEAST_CONVOLUTIONS * sum(row.head or 0 for row in alone.operators),
    )


def confirm(bench: Workbench) -> tuple[_Outcome, Candidate | None]:
    """The first leader that holds up wins. To choose among second measurements would flatter the winner again."""
    for _ in range(MOST_SECOND_MEASUREMENTS):
        if (leader := tuning.leader(list(bench.candidates.values()))) is None:
            return "nothing-faster", None
        try:
            again = bench.measure_again(leader)
        except OutOfTime:
            return "unconfirmed", None
        if tuning.leader([again]):
            return "faster", again
    return "nothing-faster", None


def _on_one_scale(bench: Workbench) -> list[Candidate]:
    """A device drifts between comparisons, so each latency is the original's with the change that lockstep found."""
    found = list(bench.candidates.values())
    if original_ns := bench.original_latency_ns():
        found = [
            each if each.change_pct is None else each.replace(latency_ns=original_ns * each.ratio) for each in found
        ]
    scores = (each.accuracy.score for each in found if each.accuracy and each.accuracy.score)
    if (score := next(scores, None)) and score.base is not None and (own := found[0].accuracy):
        unchanged = score.replace(head=score.base, change_pct=None, interval_pct=None, verdict=None)
        found[0] = found[0].replace(accuracy=own.replace(score=unchanged))
    return found


def _checked_on(bench: Workbench) -> Literal["generated", "example", "samples"] | None:
    return next(filter(None, (case.checked_on for case in bench.judged.values())), None)


def _faults_of(alone: CaseComparison) -> list[str]:
    return [f"The original's {check.detail}." for check in alone.outputs if check.outcome != "agrees"]
