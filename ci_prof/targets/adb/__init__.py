"""Android phones, through the adb server of this host. adbutils is slow to import, so only reaching one does that."""

import contextlib
import functools
import os
import re
from typing import Any

from ci_prof.errors import DeviceError
from ci_prof.records.plan import TargetSpec
from ci_prof.runners import toolchains
from ci_prof.targets.remote.kind import KEYS, RemoteKind
from ci_prof.targets.remote.pool import Pool
from ci_prof.tools.compiler import CROSS_PLATFORM


class AdbKind(RemoteKind):
    name, about = "adb", "a phone"
    keys = KEYS | {"serial", "remote_device"}
    flags = ("serial", "remote_device")
    phone = True

    def pool(self, spec: TargetSpec) -> Pool[Any]:
        from ci_prof.targets.adb.pool import Phones

        return Phones(spec)

    def on_device(self, spec: TargetSpec, name: str) -> TargetSpec:
        return spec if name == spec.remote else spec.replace(serial=name, remote=None)

    def as_flagged(self, spec: TargetSpec, **flags: str | None) -> TargetSpec:
        return spec.replace(serial=flags["serial"], remote=flags["remote_device"], rental=None)

    def at_address(self, spec: TargetSpec, address: str) -> TargetSpec:
        if not re.fullmatch(r"[\w.:\[\]-]{1,200}", address):
            raise ValueError(address)
        is_address = re.fullmatch(r".+:\d+", address)
        return spec.replace(serial=None if is_address else address, remote=address if is_address else None)

    def platform(self, spec: TargetSpec, *, from_sources: bool) -> str:
        """An NDK build where there are sources and an NDK, and else a Linux one that brings its own glibc."""
        platform = CROSS_PLATFORM if spec.machine or spec.rental else _platform_of_phones(spec)
        return toolchains.ANDROID if from_sources and platform == CROSS_PLATFORM and toolchains.ndk() else platform

    def has_devices_in_sight(self) -> bool:
        """No adb server is started for somebody who has shown no sign of a phone."""
        from ci_prof.targets.adb import server

        with contextlib.suppress(DeviceError):
            return server.is_running() and bool(self.pool(TargetSpec(kind=self.name)).states())
        return False

    def private_names(self, spec: TargetSpec) -> set[str]:
        names, pool = {spec.serial or "", spec.remote or "", os.environ.get("ANDROID_SERIAL", "")}, self.pool(spec)
        with contextlib.suppress(DeviceError):
            names |= pool.states().keys()
        return names | {identity.hardware for _, identity in pool.identities()}


@functools.cache
def _platform_of_phones(target: TargetSpec) -> str:
    """An x86 emulator's, if that is what is attached here. The machine that builds may have no phone at all."""
    from ci_prof.targets.adb import pool, server

    found = pool.Phones(target).first_fitting() if target.remote or server.is_running() else None
    return found.platform if found else CROSS_PLATFORM
