"""Linux machines and Macs, through this host's OpenSSH client."""

import functools
from typing import Any

from ci_prof import progress, units
from ci_prof.errors import InputError
from ci_prof.records.plan import TargetSpec
from ci_prof.targets.remote.kind import KEYS, RemoteKind
from ci_prof.targets.remote.pool import Pool
from ci_prof.targets.ssh import client
from ci_prof.targets.ssh.pool import NO_HOST, Machines
from ci_prof.tools.compiler import CROSS_PLATFORM


class SshKind(RemoteKind):
    name, about = "ssh", "a Linux machine or a Mac that you can ssh to"
    keys = KEYS | {"host", "folder", "key_from", "known_hosts_from"}
    flags = ("ssh",)
    builds_itself = True

    def pool(self, spec: TargetSpec) -> Pool[Any]:
        return Machines(spec)

    def check(self, spec: TargetSpec) -> None:
        if not (spec.access.hosts or spec.rental):
            raise InputError(NO_HOST)

    def on_device(self, spec: TargetSpec, name: str) -> TargetSpec:
        return spec.replace(access=spec.access.replace(hosts=(name,)))

    def as_flagged(self, spec: TargetSpec, **flags: str | None) -> TargetSpec:
        return self.on_device(spec, str(flags["ssh"])).replace(rental=None)

    def at_address(self, spec: TargetSpec, address: str) -> TargetSpec:
        return self.on_device(spec, units.parse_host(address))

    def platform(self, spec: TargetSpec, *, from_sources: bool) -> str:
        """Arm Linux where the machine cannot be asked. The job that measures mends a wrong guess."""
        return CROSS_PLATFORM if spec.machine or spec.rental else _platform_of_machines(spec)

    def private_names(self, spec: TargetSpec) -> set[str]:
        return {name for host in spec.access.hosts for name in client.names_of(host)}


@functools.cache
def _platform_of_machines(spec: TargetSpec) -> str:
    if found := Machines(spec).first_fitting():
        return found.platform
    progress.warn(f"Cannot ask {' or '.join(spec.access.hosts)} for its platform, so the runner is for Arm Linux.")
    return CROSS_PLATFORM
