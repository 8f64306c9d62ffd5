"""The report stage: judges a run folder's results against its plan."""

from collections.abc import Sequence

from ci_prof import files
from ci_prof.compare import run
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import markdown


def judge(plan: Plan, cases: Sequence[PlannedCase], folder: RunFolder) -> Comparison:
    results = {planned.case.id: folder.result(planned.case.id) for planned in cases}
    return run.judge(plan.replace(cases=tuple(cases)), results)


def report(folder: RunFolder) -> Comparison:
    plan = folder.plan()
    return save(judge(plan, plan.cases, folder), folder)


def save(comparison: Comparison, folder: RunFolder) -> Comparison:
    files.write_text(folder.report_file, markdown.render(comparison))
    comparison.save(folder.comparison_file)
    return comparison
