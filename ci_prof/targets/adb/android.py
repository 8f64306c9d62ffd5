"""What Android says of a phone and its state."""

import re
from collections.abc import Sequence

from ci_prof.errors import DeviceStartingError
from ci_prof.records.devices import Cluster, Conditions
from ci_prof.records.results import Environment
from ci_prof.targets import linux
from ci_prof.targets.linux import parse_files, read_command
from ci_prof.targets.remote.identity import Identity
from ci_prof.targets.remote.shell import Shell

_PROPERTIES = (
    "ro.product.model", "ro.soc.model", "ro.board.platform", "ro.build.version.release", "ro.build.id",
    "ro.build.fingerprint", "ro.serialno", "ro.zygote", "sys.boot_completed", "ro.kernel.qemu", "ro.boot.qemu",
)  # fmt: skip
# The HAL's sensors for the CPU, GPU, battery, skin, NPU and SoC. Some of its other "temperatures" are volts.
_SENSOR_TYPES = {"0", "1", "2", "3", "9", "13"}
_SENSOR = re.compile(r"Temperature\{mValue=(-?\d+\.\d+), mType=(-?\d+), mName=([^,]+),")
_NEXT = "--next--"


def identify(phone: Shell) -> Identity:
    properties = f'for name in {" ".join(_PROPERTIES)}; do echo "/$name:$(getprop $name)"; done'
    paths = ("/proc/cpuinfo", f"{linux.CPUS}/present", *linux.CLUSTER_FILES)
    found = parse_files(phone.sh(f'echo "/machine:$(uname -m)"; {properties}; {read_command(paths)}').stdout)
    values = (found.get(f"/{name}") for name in _PROPERTIES)
    model, soc, board, release, build, fingerprint, serial, zygote, booted, *emulator = values
    # adbd is up long before the services that report conditions are. A device with no zygote has none to wait for.
    if zygote and booted != "1":
        raise DeviceStartingError(f"{phone.name} is still starting. Wait until Android is up.")
    machine, cpuinfo, clusters = found.get("/machine", "unknown"), found.get("/proc/cpuinfo", ""), linux.clusters(found)
    features, soc = linux.cpu_features(cpuinfo), soc or board or None
    last_core = re.search(r"\d+$", found.get(f"{linux.CPUS}/present", ""))
    environment = Environment(
        device=f"{model or 'unknown phone'}{f' ({soc})' if soc else ''}",
        cores=int(last_core[0]) + 1 if last_core else cpuinfo.count("processor"),
        os=f"Android {release or 'of unknown release'}{f' ({build})' if build else ''}",
        platform=f"android-{'arm64' if machine == 'aarch64' else machine}",
        isa=linux.highest_level(features) if machine == "aarch64" else None,
        serial=phone.name,
        soc=soc,
        os_build=fingerprint or None,
        features=tuple(features),
        clusters=clusters,
    )
    unfit = ["is an emulator"] * ("1" in emulator) + ["runs an eng build"] * (":eng/" in (fingerprint or ""))
    warnings = tuple(f"{phone.name} {reason}, so its timings say little about a real phone." for reason in unfit)
    platform = "linux-x86_64" if machine == "x86_64" else "linux-aarch64"
    return Identity(environment, model or "", platform, serial or phone.name, warnings)


def conditions(phone: Shell, clusters: Sequence[Cluster]) -> Conditions:
    services = ("thermalservice", "battery", "deviceidle get screen")
    commands = (*(f"dumpsys {service}" for service in services), read_command(linux.clock_files(clusters)))
    answers = phone.sh(f"; echo {_NEXT}; ".join(commands)).stdout.split(_NEXT)
    thermal, battery, screen, clocks = (*answers, "", "", "")[:4]
    screen_on = {"true": True, "false": False}.get(screen.strip())
    return linux.with_clocks(parse_conditions(thermal, battery).replace(screen_on=screen_on), parse_files(clocks))


def parse_conditions(thermal: str, battery: str) -> Conditions:
    status = re.search(r"^Thermal Status: (\d+)", thermal, re.MULTILINE)
    # With no HAL, or with its status overridden, the service says 0 whatever the heat.
    trusted = "HAL Ready: false" not in thermal and "IsStatusOverride: true" not in thermal
    # The cached temperatures before these can be hours old.
    current = thermal.partition("Current temperatures from HAL:")[2]
    # After `dumpsys battery set` or `unplug`, it repeats what it was told.
    lines = "" if "UPDATES STOPPED" in battery else battery
    values = dict(reversed(re.findall(r"^ +([\w ]+): (\S+)", lines, re.MULTILINE)))
    values = {} if values.get("present") == "false" else values
    level, scale, tenths = (linux.number(values.get(key)) for key in ("level", "scale", "temperature"))
    supplies = [value == "true" for key, value in values.items() if key.endswith(" powered")]
    return Conditions(
        thermal_status=int(status[1]) if status and (trusted or int(status[1])) else None,
        temperatures_c={
            name: round(float(c), 1) for c, kind, name in _SENSOR.findall(current) if kind in _SENSOR_TYPES
        },
        battery_pct=100 * level / (scale or 100) if level is not None else None,
        battery_c=tenths / 10 if tenths is not None else None,
        charging=any(supplies) if supplies else None,
    )
