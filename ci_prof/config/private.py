"""Files that git does not hold and GitHub must not: a model's `fetch`, and the section `private`."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from ci_prof.sections.values import OneOrMore, Section, Text

_NAME = r"^[A-Za-z_][A-Za-z0-9_]{0,99}$"


def _variable(value: object) -> object:
    """The error does not quote the value, which may be the secret itself."""
    if isinstance(value, str) and not re.fullmatch(_NAME, value):
        raise ValueError("write only the name of the variable that holds it, such as MY_SECRET: no `$`, path or value.")
    return value


Variable = Annotated[str, Field(pattern=_NAME), BeforeValidator(_variable)]
Variables = OneOrMore[Variable]


class FetchSection(Section):
    """A file that a command fetches, once for each digest."""

    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
    command: Text
    """Writes the file to `$CI_PROF_FILE`. Its digest is in `$CI_PROF_DIGEST`."""


class PrivateSection(Section):
    """With it, the workflows upload no model, input or output. Models go to the devices through your own store."""

    put: Text
    """A command of the export job, which stores `$CI_PROF_FILE` under `$CI_PROF_DIGEST`."""
    get: Text
    """A command of a device's job, which writes that file to `$CI_PROF_FILE`. It gets no secret from GitHub."""
    needs: Variables = ()
    """The secrets that `put` needs."""
