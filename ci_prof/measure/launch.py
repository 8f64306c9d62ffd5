"""One launch: the conductor starts a runner for each side on the target, and they take turns."""

import json
import re
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof import process
from ci_prof.errors import CiProfError, RunnerCrashError, RunnerError, RunnerHangError
from ci_prof.records.artifacts import MODEL_FILE, ModelArtifact, Scalar, TensorFile
from ci_prof.records.cases import SideName
from ci_prof.records.results import Launch
from ci_prof.targets import Session

_LOG_PREFIX = re.compile(r"^[A-Z] [\d:.]+ executorch:")
# Informational lines, and the list of a failed kernel's arguments, which would push its reason out of view.
_CHATTER = re.compile(r"^I |cpuinfo|arg \d+ with type id")
_REMEDY_FOR_LOG = {
    "is not registered": "The runner has the XNNPACK backend only; export for that, or with no delegate.",
    "Missing operator": "The runner lacks an operator that the model calls; export without it.",
    "external_data_map is null": "The model keeps its weights in .ptd files; name them.",
    "InvalidExternalData": "The model keeps its weights in .ptd files; name the right ones.",
    "NotFound": "If the model keeps its weights in .ptd files, name the right ones.",
}


@dataclass(frozen=True)
class Turn:
    """Inferences are discarded for `settle_ns`, and then kept until both `keep` figures are."""

    settle_ns: int = 0
    keep_count: int = 0
    keep_ns: int = 0

    @property
    def command(self) -> str:
        return f"turn {self.settle_ns} {self.keep_count} {self.keep_ns}"


@dataclass(frozen=True)
class Side:
    """A model and a runner, with their folders on the target."""

    name: SideName
    artifact: ModelArtifact
    model_folder: PurePosixPath
    runner_folder: PurePosixPath
    threads: int

    def argv(self) -> list[str]:
        argv = [str(self.runner_folder / "runner"), "--model", str(self.model_folder / MODEL_FILE)]
        argv += ["--method", self.artifact.method, "--threads", str(self.threads)]
        for name in self.artifact.data_files:
            argv += ["--data", str(self.model_folder / name)]
        for value in self.artifact.inputs:
            argv += ["--input", self._input(value)]
        return argv

    def _input(self, value: TensorFile | Scalar) -> str:
        if isinstance(value, TensorFile):
            return f"tensor:{'x'.join(map(str, value.shape))}:{self.model_folder / value.file}"
        scalar = value.value
        kind = {bool: "bool", int: "int", float: "double", str: "string", type(None): "none"}[type(scalar)]
        return f"{kind}:{int(scalar) if isinstance(scalar, bool) else scalar}"


@dataclass(frozen=True)
class Timings:
    """All that one side reported in one launch."""

    load_ns: int
    first_inference_ns: int
    peak_memory_bytes: int
    turns_ns: list[list[int]]

    @property
    def samples_ns(self) -> list[int]:
        return [sample for turn in self.turns_ns for sample in turn]

    def summary(self) -> Launch:
        return Launch(
            latency_ns=statistics.median(self.samples_ns),
            load_ns=self.load_ns,
            first_inference_ns=self.first_inference_ns,
            peak_memory_bytes=self.peak_memory_bytes,
            turns_ns=tuple(map(statistics.median, self.turns_ns)),
        )


class SideError(Exception):
    """One side of a launch failed."""

    def __init__(self, side: SideName, phase: str, error: CiProfError) -> None:
        super().__init__(error.message)
        self.side = side
        self.phase = phase
        self.error = error


@dataclass(frozen=True)
class Conductor:
    session: Session
    program: PurePosixPath
    timeout_s: float

    def launch(
        self, sides: Sequence[Side], warm_up: Turn, turn: Turn, order: Sequence[int], *, save: str | None = None
    ) -> dict[SideName, Timings]:
        """Sides start in the order given, and `order` indexes them.

        `save` is "outputs" or "etdump": what each runner also writes, under its side's name.
        """
        argv = [str(self.program), str(round(self.timeout_s * 1000)), warm_up.command, turn.command]
        argv.append("".join(map(str, order)))
        for side in sides:
            own = [*side.argv(), *([f"--{save}", f"{side.name}.{save}"] if save else [])]
            argv += [str(len(own)), *own]
        # The conductor times every reply itself. This deadline is for a conductor that is stuck.
        finished = self.session.run(argv, timeout_s=self.timeout_s * (4 * len(sides) + len(order)) + 10)
        try:
            reply = json.loads(finished.stdout)
        except ValueError:
            message = f"The conductor {finished.ending} with no result. Check that the runner bundle suits this target."
            raise RunnerError(message, finished.evidence) from None
        if failure := reply.get("failure"):
            side = sides[failure["side"]]
            error = self._explain(side, failure["phase"], failure["ending"], self._log(failure["side"]))
            raise SideError(side.name, failure["phase"], error)
        return {side.name: Timings(**timings) for side, timings in zip(sides, reply["sides"], strict=True)}

    def _log(self, index: int) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            self.session.take(f"side{index}.log", Path(scratch, "log"))
            lines = Path(scratch, "log").read_text(errors="replace").splitlines()
        return process.tail("\n".join(_LOG_PREFIX.sub("", line) for line in lines if not _CHATTER.search(line)), 8)

    def _explain(self, side: Side, phase: str, ending: int | None, log: str) -> RunnerError:
        subject, when = f"The runner of {side.name}", f"during {'the ' if phase != 'inference' else 'an '}{phase}"
        if ending is None:
            remedy = "If the model is really that slow, raise the timeout."
            return RunnerHangError(f"{subject} hung {when}: no answer in {self.timeout_s:g} s. {remedy}", log)
        how = process.describe_ending(ending)
        if ending < 0:
            remedy = "Check that it has enough memory." if ending == -9 else "Check the model and its inputs."
            return RunnerCrashError(f"{subject} crashed {when}: it {how}. {remedy}", log)
        return RunnerError(f"{subject} failed {when}. {_remedy(side, phase, log)}", log)


def _remedy(side: Side, phase: str, log: str) -> str:
    if known := next((remedy for clue, remedy in _REMEDY_FOR_LOG.items() if clue in log), None):
        return known
    if phase == "load":
        return "Check that the model is whole, and not from a newer ExecuTorch than the runner."
    if side.artifact.facts.inputs_origin == "generated":
        return "Its inputs were generated; give it real ones."
    return "Check the model and its inputs."
