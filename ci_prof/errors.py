"""Every error that a user can meet, with its exit code. The command line catches them once."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum

DAMAGED_OBSERVER_LOG = "The observer's log is damaged. Check the device's free space, and run again."


class ExitCode(IntEnum):
    PASSED = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    NOT_MEASURED = 3


class CiProfError(Exception):
    """The message names the subject and the remedy; `evidence` is output of the program that failed."""

    kind = "error"
    exit_code = ExitCode.NOT_MEASURED

    def __init__(self, message: str, evidence: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.evidence = evidence


class InputError(CiProfError):
    kind = "bad-input"
    exit_code = ExitCode.BAD_INPUT


class ConfigError(InputError):
    kind = "bad-config"


class SourceMissingError(InputError):
    """The function or file that a model comes from is not in this checkout."""

    kind = "source-missing"


class CredentialsError(CiProfError):
    """A case that meets it is skipped, and not failed."""

    kind = "no-credentials"
    exit_code = ExitCode.PASSED


class FetchError(CiProfError):
    kind = "fetch-failed"


class CheckoutError(CiProfError):
    kind = "checkout-failed"


class SetupError(CiProfError):
    kind = "setup-failed"


class ExportError(CiProfError):
    kind = "export-failed"


class BuildError(CiProfError):
    """`log` is the file with all that the failed tool printed."""

    kind = "build-failed"

    def __init__(self, message: str, evidence: str = "", log: str | None = None) -> None:
        super().__init__(message, evidence)
        self.log = log


class ToolError(CiProfError):
    kind = "tool-missing"


class HostMemoryError(CiProfError):
    kind = "out-of-memory"


class DeadlineError(CiProfError):
    kind = "deadline"


class RunnerError(CiProfError):
    kind = "runner-failed"


class RunnerCrashError(RunnerError):
    kind = "runner-crashed"


class RunnerStartError(RunnerError):
    """It ended before it looked at the model."""

    kind = "runner-not-started"


class RunnerHangError(RunnerError):
    kind = "runner-hung"


class DeviceError(CiProfError):
    """A fault of the device or its connection, and not of the model. Every such kind starts with `device-`."""

    kind = "device-failed"
    counts_against_device = True


class DeviceLostError(DeviceError):
    """The only kind that may pass by itself."""

    kind = "device-lost"


class DeviceStartingError(DeviceLostError):
    counts_against_device = False


class DeviceUnreachableError(DeviceLostError):
    kind = "device-unreachable"
    counts_against_device = False


class DeviceRefusedError(DeviceError):
    """Its keys or its set-up are wrong, and trying again would not help."""

    kind = "device-refused"
    counts_against_device = False


class NotAcquiredError(DeviceError):
    kind = "device-not-acquired"


class DeviceUnfitError(DeviceError):
    kind = "device-unfit"
    counts_against_device = False


class DiskFullError(DeviceError):
    kind = "device-full"


class NoDeviceError(DeviceError):
    kind = "device-missing"


class DeviceBusyError(DeviceError):
    kind = "device-busy"


class CoresError(DeviceError):
    kind = "device-cores"
    counts_against_device = False


class TuningError(DeviceError):
    kind = "device-untuned"
    counts_against_device = False


class PublishError(CiProfError):
    kind = "publish-failed"


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the choices."""
    names = sorted(choices)
    by_lower = {name.lower(): name for name in names}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[close[0]]}'?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
