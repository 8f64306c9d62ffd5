"""Opt-in settings that steady a device. Each is written down before it is changed, so a later run can undo it."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from ci_prof import cancellation, progress
from ci_prof.errors import DeviceError, TuningError
from ci_prof.process import Finished
from ci_prof.records.devices import Tuning
from ci_prof.targets import linux

_FIXED = "fixed-performance"
# A restart undoes every setting, so the ledger says in which start they were made.
_BOOT = "/proc/sys/kernel/random/boot_id"
_POLICY = f"{linux.CPUS}/cpu[0-9]*/cpufreq"
_READ = ("related_cpus", "scaling_governor", "scaling_available_frequencies")
_LIMITS = ("cpuinfo_min_freq", "cpuinfo_max_freq")
# Other users can write the ledger, and what it names is written as root.
_SETTING = re.compile(rf"{linux.CPUS}/cpu\d+/cpufreq/scaling_(governor|min_freq|max_freq)")


class Machine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def root_commands(self) -> Sequence[str]:
        """The ways to run a quoted command as root, in the order to try them."""

    def sh(self, command: str) -> Finished: ...

    def read(self, patterns: Iterable[str]) -> dict[str, str]: ...


class UndoList(Protocol):
    """A device's settings with their former values, kept where the next job will find them."""

    @property
    def path(self) -> object: ...

    def read(self) -> list[list[str]]: ...

    def write(self, entries: list[list[str]]) -> None: ...


@contextlib.contextmanager
def applied(machine: Machine, undo: UndoList, wanted: Tuning) -> Iterator[dict[str, str]]:
    """For the holder of the device's lease. Yields the settings as they were read back."""
    settings: dict[str, str] = {}
    if _restore(machine, undo):
        progress.warn(f"Restored the settings that an earlier job left on {machine.name}.")
    try:
        if wanted.fixed_performance:
            _remember(machine, undo, [[_FIXED, "false"]])
            _set_fixed_performance(machine, undo)
            settings[_FIXED] = "on"
        if wanted.governor or wanted.clocks_pct:
            settings |= _set_clocks(machine, undo, wanted)
        yield settings
    finally:
        try:
            with cancellation.tidying():
                _restore(machine, undo)
        except DeviceError as error:
            progress.warn(f"{machine.name} is still tuned, and the next job will restore it. {error.message}")


def _set_fixed_performance(machine: Machine, undo: UndoList) -> None:
    """Android has no way to ask for the mode, so the power service's own answer is the read-back."""
    finished = machine.sh("cmd power set-fixed-performance-mode-enabled true")
    if not finished.ok or finished.evidence:
        undo.write([])
        remedy = "It needs Android 11 and the vendor's support; remove it from `tuning`."
        raise TuningError(f"{machine.name} refused fixed-performance mode. {remedy}", finished.evidence)


def _set_clocks(machine: Machine, undo: UndoList, wanted: Tuning) -> dict[str, str]:
    found = machine.read(f"{_POLICY}/{name}" for name in (*_READ, *_LIMITS))
    folders = sorted(path.rpartition("/")[0] for path in found if path.endswith("/scaling_governor"))
    # Cores that share a clock share its files.
    policies = {found.get(f"{folder}/related_cpus", folder): folder for folder in reversed(folders)}.values()
    if not policies:
        raise TuningError(f"{machine.name} shows no clocks that can be set. Remove `governor` and `clocks`.")
    steps: list[tuple[str, str]] = []
    former: list[list[str]] = []
    for folder in sorted(policies):
        governor, least, most = (f"{folder}/scaling_{name}" for name in ("governor", "min_freq", "max_freq"))
        if wanted.governor:
            steps.append((governor, wanted.governor))
            former.append([governor, found[governor]])
        if wanted.clocks_pct:
            lowest, chosen, highest = _frequencies(machine, found, folder, wanted.clocks_pct)
            # In an order that never has the least above the most.
            steps += [(least, lowest), (most, chosen), (least, chosen)]
            # The whole range, since these files show a passing thermal cap too, and writing that back would keep it.
            former += [[least, lowest], [most, highest]]
    as_root = _root_command(machine, "Give it, or remove `governor` and `clocks` from `tuning`.")
    _remember(machine, undo, former)
    remedy = "Choose a value that it has, and let it cool first; or remove that from `tuning`."
    _write(machine, as_root, steps, dict(steps), remedy)
    return {path.removeprefix(f"{linux.CPUS}/").replace("/cpufreq/scaling_", " "): value for path, value in steps}


def _frequencies(machine: Machine, found: dict[str, str], folder: str, percent: float) -> tuple[str, str, str]:
    """The lowest clock, the lowest one at or above that part of the highest, and the highest."""
    lowest, highest = (linux.number(found.get(f"{folder}/{name}")) for name in _LIMITS)
    if not (lowest and highest):
        raise TuningError(f"{machine.name} does not show the range of its clocks. Remove `clocks` from `tuning`.")
    least = max(lowest, round(highest * percent / 100))
    listed = filter(None, map(linux.number, found.get(f"{folder}/scaling_available_frequencies", "").split()))
    return str(lowest), str(min((khz for khz in listed if khz >= least), default=least)), str(highest)


def _remember(machine: Machine, undo: UndoList, former: list[list[str]]) -> None:
    undo.write([*(undo.read() or [[_BOOT, _boot(machine)]]), *former])


def _boot(machine: Machine) -> str:
    return machine.read([_BOOT]).get(_BOOT, "")


def _root_command(machine: Machine, remedy: str) -> str:
    for command in ("sh -c", *machine.root_commands):
        if machine.sh(f"{command} 'id -u'").stdout.strip() == "0":
            return command
    raise TuningError(f"Setting clocks on {machine.name} needs root. {remedy}")


def _write(
    machine: Machine, as_root: str, steps: Sequence[tuple[str, str]], wanted: dict[str, str], remedy: str
) -> None:
    """`wanted` is what must then read back."""
    script = "; ".join(f"echo {shlex.quote(value)} > {path}" for path, value in steps)
    finished = machine.sh(f"{as_root} {shlex.quote(script)}")
    # The kernel applies a new limit a moment after the write.
    for _ in range(5):
        found = machine.read(wanted)
        if not (wrong := next((path for path, value in wanted.items() if found.get(path) != value), None)):
            return
        cancellation.sleep(0.1)
    message = f"On {machine.name}, {wrong} reads {found.get(wrong or '')} after it was set to {wanted[wrong or '']}."
    raise TuningError(f"{message} {remedy}", finished.evidence)


def _restore(machine: Machine, undo: UndoList) -> bool:
    """Whether there was anything to restore."""
    if not (entries := undo.read()):
        return False
    if any(name == _BOOT and value != _boot(machine) for name, value in entries):
        entries = []
    if any(name == _FIXED for name, _ in entries):
        machine.sh("cmd power set-fixed-performance-mode-enabled false")
    if steps := [(path, value) for path, value in entries if _SETTING.fullmatch(path) and value]:
        remedy = f"An earlier job left it tuned; restart it, or restore what {undo.path} lists."
        governors = {path: value for path, value in steps if path.endswith("governor")}
        _write(machine, _root_command(machine, remedy), steps, governors, remedy)
    undo.write([])
    return bool(entries)
