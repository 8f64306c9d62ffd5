"""`doctor`'s part for phones and machines: what each can do, and whether a small model runs on it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ci_prof import runtimes, temporary
from ci_prof.commands import direct
from ci_prof.errors import CiProfError, DeviceError, ExitCode, NoDeviceError
from ci_prof.pipeline import check, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.cases import Case
from ci_prof.records.devices import Conditions, Match, Waits
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import Environment
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import devices as wording
from ci_prof.targets import KINDS, clocks, cores, kind_of, ledger
from ci_prof.targets.remote import rentals
from ci_prof.targets.remote.kind import RemoteKind
from ci_prof.targets.remote.pool import Pool

# Somebody is waiting, and wants to hear of a problem rather than have it waited out.
_LEASE_S = 60
_SMOKE_BUDGET_S = 0.1


@dataclass
class Examined:
    """A device passes if it has no `problems`. `remarks` say what it can do."""

    serial: str
    environment: Environment | None = None
    conditions: Conditions | None = None
    remarks: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return ExitCode.NOT_MEASURED if self.problems else ExitCode.PASSED


def examine(specs: list[TargetSpec], cases: Sequence[tuple[TargetSpec, Case]] = ()) -> list[Examined]:
    """Each device is tried as the first target that may use it would. Passing ends its being set aside."""
    found: dict[str, Examined] = {}
    users: dict[str, TargetSpec] = {}
    spares: dict[str, TargetSpec] = {}
    with rentals.kept() as unreleased, contextlib.ExitStack() as rented:
        for spec in specs:
            kind, unnamed = kind_of(spec), Examined(f"the {spec.kind} target")
            assert isinstance(kind, RemoteKind)
            with _noting(unnamed):
                pool = kind.pool(rented.enter_context(kind.reached(spec)))
                unnamed.serial = pool.wanted or f"any {pool.noun}"
                if spec.rental:
                    pool.use(lambda _: None)
                answering = _survey(pool, found)
                fitting = [name for name in answering if pool.identity(name).fits(spec.match)]
                for name in fitting:
                    _check_cores(found[name], [case for target, case in cases if target == spec])
                users = dict.fromkeys(fitting, pool.spec) | users
                spares |= dict.fromkeys(answering, TargetSpec(kind=spec.kind, access=pool.spec.access))
                if answering and not fitting:
                    wanted = spec.match.model_dump(exclude_none=True).items()
                    unnamed.serial = ", ".join(f"{key}: {value}" for key, value in wanted)
                    raise NoDeviceError(f"No {pool.noun} fits this `match`. Add one, or widen it.")
            found |= {unnamed.serial: unnamed} if unnamed.problems else {}
        for name, spec in (spares | users).items():
            with _noting(found[name]):
                _try_out(found[name], spec)
    for examined in found.values():
        examined.problems += (
            ["It stays set aside."] if examined.problems and ledger.why_set_aside(examined.serial) else []
        )
    return [*found.values(), *(Examined("`release`", problems=[problem]) for problem in unreleased.values())]


def _survey(pool: Pool[Any], found: dict[str, Examined]) -> list[str]:
    """Adds the pool's devices to those `found`, and returns the names of the ones that answer."""
    if not (states := pool.states()):
        raise pool.none_found()
    for name in (name for name in states if name not in found):
        found[name] = Examined(name)
        with _noting(found[name]):
            _describe(found[name], states[name], pool)
    return [name for name in states if found[name].conditions]


@contextlib.contextmanager
def _noting(examined: Examined) -> Iterator[None]:
    try:
        yield
    except CiProfError as error:
        examined.problems.append(error.message)


def _describe(examined: Examined, state: str, pool: Pool[Any]) -> None:
    if problem := pool.problem_of(examined.serial, state):
        raise problem
    identity = pool.identity(examined.serial)
    examined.environment, examined.conditions = identity.environment, pool.conditions(examined.serial)
    examined.remarks += [*wording.abilities(identity.environment, examined.conditions), *identity.warnings]
    examined.remarks += filter(None, [clocks.caps_note(identity.environment.clusters, [examined.conditions.caps_khz])])


def _check_cores(examined: Examined, cases: list[Case]) -> None:
    assert examined.environment
    with _noting(examined):
        for case in cases:
            cores.choose(case.cores, case.threads, examined.environment)


def _try_out(examined: Examined, spec: TargetSpec) -> None:
    waits = Waits(lease_s=min(_LEASE_S, spec.waits.lease_s), ready_s=0, answer_s=spec.waits.answer_s, reconnect_s=0)
    alone = kind_of(spec).on_device(spec, examined.serial).replace(match=Match(), waits=waits, even_if_set_aside=True)
    examined.remarks.append(_smoke(alone))
    examined.remarks += ["It was set aside, and is in use again."] if ledger.why_set_aside(examined.serial) else []
    ledger.clear_failures(examined.serial)


def _smoke(spec: TargetSpec) -> str:
    with temporary.folder("smoke") as scratch:
        model, folder = runtimes.DEFAULT.write_sample(scratch), RunFolder(scratch / "run")
        direct.prepare_files(None, model, direct.FileOptions(), Options(budget_s=_SMOKE_BUDGET_S), folder, spec)
        (case,) = check.measure_and_report(folder).cases
    if case.failure or case.head_runner is None:
        raise DeviceError(case.reason)
    return wording.smoke(case)


def specs_to_examine(options: Options, specs: dict[str, TargetSpec]) -> list[TargetSpec]:
    """Renting costs money, so only a target that is named has its `acquire` run."""
    remote = [spec for spec in specs.values() if kind_of(spec).remote and (options.target or not spec.rental)]
    if options.target or options.named_kind:
        return remote
    unlisted = (kind for kind in KINDS.values() if kind not in map(kind_of, specs.values()))
    return remote + [target_specs.spec(kind.name, None, options) for kind in unlisted if kind.has_devices_in_sight()]
