"""Why a runner or an observer ended early, and what to do about it."""

import re
import signal

from ci_prof import process
from ci_prof.errors import (
    CiProfError,
    CoresError,
    DeviceLostError,
    RunnerCrashError,
    RunnerError,
    RunnerHangError,
    RunnerStartError,
)
from ci_prof.launching.side import Side
from ci_prof.records.cases import SideName
from ci_prof.units import format_cpus, format_isa

# Informational lines, and the list of a failed kernel's arguments, which would push its reason out of view.
_CHATTER = re.compile(r"^I |cpuinfo|arg \d+ with type id|^the runner has started$")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_STARTED, _UNPINNED = "the runner has started", "cannot run on all of the cores"
_REMEDY_FOR_LOG = {
    "Could not load plugin": "This QEMU cannot load the plugin that counts instructions; name another in CI_PROF_QEMU.",
    "std::bad_alloc": "It ran out of memory; use a device with more, or `pairing: process-pairs`.",
    "loaded another library": "It refuses a library from outside its bundle; unset LD_LIBRARY_PATH and LD_PRELOAD.",
    "cannot run at the ISA level": "The processor lacks the level that the system listed; choose another --isa.",
    "not held to the ISA level": "This runtime ignores the hiding of CPU features; measure it at the native level.",
}
_REMEDY_FOR_SIGNAL: dict[int, str] = {
    signal.SIGKILL: "It may have run out of memory; use a device with more, or `pairing: process-pairs`.",
    signal.SIGILL: "A kernel used an instruction that the processor lacks; try another --isa or runtime version.",
}
# Another process sends these, at any moment, so they do not tell whether a runner could have started.
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


class SideError(Exception):
    """One side failed."""

    def __init__(self, side: SideName, phase: str, error: CiProfError) -> None:
        super().__init__(error.message)
        self.side = side
        self.phase = phase
        self.error = error


def explain(side: Side, phase: str, ending: int | None, messages: str, timeout_s: float) -> SideError | CoresError:
    """`ending` is an exit code, a negated signal number, or None for a hang."""
    if _UNPINNED in messages:
        return _refused_cores(side)
    lines = (re.sub(side.remedies.log_prefix, "", line) for line in messages.splitlines() if not _CHATTER.search(line))
    said = _COLOURS.sub("", "\n".join(lines))
    log, known = process.tail(said, 8), _known(side, said)
    subject = f"The runner of {side.name}"
    when = "during an inference" if phase == "inference" else f"during the {phase}"
    when += f" with {format_isa(side.isa)}" if side.isa else ""
    error: RunnerError
    never_started = phase == "load" and _never_started(side, messages) and not (known or ending in _FROM_OUTSIDE)
    if never_started and ending in (-signal.SIGABRT, -signal.SIGSEGV):
        # The conductor has the same C library, and it started.
        remedy = "Check the code under `link`: an operator that is registered twice does that."
        error = RunnerCrashError(f"{subject} {process.describe_ending(ending)} before it read the model. {remedy}", log)
    elif never_started and ending is not None:
        error = _not_started(side, ending, log)
    elif ending is None:
        remedy = "If the model is really that slow, raise the timeout."
        error = RunnerHangError(f"{subject} hung {when}: no answer in {timeout_s:g} s. {remedy}", log)
    elif ending < 0:
        remedy = _REMEDY_FOR_SIGNAL.get(-ending) or known or "Check the model and its inputs."
        error = RunnerCrashError(f"{subject} crashed {when}: it {process.describe_ending(ending)}. {remedy}", log)
    else:
        error = RunnerError(f"{subject} failed {when}. {known or _remedy(side, phase)}", log)
    return SideError(side.name, phase, error)


def of_conductor(owner: Side, finished: process.Finished) -> RunnerError | CoresError | DeviceLostError:
    """It ended with no result."""
    if finished.code == -signal.SIGKILL:
        return DeviceLostError("The system killed the conductor. Check the device's free memory.")
    if finished.code in _FROM_OUTSIDE:
        remedy = "Check whether the device was shutting down, or another job ends processes on it."
        return DeviceLostError(f"The conductor {finished.ending}. {remedy}")
    if _UNPINNED in finished.stderr:
        return _refused_cores(owner)
    if finished.stderr.startswith("conductor:"):
        return RunnerError("The conductor failed. Check the device's free space and memory.", finished.evidence)
    return _not_started(owner, finished.code, finished.evidence)


def _refused_cores(side: Side) -> CoresError:
    remedy = "One is offline, parked or not this user's; choose other `cores`, or `cores: any`."
    return CoresError(f"The system would not give a runner all of the cores {format_cpus(side.cpus)}. {remedy}")


def _never_started(side: Side, messages: str) -> bool:
    runner = side.bundle.facts
    return runner.program == "runner" and runner.protocol >= 2 and _STARTED not in messages


def _not_started(side: Side, ending: int, log: str) -> RunnerStartError:
    runner, how = side.bundle.facts, process.describe_ending(ending)
    if side.on_phone and runner.libc:
        message = f"The Linux runner, which brings its own {runner.libc}, does not start on this phone: it {how}."
        return RunnerStartError(f"{message} Build one for Android instead: {side.remedies.for_android}.", log)
    remedy = "Check that it and the libraries under `link` were built for this device."
    if re.search(r"version .GLIBC(XX)?_[\d.]+. not found", log):
        remedy = (
            f"It was built on a newer system. Give the target `platform: {runner.platform}` and build again, so that "
            "it brings its own glibc."
        )
    return RunnerStartError(f"The runner for {runner.platform} does not start here: it {how}. {remedy}", log)


def _known(side: Side, log: str) -> str | None:
    shared = (remedy for clue, remedy in _REMEDY_FOR_LOG.items() if clue in log)
    return next(shared, None) or side.remedies.for_log(log)


def _remedy(side: Side, phase: str) -> str:
    if phase == "load":
        return "Check that the model is whole, and not for a newer runtime than the runner."
    if side.artifact.facts.inputs_origin == "generated":
        return "Its inputs were generated; give it real ones."
    return "Check the model and its inputs."
