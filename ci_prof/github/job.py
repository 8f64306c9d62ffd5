"""What a step hands to the runner: the job summary, step outputs and annotations."""

import atexit
import os
import secrets
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from ci_prof import progress
from ci_prof.errors import PublishError

# GitHub drops a larger summary whole.
MAX_SUMMARY_BYTES = 1 << 20
MIN_SUMMARY_BYTES = 8 << 10
MAX_OUTPUT_CHARS = 4096
MAX_UTF8_BYTES_PER_CHAR = 4

_resume_tokens: list[str] = []


def write_summary(render: Callable[[int], str]) -> bool:
    """Add `render(max_chars)` to the step's summary. False if there is no summary to add to."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return False
    path = Path(name)
    used = path.stat().st_size if path.is_file() else 0
    # The blank line ends whatever block the step wrote last.
    gap = "\n\n" if used else ""
    room = MAX_SUMMARY_BYTES - used - len(gap)
    if room < MIN_SUMMARY_BYTES:
        warn("This step's summary is full, so the report is not in it. Publish in a step of its own.")
        return False
    text = render(room)
    if len(text.encode(errors="replace")) > room:
        text = render(room // MAX_UTF8_BYTES_PER_CHAR)
    _append(path, gap + text, "GITHUB_STEP_SUMMARY")
    return True


def set_outputs(outputs: Mapping[str, str], most_chars: int | None = MAX_OUTPUT_CHARS) -> None:
    if not (name := os.environ.get("GITHUB_OUTPUT")):
        return
    # A delimiter that no value can foresee, so that a value cannot end itself and set another output.
    end = f"ci_prof_{secrets.token_hex(16)}"
    text = "".join(f"{key}<<{end}\n{value[:most_chars]}\n{end}\n" for key, value in outputs.items())
    _append(Path(name), text, "GITHUB_OUTPUT")


def unmaskable(text: str) -> str:
    """As a JSON string in which every character is an escape.

    GitHub drops a job's output if it holds any line of a secret, and a secret that is JSON has lines such as `{`.
    """
    return '"' + "".join(f"\\u{ord(character):04x}" for character in text) + '"'


def annotate(
    level: Literal["warning", "error"], message: str, file: str | None = None, line: int | None = None
) -> None:
    """Show a message on the run's page, and at a line of the diff. Not on standard output, which may hold JSON."""
    if _in_workflow():
        place = f",file={_escaped(file).replace(':', '%3A').replace(',', '%2C')},line={line or 1}" if file else ""
        was_muted = _unmute()
        print(f"::{level} title=ci_prof{place}::{_escaped(message)}", file=sys.stderr, flush=True)
        if was_muted:
            mute()


def _escaped(text: str) -> str:
    return text[:MAX_OUTPUT_CHARS].replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def mute() -> None:
    """From now on, the runner takes nothing that this process prints for a command, save through `annotate`."""
    if _in_workflow() and not _resume_tokens:
        # One stream, since the runner reads two in no fixed order.
        sys.stdout.flush()
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        _resume_tokens.append(secrets.token_hex(16))
        print(f"::stop-commands::{_resume_tokens[0]}", file=sys.stderr, flush=True)
        atexit.register(_unmute)


def _unmute() -> bool:
    if not _resume_tokens:
        return False
    sys.stdout.flush()
    print(f"::{_resume_tokens.pop()}::", file=sys.stderr, flush=True)
    return True


def warn(message: str) -> None:
    if _in_workflow():
        annotate("warning", message)
    else:
        progress.warn(message)


def _in_workflow() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _append(path: Path, text: str, variable: str) -> None:
    try:
        with path.open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(text)
    except OSError as error:
        raise PublishError(f"Cannot write to {path}: {error.strerror}. Check {variable}.") from None
