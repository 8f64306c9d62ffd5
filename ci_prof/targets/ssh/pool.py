"""The machines that a target may use. Each has one connection, which all of this process shares."""

import atexit
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ci_prof.errors import DeviceError, NoDeviceError
from ci_prof.records.devices import Access, Conditions
from ci_prof.targets.protocols import Session
from ci_prof.targets.remote.identity import Identity
from ci_prof.targets.remote.pool import READY, Pool
from ci_prof.targets.ssh import machine
from ci_prof.targets.ssh.connection import Connection
from ci_prof.targets.ssh.lease import MachineLease, TunedThere

NO_HOST = "The ssh target names no machine. Give it a `host`, or pass --ssh HOST."


@dataclass(frozen=True)
class _Reached:
    connection: Connection
    identity: Identity
    lease: MachineLease


_reached: dict[Access, _Reached] = {}
_connecting: dict[Access, threading.Lock] = defaultdict(threading.Lock)


class Machines(Pool[MachineLease]):
    noun = "machine"

    def states(self) -> dict[str, str]:
        return dict.fromkeys(self.spec.access.hosts, READY)

    def none_found(self) -> DeviceError:
        silent = "`acquire` printed no address. Print the machine's USER@HOST:PORT last, or give the target a `host`."
        return NoDeviceError(silent if self.spec.is_starting else NO_HOST)

    def conditions(self, name: str) -> Conditions:
        reached = self._reach(name)
        return machine.conditions(reached.connection, reached.identity.environment)

    def _identify(self, name: str) -> Identity:
        return self._reach(name).identity

    def _lease(self, name: str, identity: Identity) -> MachineLease:
        return self._reach(name).lease

    def _opened(
        self, name: str, identity: Identity, lease: MachineLease, notes: Sequence[str]
    ) -> AbstractContextManager[Session]:
        return machine.SshSession.opened(lease.connection, identity, self.spec, notes, TunedThere(lease.connection))

    def _reach(self, host: str) -> _Reached:
        access = self.spec.access.replace(hosts=(host,))
        with _connecting[access]:
            if not ((known := _reached.get(access)) and known.connection.is_open):
                connection = Connection(host, access, self.spec.waits.answer_s)
                atexit.register(connection.close)
                try:
                    identity = machine.identify(connection)
                    connection.root = machine.make_root(connection, access.folder)
                except DeviceError:
                    connection.close()
                    raise
                known = _reached[access] = _Reached(connection, identity, MachineLease(connection))
            return known
