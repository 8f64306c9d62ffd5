"""The devices that a target may use: choosing one, waiting for it, and going on when it fails."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from ci_prof import cancellation, progress
from ci_prof.errors import DeviceError, DeviceLostError, NoDeviceError
from ci_prof.records.devices import Conditions
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import leases, ledger
from ci_prof.targets.protocols import Session, T
from ci_prof.targets.remote.identity import Identity

ATTEMPTS = 3
# The state of a device that may be asked what it is.
READY = "device"
_RECONNECT_POLL_S = 0.5
# So that a device that stays hung does not cost each of the remaining cases a wait for its answer.
_ASK_AGAIN_S = 300

L = TypeVar("L", bound=leases.Claim)


class Pool(ABC, Generic[L]):
    """Its threads share what it has learned of the devices."""

    noun: str
    # The one device that the target asks for, if it does.
    wanted: str | None = None

    def __init__(self, spec: TargetSpec) -> None:
        self.spec = spec
        self._identities: dict[str, Identity] = {}
        # Devices that were there, and so are worth waiting for and connecting again.
        self._seen: set[str] = set()
        self._none_since: float | None = None
        # Those that did not say what they are, with the error and its time. One outage counts as one failure.
        self._silent: dict[str, tuple[DeviceError, float]] = {}

    @abstractmethod
    def states(self) -> dict[str, str]:
        """By name, of the devices that the target names or may find."""

    def problem_of(self, name: str, state: str) -> DeviceError | None:
        return None

    @abstractmethod
    def none_found(self) -> DeviceError: ...

    @abstractmethod
    def conditions(self, name: str) -> Conditions: ...

    @abstractmethod
    def _identify(self, name: str) -> Identity: ...

    @abstractmethod
    def _lease(self, name: str, identity: Identity) -> L: ...

    @abstractmethod
    def _opened(
        self, name: str, identity: Identity, lease: L, notes: Sequence[str]
    ) -> contextlib.AbstractContextManager[Session]: ...

    def capacity(self) -> int:
        try:
            return max(1, list(self.states().values()).count(READY))
        except DeviceError:
            return 1

    def use(self, work: Callable[[Session], T]) -> T:
        """Only a lost device is tried again. After any other fault, only a spare is."""
        failures: list[tuple[str, DeviceError]] = []
        while True:
            with self._leased(dict(failures)) as (name, identity, lease):
                notes = [f"Both sides were run again after a fault. {error.message}" for _, error in failures]
                try:
                    with self._opened(name, identity, lease, list(dict.fromkeys(notes))) as opened:
                        result = work(opened)
                except DeviceError as error:
                    self._failed(name, error)
                    failures.append((name, error))
                    if len(failures) == ATTEMPTS:
                        raise
                    progress.warn(error.message)
                else:
                    if not self.spec.even_if_set_aside:
                        ledger.clear_failures(name)
                    return result

    def identity(self, name: str) -> Identity:
        if not (known := self._identities.get(name)):
            known = self._identities[name] = self._identify(name)
            self._seen.add(name)
        return known

    def identities(self) -> Iterator[tuple[str, Identity]]:
        """Of the devices that answer now."""
        with contextlib.suppress(DeviceError):
            for name, state in self.states().items():
                with contextlib.suppress(DeviceError):
                    if state == READY:
                        yield name, self.identity(name)

    def first_fitting(self) -> Identity | None:
        return next((identity for _, identity in self.identities() if identity.fits(self.spec.match)), None)

    def _failed(self, name: str, error: DeviceError) -> None:
        self._identities.pop(name, None)
        if error.counts_against_device:
            ledger.record_failure(name, error)

    @contextlib.contextmanager
    def _leased(self, failed: Mapping[str, DeviceError]) -> Iterator[tuple[str, Identity, L]]:
        waiting = leases.Waiting(self.spec.waits.lease_s)
        while True:
            busy: dict[str, L] = {}
            problems: list[DeviceError] = []
            for name, identity in self._usable(failed, problems):
                try:
                    is_taken = (lease := self._lease(name, identity)).take()
                except DeviceLostError as error:
                    self._identities.pop(name, None)
                    problems.append(error)
                    continue
                self._none_since, busy[name] = None, lease
                if is_taken:
                    try:
                        yield name, identity, lease
                    finally:
                        lease.release()
                    return
            if busy:
                waiting.wait(busy)
            else:
                self._await_return(problems, failed)

    def _usable(self, failed: Mapping[str, DeviceError], problems: list[DeviceError]) -> Iterator[tuple[str, Identity]]:
        """One at a time, so that one that hangs delays no case that another can take. Those in doubt come last."""
        try:
            states = self.states()
        except DeviceError as error:
            problems.append(error)
            return
        gone = sorted(self._seen - states.keys())
        problems += [DeviceLostError(f"{name} is no longer attached. Check its cable or network.") for name in gone]

        def doubt(name: str) -> tuple[bool, bool, int]:
            return name in failed, name in self._silent, len(ledger.read(name, "failures"))

        for name in sorted(states, key=doubt):
            try:
                yield name, self._vetted(name, states[name], failed.get(name))
            except DeviceError as error:
                problems.append(error)

    def _vetted(self, name: str, state: str, earlier: DeviceError | None) -> Identity:
        if earlier and not isinstance(earlier, DeviceLostError):
            raise earlier
        if not self.spec.even_if_set_aside and (reason := ledger.why_set_aside(name)):
            raise NoDeviceError(reason)
        if problem := self.problem_of(name, state):
            raise problem
        if silent := self._silent.get(name):
            last, asked_at = silent
            may_return = self._is_awaited(last, name in self._seen) and not self._has_given_up()
            if time.monotonic() - asked_at < (_RECONNECT_POLL_S if may_return else _ASK_AGAIN_S):
                raise last
        try:
            identity = self.identity(name)
        except DeviceError as error:
            if self._silent.setdefault(name, (error, 0))[0] is error:
                self._failed(name, error)
            self._silent[name] = error, time.monotonic()
            raise
        self._silent.pop(name, None)
        if not identity.fits(self.spec.match):
            has = {"model": identity.model, "soc": identity.environment.soc, "isa": identity.environment.isa}
            asked = " and ".join(
                f"{key} `{has[key] or 'none'}`" for key in self.spec.match.model_dump(exclude_none=True)
            )
            remedy = f"Widen it, or add a {self.noun} that fits."
            raise NoDeviceError(f"{name} has {asked}, which the target's `match` does not allow. {remedy}")
        return identity

    def _is_awaited(self, problem: DeviceError, was_seen: bool) -> bool:
        return isinstance(problem, DeviceLostError) and (was_seen or self.spec.is_starting)

    def _has_given_up(self) -> bool:
        since = self._none_since
        return since is not None and time.monotonic() - since >= self.spec.waits.reconnect_s

    def _await_return(self, problems: list[DeviceError], failed: Mapping[str, DeviceError]) -> None:
        """The wait is spent once, not once for each of the cases that are left."""
        limit_s = self.spec.waits.reconnect_s
        if any(self._is_awaited(problem, bool(self._seen)) for problem in problems):
            if self._none_since is None:
                self._none_since = time.monotonic()
                what = "come back" if self._seen else "answer"
                progress.step(f"Waiting up to {limit_s:g} s for a {self.noun} to {what}")
            if not self._has_given_up():
                cancellation.sleep(_RECONNECT_POLL_S)
                return
        if not (known := [*failed.values(), *problems]):
            raise self.none_found()
        raise type(known[0])(" ".join(dict.fromkeys(each.message for each in known)), known[0].evidence)
