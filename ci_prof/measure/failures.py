"""Why a runner or an observer ended early, and what to do about it."""

import re
import signal

from ci_prof import process
from ci_prof.errors import CiProfError, CoresError, RunnerCrashError, RunnerError, RunnerHangError
from ci_prof.measure.side import Side
from ci_prof.records.cases import SideName
from ci_prof.units import format_cpus

_LOG_PREFIX = re.compile(r"^[A-Z] [\d:.]+ executorch:")
# Informational lines, and the list of a failed kernel's arguments, which would push its reason out of view.
_CHATTER = re.compile(r"^I |cpuinfo|arg \d+ with type id")
_REMEDY_FOR_LOG = {
    "external_data_map is null": "The model keeps its weights in .ptd files; name them.",
    "InvalidExternalData": "The model keeps its weights in .ptd files; name the right ones.",
    "Could not load plugin": "This QEMU cannot load the plugin that counts instructions; name another in CI_PROF_QEMU.",
    "std::bad_alloc": "It ran out of memory; use a device with more, or `pairing: process-pairs`.",
    "NotFound": "If the model keeps its weights in .ptd files, name the right ones.",
}
_REMEDY_FOR_SIGNAL: dict[int, str] = {
    signal.SIGKILL: "It may have run out of memory; use a device with more, or `pairing: process-pairs`.",
    signal.SIGILL: "A kernel used an instruction that the processor lacks; try another --isa or ExecuTorch version.",
}


class SideError(Exception):
    """One side failed."""

    def __init__(self, side: SideName, phase: str, error: CiProfError) -> None:
        super().__init__(error.message)
        self.side = side
        self.phase = phase
        self.error = error


def explain(side: Side, phase: str, ending: int | None, messages: str, timeout_s: float) -> SideError | CoresError:
    """`ending` is an exit code, a negated signal number, or None for a hang."""
    if "cannot run on all of the cores" in messages:
        remedy = "One is offline, parked or not this user's; choose other `cores`."
        return CoresError(f"The system would not give a runner all of the cores {format_cpus(side.cpus)}. {remedy}")
    lines = (_LOG_PREFIX.sub("", line) for line in messages.splitlines() if not _CHATTER.search(line))
    log = process.tail("\n".join(lines), 8)
    subject = f"The runner of {side.name}"
    when = f"during {'the ' if phase != 'inference' else 'an '}{phase}{f' at the level {side.isa}' if side.isa else ''}"
    error: RunnerError
    if ending is None:
        remedy = "If the model is really that slow, raise the timeout."
        error = RunnerHangError(f"{subject} hung {when}: no answer in {timeout_s:g} s. {remedy}", log)
    elif ending < 0:
        remedy = _REMEDY_FOR_SIGNAL.get(-ending) or _known(log) or "Check the model and its inputs."
        error = RunnerCrashError(f"{subject} crashed {when}: it {process.describe_ending(ending)}. {remedy}", log)
    else:
        error = RunnerError(f"{subject} failed {when}. {_remedy(side, phase, log)}", log)
    return SideError(side.name, phase, error)


def _known(log: str) -> str | None:
    if operators := list(dict.fromkeys(re.findall(r"Missing operator: \[\d+\] (\S+)", log))):
        remedy = "List its C++ source or its library under `executorch.link`."
        if any(name.startswith("llama::") for name in operators):
            remedy = (
                "The wheel has ExecuTorch's LLM operators only with libtorch; name sources in `executorch.checkout`."
            )
        return f"The runner lacks the operator {', '.join(operators)}. {remedy}"
    if backend := re.search(r"Backend (\S+) is not registered", log):
        return (
            f"The runner lacks the backend {backend[1]}. List its library under `executorch.link`, or add it to a "
            "source build under `executorch.delegates`."
        )
    return next((remedy for clue, remedy in _REMEDY_FOR_LOG.items() if clue in log), None)


def _remedy(side: Side, phase: str, log: str) -> str:
    if known := _known(log):
        return known
    if phase == "load":
        return "Check that the model is whole, and not for a newer runtime than the runner."
    if side.artifact.facts.inputs_origin == "generated":
        return "Its inputs were generated; give it real ones."
    return "Check the model and its inputs."
