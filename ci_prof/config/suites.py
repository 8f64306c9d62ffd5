"""The `suites` and `accepted` sections."""

from typing import Annotated, Literal

from pydantic import Field

from ci_prof.sections.values import OneOrMore, Percent, Seconds, Section, SustainedSeconds, Text, one_of

# They exist whether or not a config lists them, and then hold every case.
PULL_REQUEST = "pull-request"
NIGHTLY = "nightly"

SuiteName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$")]
_Against = Literal["base", "stored"]
_Devices = Literal["always", "dispatch"]


class SuiteSection(Section):
    """Some of the cases, and how the workflows run them."""

    cases: OneOrMore[Text] = ()
    """Case ids, model names or globs. Without it, every case."""
    paths: OneOrMore[Text] = ()
    """Globs of the files that can change a model. A pull request that touches none is not checked."""
    ignore_paths: OneOrMore[Text] = Field(default=(), alias="ignore-paths")
    """Globs of the files that cannot."""
    against: Annotated[_Against, one_of(_Against)] = "base"
    """`stored` compares a pull request with its base's baselines, and does not export or measure the base."""
    devices: Annotated[_Devices, one_of(_Devices)] = "always"
    """`dispatch` keeps every pull request off the devices, as a fork's is, until a maintainer names its commit."""
    wait: Annotated[Seconds, Field(le=5 * 3600)] = Field(default="45min", validate_default=True)
    """How long to wait for the results of self-hosted jobs."""
    sustained: SustainedSeconds | None = None
    """Takes the place of its models' `sustained`. Under `nightly`, pull requests do not wait for it."""
    shard: Annotated[int, Field(ge=1)] = 25
    """The most cases for one job."""


class AcceptedSection(Section):
    """A cost that is intended. It counts for the change that adds the entry, and for no later one."""

    cases: Annotated[OneOrMore[Text], Field(min_length=1)]
    """Case ids, model names or globs."""
    up_to: Percent = Field(default="0%", validate_default=True, alias="up-to")
    """The most that any metric may rise."""
    accuracy: Percent = Field(default="0%", validate_default=True)
    """The most that accuracy may fall, in points."""
    reason: Text
    """Why. The report quotes it."""
