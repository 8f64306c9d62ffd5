"""What differs between a lab of phones and one of machines: their faults, and what may be left on them."""

import contextlib
import os
import signal
import subprocess  # noqa: TID251 - a job has to be signalled while it runs
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tests.rig import lab as rig
from tests.rig import machines

ANSWER_S = 3


@dataclass(frozen=True)
class Scene:
    lab: rig.Lab
    device: Any
    job: subprocess.Popen[bytes]

    def kill_runners(self, number: int) -> None:
        with contextlib.suppress(TimeoutError, ProcessLookupError):
            rig.until(lambda: self.device.runners() or self.job.poll() is not None, 5)
            for pid in self.device.runners():
                os.kill(pid, number)

    def fill_disk(self) -> None:
        with contextlib.suppress(OSError):
            (self.device.data / "filler").write_bytes(bytes(64 << 20))

    def drop(self) -> None:
        self.device.do("unplug")
        self.device.do("plug")


Faults = Mapping[str, Callable[[Scene], object]]


@dataclass(frozen=True)
class DeviceLab:
    """`keys` are those of a target of its first two devices.

    `left_to_the_next_job` says, for a fault, how many of the devices only the next job can clear up.
    """

    name: str
    flag: str
    keys: Mapping[str, object]
    add: Callable[[rig.Lab, str], Any]
    reconnect: Callable[[rig.Lab, Any], object]
    faults: Faults
    has_leftovers: Callable[[rig.Lab, Sequence[Any]], bool]
    left_to_the_next_job: Mapping[str, int]


def _lasts(is_there: Callable[[], object], seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        rig.until(lambda: not is_there(), seconds)
    return bool(is_there())


def _is_left_on_phones(lab: rig.Lab, phones: Sequence[rig.Device]) -> bool:
    is_running = _lasts(lambda: any(phone.processes() for phone in phones), 2)
    is_tuned = any((phone.state / "fixed_performance").read_text() != "false\n" for phone in phones)
    return is_running or is_tuned or any(map(rig.is_locked, lab.folder.glob("devices/*.lock")))


def _is_left_on_machines(_: rig.Lab, boards: Sequence[machines.Machine]) -> bool:
    """A machine that hears nothing ends all by itself, within four times `waits.answer`."""
    is_running = _lasts(lambda: any(board.leftovers() for board in boards), 4 * ANSWER_S + 2)
    return is_running or any(rig.is_locked(board.lease_file) for board in boards)


def _trust(lab: rig.Lab, board: machines.Machine) -> None:
    with (lab.folder / "ssh/known_hosts").open("a") as known:
        known.write(board.host_key_line)


_OF_BOTH: Faults = {
    "hung": lambda scene: scene.device.do("hang"),
    "disk full": Scene.fill_disk,
    "runner out of memory": lambda scene: scene.kill_runners(signal.SIGKILL),
    "runner crashed": lambda scene: scene.kill_runners(signal.SIGSEGV),
    "job cancelled": lambda scene: scene.job.send_signal(signal.SIGINT),
    "job killed": lambda scene: scene.job.kill(),
}
_PHONES = DeviceLab(
    name="adb",
    flag="--serial",
    keys={"tuning": {"fixed-performance": True}},
    add=lambda lab, size: lab.phone(data=size),
    reconnect=lambda lab, phone: lab.wait_for(phone.serial),
    faults={
        "unplugged": lambda scene: scene.device.do("unplug"),
        "adb server killed": lambda scene: scene.lab.adb("kill-server"),
        "throttled": lambda scene: scene.device.answers("thermalservice", 3, 2, 0),
        **_OF_BOTH,
    },
    has_leftovers=_is_left_on_phones,
    left_to_the_next_job={"unplugged": 1, "hung": 1, "job killed": 2},
)
_MACHINES = DeviceLab(
    name="ssh",
    flag="--ssh",
    keys={"host": [f"tester@127.0.0.1:{port}" for port in rig.PORTS[:2]]},
    add=lambda lab, size: machines.add(lab, data=size),
    reconnect=_trust,
    faults={
        "dropped": Scene.drop,
        "dropped, then refused": lambda scene: scene.device.do("unplug"),
        "dropped, then another host key": lambda scene: scene.device.change_host_key(),
        **_OF_BOTH,
    },
    has_leftovers=_is_left_on_machines,
    left_to_the_next_job={},
)
LABS = {each.name: each for each in (_PHONES, _MACHINES)}
