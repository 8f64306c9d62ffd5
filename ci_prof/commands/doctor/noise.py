"""How small a change a target can resolve, from comparing a model with itself."""

import math
import statistics
from dataclasses import replace
from pathlib import Path

from ci_prof import progress, runtimes, temporary
from ci_prof.commands import direct
from ci_prof.errors import InputError, RunnerError
from ci_prof.pipeline import check, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.metrics import DEFAULT_GATES
from ci_prof.records.plan import TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.report.noise import Noise
from ci_prof.targets import kind_of

REPEATS = 3
_BUNDLED = "models: {noise: {zoo: conv_stack, args: {layers: 12, channels: 32}}}"


def measure(model: Path | None, options: Options) -> Noise:
    """Without `model`, a bundled CNN is exported."""
    target, cores = target_specs.single(options)
    if kind_of(target).emulated:
        raise InputError("An emulated target takes no times, so it has no noise. Leave out --noise.")
    with temporary.folder("noise") as folder, kind_of(target).reached(target) as target:
        scratch = Path(folder)
        model = model or _export_bundled(scratch, options)
        # Nothing is ever inside a threshold of zero, so each repeat uses its whole budget.
        options = replace(options, threshold_pct=0, threads=options.threads[:1], cores=cores, overtime=False)
        return summarise(
            [_compare_with_itself(model, options, target, scratch / str(index)) for index in range(REPEATS)]
        )


def summarise(repeats: list[CaseComparison]) -> Noise:
    intervals = [case.interval_pct for case in repeats if case.interval_pct]
    latencies = [metric.head for case in repeats if (metric := case.metric("latency"))]
    # `unchanged` needs the whole interval inside the threshold; half as much again leaves room for a worse day.
    needed_pct = 1.5 * max(abs(bound) for interval in intervals for bound in interval)
    return Noise(
        latency_ms=statistics.median(latencies) / 1e6,
        measuring_s=max(case.measuring_s for case in repeats),
        changes_pct=[case.change_pct or 0 for case in repeats],
        margin_pct=max(high - low for low, high in intervals) / 2,
        resolvable_pct=max(case.detectable_pct or 0 for case in repeats),
        threshold_pct=max(DEFAULT_GATES["latency"].change_pct or 0, math.ceil(2 * needed_pct) / 2),
    )


def _compare_with_itself(model: Path, options: Options, target: TargetSpec, output: Path) -> CaseComparison:
    progress.step(f"Comparing the model with itself ({int(output.name) + 1} of {REPEATS})")
    direct.prepare_files(model, model, direct.FileOptions(), options, RunFolder(output), target)
    case = check.measure_and_report(RunFolder(output)).cases[0]
    if case.interval_pct is None:
        evidence = case.failure.evidence if case.failure else ""
        raise RunnerError(f"The noise could not be measured: {case.reason.rstrip('.')}.", evidence)
    return case


def _export_bundled(scratch: Path, options: Options) -> Path:
    (scratch / "ci_prof.yaml").write_text(_BUNDLED)
    folder = RunFolder(scratch / "export")
    check.export(Options(config=scratch / "ci_prof.yaml", python=options.python), folder)
    side = folder.sides().cases["noise"]["head"]
    if side.failure or side.model is None:
        detail = side.failure.message if side.failure else ""
        raise RunnerError(f"The bundled model could not be exported; name a .pte with --model. {detail}")
    return folder.models / side.model / runtimes.DEFAULT.model_file
