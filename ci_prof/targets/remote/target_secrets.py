"""The secrets that reach a target. A workflow's are taken out of the environment, so that no command inherits them."""

import json
import os

from ci_prof.errors import InputError

# The action's input `target-secrets`.
VARIABLE = "CI_PROF_TARGET_SECRETS"

_taken: dict[str, str] = {}


def take() -> None:
    """Each line is NAME=JSON. A value that is no string stands for a secret that GitHub did not give."""
    lines = os.environ.pop(VARIABLE, "").split("\n")
    for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
        name, _, written = line.partition("=")
        try:
            given = json.loads(written)
        except (ValueError, RecursionError):
            raise InputError(
                f"Line {number} of the input target-secrets is not valid. Write NAME=${{{{ toJSON(secrets.NAME) }}}}."
            ) from None
        _taken[name.strip()] = given if isinstance(given, str) else ""


def value(name: str) -> str:
    """The workflow's, or else the variable of that name."""
    return _taken.get(name) or os.environ.get(name, "")
