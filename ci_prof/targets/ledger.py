"""What a host remembers of its devices between jobs, in a folder that all its users share."""

import contextlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.errors import DeviceError

# Not the cache, which each runner instance may have its own of, and not /tmp, which a reboot clears.
DEFAULT_FOLDER = "/var/tmp/ci_prof-devices"
FAILURES_TO_SET_ASIDE = 3


def path(name: str, kind: str) -> Path:
    folder = Path(os.environ.get("CI_PROF_DEVICES") or DEFAULT_FOLDER)
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise DeviceError(f"Cannot keep leases in {folder}. Make it writable, or name another in CI_PROF_DEVICES.")
    return folder / file_name(name, kind)


def file_name(name: str, kind: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9.-]', '_', name)[:60]}-{files.digest_value(name)[:8]}.{kind}"


def read(name: str, kind: str) -> list[list[str]]:
    return parse(files.read_or_empty(path(name, kind)))


def parse(text: str) -> list[list[str]]:
    """Anything but what `write` wrote counts as empty."""
    with contextlib.suppress(ValueError, TypeError):
        return [[str(first), str(second)] for first, second in json.loads(text)]
    return []


def write(name: str, kind: str, entries: list[list[str]]) -> None:
    file = path(name, kind)
    try:
        if entries:
            files.write_text(file, json.dumps(entries))
            file.chmod(0o644)
        else:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise DeviceError(f"Cannot change {file}: {error.strerror}. Give its folder the mode 0777.") from None


@dataclass(frozen=True)
class Tuned:
    """The settings to undo on a device that only this host uses."""

    name: str

    @property
    def path(self) -> Path:
        return path(self.name, "tuning")

    def read(self) -> list[list[str]]:
        return read(self.name, "tuning")

    def write(self, entries: list[list[str]]) -> None:
        write(self.name, "tuning", entries)


def record_failure(serial: str, error: DeviceError) -> None:
    write(serial, "failures", [*read(serial, "failures"), [error.kind, error.message]][-FAILURES_TO_SET_ASIDE:])


def clear_failures(serial: str) -> None:
    write(serial, "failures", [])


def why_set_aside(serial: str) -> str | None:
    failures = read(serial, "failures")
    if len(failures) < FAILURES_TO_SET_ASIDE:
        return None
    last = failures[-1][0].replace("-", " ")
    return f"{serial} is set aside after {len(failures)} failures in a row ({last}). Mend it, and run `ci_prof doctor`."
