"""`ci_prof calibrate`: pairs a device's operator times with the work that an emulator counted for the same models."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof.compare.explain import alignment
from ci_prof.config.cases import slug
from ci_prof.costs import fitting, profiles
from ci_prof.costs.fitting import Fit, Timed
from ci_prof.errors import InputError
from ci_prof.records.cases import Case, Isa, rank
from ci_prof.records.results import Environment, Observation, SideResult
from ci_prof.records.run_folder import RunFolder
from ci_prof.records.work import CostProfile
from ci_prof.units import format_isa, plural

# With less of its time in operators that were counted too, the device ran something else than the emulator did.
LEAST_MATCHED = 0.9


@dataclass(frozen=True)
class Calibration:
    """`left_out` has the reason for each timed case that is no part of the fit."""

    fit: Fit
    left_out: dict[str, str]


@dataclass(frozen=True)
class _Measured:
    case: Case
    environment: Environment
    side: SideResult

    @property
    def isa(self) -> Isa | None:
        return self.case.isa or self.environment.isa

    @property
    def key(self) -> tuple[object, ...]:
        """What a timed and an emulated case must share to do the same work."""
        model, runner = self.side.model, self.side.runner
        shapes = tuple(each.shape for each in model.inputs)
        return (
            model.digest,
            shapes,
            self.case.method,
            self.case.phase,
            self.isa,
            self.case.kleidiai,
            runner.runtime_version,
        )


def calibrate(runs: Sequence[RunFolder], output: Path) -> Calibration:
    _check_replaceable(output)
    measured = [each for run in runs for each in _measured(run)]
    counted = {each.key: seen for each in measured if (seen := each.side.observation) and seen.work}
    models: dict[str, list[Timed]] = defaultdict(list)
    used, left_out = dict[tuple[object, ...], _Measured](), {}
    for timed in (each for each in measured if each.side.launches and each.key not in used):
        operators = _paired(timed.side, counted[timed.key]) if timed.key in counted else []
        if reason := _why_unusable(timed, operators, is_counted=timed.key in counted):
            left_out[timed.case.id] = reason
        else:
            used[timed.key] = timed
            models[timed.case.model] += operators
    _check_one_device([each for each in measured if each.key in used and each.side.launches and each.case.threads == 1])
    if len(models) < fitting.LEAST_MODELS:
        raise InputError(
            f"A profile needs {fitting.LEAST_MODELS} models that were both timed and counted, and these runs have "
            f"{len(models)}. Time them with `ci_prof run`, count them with `ci_prof kernels --target qemu`, and name "
            "both run folders.",
            "\n".join(f"{case}: {reason}" for case, reason in left_out.items()),
        )
    name, device = slug(output.stem)[:50], next(iter(used.values())).environment.device
    name = f"{name}-fitted" if name in profiles.BUILT_IN else re.sub(r"^\W*", "", name) or "fitted"
    isa = max((each.isa for each in used.values() if each.isa), key=rank)
    fit = fitting.fit(models, name, f"{device}, fitted to {plural(len(models), 'model')}", isa)
    fit.profile.save(output)
    return Calibration(fit, left_out)


def _check_replaceable(output: Path) -> None:
    try:
        if output.exists():
            CostProfile.load(output)
    except InputError:
        raise InputError(f"--output {output} exists and is no profile. Name another file.") from None


def _measured(run: RunFolder) -> Iterator[_Measured]:
    """Head comes first, and a base is a further model of the same name."""
    for planned in run.plan().cases:
        result = run.result(planned.case.id)
        if result and result.environment:
            for name, side in reversed(result.sides.items()):
                yield _Measured(planned.case_of(name), result.environment, side)


def _paired(side: SideResult, counted: Observation) -> list[Timed]:
    pairs = alignment.align(counted.nodes, side.operators)
    both = ((counted.nodes[a], side.operators[b]) for a, b in pairs if a is not None and b is not None)
    timed = (
        Timed(node.work, statistics.median(own.launches_ns))
        for node, own in both
        if node.name == own.name and own.kind != "overhead"
    )
    return [each for each in timed if each.work and each.time_ns]


def _why_unusable(timed: _Measured, operators: Sequence[Timed], *, is_counted: bool) -> str | None:
    traced_ns = sum(statistics.median(each.launches_ns) for each in timed.side.operators if each.kind != "overhead")
    if timed.isa is None:
        return (
            f"it was timed on {timed.environment.platform}, and only an Arm processor runs the kernels that are counted"
        )
    if timed.case.threads > 1:
        return "it has several threads, and work is counted on one"
    if not traced_ns:
        return "it has no operator times"
    if not is_counted:
        return f"no run has counted this model, with these inputs, this runtime and {format_isa(timed.isa)}"
    if sum(each.time_ns for each in operators) < LEAST_MATCHED * traced_ns:
        return "the device ran other operators than the emulator did"
    return None


def _check_one_device(timed: Sequence[_Measured]) -> None:
    devices = sorted(
        {each.environment.device + (f" (cores {each.case.cores})" if each.case.cores else "") for each in timed}
    )
    if len(devices) > 1:
        raise InputError(
            f"A profile is of one core, and these runs are of {' and '.join(devices)}. Name the runs of one."
        )
