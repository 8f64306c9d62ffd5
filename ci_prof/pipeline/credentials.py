"""The secrets of models and targets: when their lack may skip a case, and keeping their values out of every file."""

import contextlib
from collections.abc import Iterable, Sequence

from ci_prof import units
from ci_prof.config.schema import Config
from ci_prof.errors import CredentialsError, ExitCode
from ci_prof.github import event
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import CaseResult, Skip
from ci_prof.targets.remote import target_secrets

# Masking a shorter value would hide ordinary text, and so give the value away.
_LEAST_MASKED_CHARS = 4


def unless_excused(failure: Failure, case: Case, base: Config | None) -> Failure:
    """A lack that would switch the check off becomes a failure of its own kind, which no longer skips the case."""
    if failure.kind != CredentialsError.kind:
        return failure
    if event.gets_secrets():
        remedy = "Add the secret to the repository, and run `ci_prof init --force`."
    elif base and case.model in base.models and not base.models[case.model].needs:
        remedy = "Only this change needs the secret, so the case cannot be skipped."
    else:
        return failure
    message = f"{case.model} was not measured: {failure.message}. {remedy}"
    return Failure(kind="missing-secret", message=message, exit_code=ExitCode.NOT_MEASURED)


def withheld(target: TargetSpec) -> Skip | None:
    """In a workflow run that does not get the target's secrets. A pull request started by hand may be a fork's."""
    if not (target.secrets and event.name()):
        return None
    if event.gets_secrets() and not event.read_event().input("pull-request"):
        return None
    reason = "its target needs a secret, which is kept from forks, from Dependabot and from checks started by hand"
    return Skip(state="withheld", reason=reason)


def masked(failure: Failure, names: Iterable[str]) -> Failure:
    """GitHub masks its log, and neither comments nor artifacts."""
    values = _values(names)
    return failure.replace(message=_without(values, failure.message), evidence=_without(values, failure.evidence))


def masked_result(result: CaseResult, names: Sequence[str]) -> CaseResult:
    """The address that `acquire` prints may be a secret, and it names the device in a result that succeeded too."""
    values, where = _values(names), result.environment
    return result.replace(
        environment=where and where.replace(serial=where.serial and _without(values, where.serial)),
        notes=tuple(_without(values, note) for note in result.notes),
        base_failure=result.base_failure and masked(result.base_failure, names),
        head_failure=result.head_failure and masked(result.head_failure, names),
    )


def _values(names: Iterable[str]) -> list[str]:
    """The longest come first. Of an address, ssh's own messages show the host alone."""
    values = {line.strip() for name in names for line in target_secrets.value(name).splitlines()}
    for value in tuple(values):
        with contextlib.suppress(ValueError):
            host = units.split_host(value)[1]
            values |= {host, host.lower()}
    return sorted((each for each in values if len(each) >= _LEAST_MASKED_CHARS), key=len, reverse=True)


def _without(values: Sequence[str], text: str) -> str:
    for value in values:
        text = text.replace(value, "***")
    return text
