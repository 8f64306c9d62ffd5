"""The phones that a target may use."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

from ci_prof.errors import DeviceError, DeviceLostError, NoDeviceError
from ci_prof.records.devices import Conditions
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import leases, ledger
from ci_prof.targets.adb import android, server
from ci_prof.targets.adb.phone import Phone
from ci_prof.targets.adb.session import AdbSession
from ci_prof.targets.protocols import Session
from ci_prof.targets.remote.identity import Identity
from ci_prof.targets.remote.pool import Pool


class Phones(Pool[leases.Lease]):
    noun = "phone"

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        anywhere = not (spec.serial or spec.remote or spec.match.model_dump(exclude_none=True))
        self.wanted = spec.remote or spec.serial or (os.environ.get("ANDROID_SERIAL") if anywhere else None)

    def states(self) -> dict[str, str]:
        """Of the phones that the target's serial allows. A new adb server has forgotten those on the network."""
        answer_s = self.spec.waits.answer_s
        found = server.states(answer_s)
        addresses = {*filter(None, [self.spec.remote]), *self._seen} - found.keys()
        said = {address: server.connect(address, answer_s) for address in addresses}
        found = server.states(answer_s) if said else found
        if self.spec.remote in said and self.spec.remote not in found:
            remedy = "Check the address, and that the phone has debugging over the network switched on."
            kind = DeviceLostError if self._seen or self.spec.is_starting else NoDeviceError
            raise kind(f"Cannot connect to {self.spec.remote}. {remedy}", said[self.spec.remote])
        own = {serial: state for serial, state in sorted(found.items()) if self.wanted in (None, serial)}
        self._seen |= own.keys()
        return own

    def problem_of(self, name: str, state: str) -> DeviceError | None:
        return server.problem_of(name, state)

    def none_found(self) -> NoDeviceError:
        missing = f"The phone {self.wanted} is not" if self.wanted else "No phone is"
        return NoDeviceError(f"{missing} attached. Connect it, switch USB debugging on, and run `ci_prof doctor`.")

    def conditions(self, name: str) -> Conditions:
        return android.conditions(self._phone(name), self.identity(name).environment.clusters)

    def _identify(self, name: str) -> Identity:
        return android.identify(self._phone(name))

    def _lease(self, name: str, identity: Identity) -> leases.Lease:
        return leases.Lease(identity.hardware)

    def _opened(
        self, name: str, identity: Identity, lease: leases.Lease, notes: Sequence[str]
    ) -> AbstractContextManager[Session]:
        return AdbSession.opened(self._phone(name), identity, self.spec, notes, ledger.Tuned(identity.hardware))

    def _phone(self, serial: str) -> Phone:
        return Phone(serial, self.spec.waits.answer_s)
