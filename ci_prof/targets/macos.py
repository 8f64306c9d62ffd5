"""What macOS says of its processor and its state."""

import re

from ci_prof.errors import DeviceError
from ci_prof.records.devices import Cluster, Conditions
from ci_prof.records.results import Environment
from ci_prof.targets import linux
from ci_prof.targets.tuning import Machine


def environment(mac: Machine, release: str, cores: int, platform: str) -> Environment:
    # By its path, which a service's PATH often lacks.
    listing = mac.sh("/usr/sbin/sysctl machdep.cpu.brand_string kern.osversion hw").stdout
    return describe(listing, release, cores, platform)


def conditions(mac: Machine) -> Conditions:
    pressure = mac.sh("/usr/bin/notifyutil -g com.apple.system.thermalpressurelevel").stdout
    return conditions_from(pressure, mac.sh("/usr/bin/pmset -g batt").stdout)


def describe(sysctl: str, release: str, cores: int, host: str) -> Environment:
    values = dict(re.findall(r"^([\w.]+): (.*)$", sysctl, re.MULTILINE))
    if not any(key.startswith("hw.") for key in values):
        raise DeviceError("sysctl said nothing of this Mac's processor. Check that `/usr/sbin/sysctl hw` may run here.")
    prefix = "hw.optional.arm.FEAT_"
    features = [key.removeprefix(prefix).lower() for key, value in values.items() if prefix in key and value == "1"]
    # Level 0 is the fastest, and the slowest cores have the lowest numbers.
    sizes = [size for level in (2, 1, 0) if (size := linux.number(values.get(f"hw.perflevel{level}.logicalcpu")))]
    starts = (sum(sizes[:index]) for index in range(len(sizes)))
    chip = values.get("machdep.cpu.brand_string")
    return Environment(
        device=chip or "unknown",
        cores=cores,
        os=f"macOS {release}",
        platform=host,
        isa=linux.highest_level(features) if host.endswith("arm64") else None,
        soc=chip,
        os_build=values.get("kern.osversion"),
        features=tuple(features),
        clusters=tuple(Cluster(cpus=tuple(range(at, at + size))) for at, size in zip(starts, sizes, strict=True)),
    )


def conditions_from(pressure: str, power: str) -> Conditions:
    """Temperatures and clocks need root, so they stay unknown."""
    level, charge = re.search(r"level (\d+)", pressure), re.search(r"(\d+)%", power)
    return Conditions(
        thermal_status=int(level[1]) if level else None,
        battery_pct=int(charge[1]) if charge else None,
        charging="AC Power" in power if charge else None,
    )
