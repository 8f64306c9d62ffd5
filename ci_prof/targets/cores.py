"""Which of a device's cores a case's `cores` means."""

from ci_prof import units
from ci_prof.errors import InputError
from ci_prof.records.results import Environment
from ci_prof.units import plural


def choose(cores: str | None, threads: int, environment: Environment) -> tuple[int, ...]:
    """None of them, for a case that is not pinned.

    `big` is the fastest cluster and `little` the slowest, each with as many of its neighbours as the threads need.
    """
    if cores is None:
        return ()
    device, clusters = environment.device, environment.clusters
    if environment.platform.startswith("darwin"):
        raise InputError("macOS cannot pin a process to cores. Remove `cores` from this target.")
    if cores not in units.CORE_KINDS:
        chosen = units.parse_cpus(cores)
        known = [cpu for cluster in clusters for cpu in cluster.cpus]
        if known and (missing := sorted(set(chosen) - set(known))):
            raise InputError(f"{device} has no core {missing[0]}. Choose `cores` from {units.format_cpus(known)}.")
    elif not clusters:
        raise InputError(f"{device} does not say which cores are {cores}. Give `cores` their numbers, such as 4-7.")
    else:
        chosen = ()
        for cluster in reversed(clusters) if cores == "big" else clusters:
            chosen += cluster.cpus if len(chosen) < threads else ()
    if len(chosen) < threads:
        raise InputError(f"{threads} threads would share {plural(len(chosen), 'core')}. Give `cores` more of them.")
    return tuple(sorted(chosen))
