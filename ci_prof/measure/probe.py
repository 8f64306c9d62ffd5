"""The first run of a side, alone: whether it works, what it outputs, and how fast and large it is."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from ci_prof.errors import InputError, RunnerHangError
from ci_prof.measure import outputs, pacing
from ci_prof.measure.launch import Conductor, Side, SideError, Timings, Turn
from ci_prof.models import artifact, tensors
from ci_prof.models.tensors import Array
from ci_prof.records.artifacts import ModelArtifact, RunnerBundle
from ci_prof.records.results import Environment, SideResult
from ci_prof.runners import bundle


@dataclass(frozen=True)
class SideFolders:
    """A side's artifact and bundle on the host, checked against their digests."""

    model_folder: Path
    runner_folder: Path
    artifact: ModelArtifact
    bundle: RunnerBundle

    @classmethod
    def open(cls, model_folder: Path, runner_folder: Path, environment: Environment) -> "SideFolders":
        runner = bundle.open_bundle(runner_folder)
        if runner.facts.platform != environment.platform:
            raise InputError(
                f"The runner was built for {runner.facts.platform}, and this target is {environment.platform}. "
                "Run `ci_prof build` on this machine."
            )
        return cls(model_folder, runner_folder, artifact.open_artifact(model_folder), runner)

    def unmeasured(self) -> SideResult:
        return SideResult(model=self.artifact.facts, runner=self.bundle.facts)


@dataclass(frozen=True)
class Probe:
    """`side` has the inputs that worked, and `result` has all that is known before timing."""

    side: Side
    timings: Timings
    outputs: list[Array]
    result: SideResult


def probe(conductor: Conductor, side: Side, folders: SideFolders) -> Probe:
    try:
        timings = _run(conductor, side)
    except SideError as failure:
        spare = side.artifact.spare_inputs
        if spare is None or failure.phase == "load" or isinstance(failure.error, RunnerHangError):
            raise
        side = dataclasses.replace(side, artifact=side.artifact.replace(inputs=spare))
        timings = _run(conductor, side)
    actual = outputs.take(conductor.session, f"{side.name}.outputs")
    stored = side.artifact.reference_outputs
    reference = [tensors.read(folders.model_folder, tensor) for tensor in stored] if stored else None
    result = folders.unmeasured().replace(
        reference_agreement=outputs.agreement(actual, reference) if reference else None,
        non_finite_outputs=outputs.count_non_finite(actual, reference),
    )
    return Probe(side, timings, actual, result)


def _run(conductor: Conductor, side: Side) -> Timings:
    return conductor.launch([side], Turn(), pacing.PROBE, [0], save="outputs")[side.name]
