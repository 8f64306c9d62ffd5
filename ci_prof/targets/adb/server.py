"""The adb server: which phones it has, and in what state."""

import contextlib
import re
import socket
import struct
import sys
from collections.abc import Iterator
from subprocess import SubprocessError  # noqa: TID251

import adbutils

from ci_prof.errors import DeviceError, DeviceLostError
from ci_prof.targets.remote.shell import no_answer

_REMEDIES = {
    "unauthorized": "has not authorised this host. Unlock it, and accept the USB debugging prompt with Always allow.",
    "no permissions": "may not be used by this user. Install Android's udev rules, and join the group plugdev.",
    "offline": "is offline. Check its cable or network, and restart it if that does not help.",
}
# All that adbutils raises for a broken connection, and for an adb that it cannot find or start.
_LOST = (adbutils.AdbError, EOFError, OSError, AssertionError, struct.error, RuntimeError, SubprocessError)
_PASSING_STATES = ("offline", "connecting", "authorizing")


@contextlib.contextmanager
def as_device_errors(subject: str, timeout_s: float) -> Iterator[None]:
    try:
        yield
    except (adbutils.AdbTimeout, TimeoutError):
        raise no_answer(subject, timeout_s) from None
    except _LOST as error:
        remedy = "Check its cable or network, and that the adb server runs."
        raise DeviceLostError(f"The connection to {subject} was lost. {remedy}", str(error)) from None


def client(timeout_s: float) -> adbutils.AdbClient:
    """It starts the server if none runs."""
    return adbutils.AdbClient(socket_timeout=timeout_s)


def is_running() -> bool:
    own = client(1)
    with contextlib.suppress(OSError), socket.create_connection((own.host, own.port), timeout=1):
        return True
    return False


def states(timeout_s: float) -> dict[str, str]:
    """Of every phone, since adbutils' own list hides those that are not ready."""
    try:
        with as_device_errors("the adb server", timeout_s), client(timeout_s).make_connection() as connection:
            connection.send_command("host:devices")
            connection.check_okay()
            return dict(line.split("\t", 1) for line in connection.read_string_block().splitlines() if "\t" in line)
    except DeviceLostError as error:
        if is_running():
            raise
        package = "brew install android-platform-tools" if sys.platform == "darwin" else "apt-get install adb"
        remedy = f"Install adb (`{package}`, or Android's platform-tools), and run `adb start-server`."
        raise DeviceLostError(f"No adb server runs, and none could be started. {remedy}", error.evidence) from None


def connect(address: str, timeout_s: float) -> str:
    """Returns what the server said, which is how it reports a failure. A phone on USB needs no connecting."""
    if not re.fullmatch(r".+:\d+", address):
        return ""
    try:
        with as_device_errors(address, timeout_s):
            return str(client(timeout_s).connect(address, timeout_s))
    except DeviceLostError as error:
        return error.message


def problem_of(serial: str, state: str) -> DeviceError | None:
    if state == "device":
        return None
    known = (remedy for name, remedy in _REMEDIES.items() if state.startswith(name))
    message = f"{serial} {next(known, f'is in the state {state}. Start Android on it, and wait until it is up.')}"
    return DeviceLostError(message) if state in _PASSING_STATES else DeviceError(message)
