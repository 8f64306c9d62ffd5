"""A kind of target whose devices are reached through a shell, and may be rented."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ci_prof.errors import DeviceUnreachableError, NotAcquiredError
from ci_prof.records.plan import TargetSpec
from ci_prof.targets.protocols import Session, T, Target, TargetKind
from ci_prof.targets.remote import rentals
from ci_prof.targets.remote.pool import Pool

KEYS = frozenset({"platform", "cores", "ready", "waits", "tuning", "match", "cache", "acquire", "release", "needs"})


class RemoteKind(TargetKind):
    remote = True

    @abstractmethod
    def pool(self, spec: TargetSpec) -> Pool[Any]: ...

    @abstractmethod
    def at_address(self, spec: TargetSpec, address: str) -> TargetSpec:
        """With the one device that `acquire` printed. Raises ValueError for what is no address."""

    def connect(self, spec: TargetSpec) -> Target:
        return _Rented(self, spec) if spec.rental else self.pool(spec)

    @contextlib.contextmanager
    def reached(self, spec: TargetSpec) -> Iterator[TargetSpec]:
        if spec.rental is None:
            yield spec
            return
        with rentals.kept():
            acquired = rentals.acquire(spec.rental, spec.waits.acquire_s)
            # The next rental at this address is another device, so no failure is held against it.
            own = spec.replace(rental=None, is_starting=True, even_if_set_aside=True)
            own = own.replace(access=own.access.replace(known_hosts_file=acquired.known_hosts_file))
            try:
                own = self.at_address(own, acquired.address) if acquired.address else own
            except ValueError:
                remedy = "Print the device's address last, and send other output to standard error."
                raise NotAcquiredError(f"The last line that `acquire` printed is no address. {remedy}") from None
            yield own


@dataclass
class _Rented:
    """Nothing is acquired until a case needs the device."""

    kind: RemoteKind
    spec: TargetSpec
    _pools: dict[TargetSpec, Pool[Any]] = field(default_factory=dict)

    def capacity(self) -> int:
        return 1

    def use(self, work: Callable[[Session], T]) -> T:
        with self.kind.reached(self.spec) as spec:
            try:
                return self._pools.setdefault(spec, self.kind.pool(spec)).use(work)
            except DeviceUnreachableError as error:
                hint = (
                    "`acquire` must print the address last, or nothing. If it starts slowly, raise `waits.reconnect`."
                )
                raise DeviceUnreachableError(f"{error.message} {hint}", error.evidence) from None
