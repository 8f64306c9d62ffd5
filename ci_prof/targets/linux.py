"""What /proc and /sys say of a processor and its state, on Linux and Android alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from ci_prof.records.cases import Isa
from ci_prof.records.devices import Cluster, Conditions
from ci_prof.records.results import Environment

# The text of each readable file, by its path.
Files = Mapping[str, str]

CPUS = "/sys/devices/system/cpu"
CLUSTER_FILES = (f"{CPUS}/cpu[0-9]*/cpufreq/cpuinfo_max_freq", f"{CPUS}/cpu[0-9]*/cpu_capacity")
_HOST_CONDITION_FILES = (
    *(f"/sys/class/thermal/thermal_zone*/{name}" for name in ("type", "temp")),
    *(f"/sys/class/thermal/cooling_device*/{name}" for name in ("type", "cur_state")),
    *(f"/sys/class/power_supply/BAT*/{name}" for name in ("capacity", "status")),
)
_BOARD_FILES = ("/sys/devices/soc0/machine", "/proc/device-tree/model")
IDENTITY_FILES = ("/proc/cpuinfo", *_BOARD_FILES, *CLUSTER_FILES)


def read_command(patterns: Iterable[str], flags: str = "-s") -> str:
    """Prints `path:line` for each line of each readable file."""
    return f"grep {flags} . /dev/null {' '.join(patterns)}"


def parse_files(listing: str) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    for path, _, line in (each.partition(":") for each in listing.splitlines() if each.startswith("/")):
        files.setdefault(path, []).append(line)
    return {path: "\n".join(lines).strip() for path, lines in files.items()}


def describe(files: Files, cores: int, os: str, os_build: str, platform: str) -> Environment:
    """`files` are the IDENTITY_FILES."""
    cpuinfo = files.get("/proc/cpuinfo", "")
    features = cpu_features(cpuinfo)
    return Environment(
        device=cpu_name(cpuinfo) or "unknown",
        cores=cores,
        os=os,
        platform=platform,
        isa=highest_level(features) if platform.endswith("aarch64") else None,
        soc=next(filter(None, (files.get(path, "").strip("\0\n ") for path in _BOARD_FILES)), None),
        os_build=os_build,
        features=tuple(features),
        clusters=clusters(files),
    )


def cpu_name(cpuinfo: str) -> str:
    """Virtual machines give several generations one model name, and Arm gives none, so the numbers are added."""

    def values(key: str) -> str:
        return "+".join(sorted(set(re.findall(rf"^{key}\s*: *(.+)$", cpuinfo, re.MULTILINE))))

    if parts := values("CPU part"):
        return f"Arm CPU (implementer {values('CPU implementer')}, part {parts})"
    if name := values("model name"):
        return f"{name} (family {values('cpu family')}, model {values('model')})"
    return ""


def cpu_features(cpuinfo: str) -> list[str]:
    """Arm's features. x86 lists its own as `flags`, where `sme` is AMD's memory encryption."""
    found = re.search(r"^Features\s*:(.*)$", cpuinfo, re.MULTILINE)
    return found[1].split() if found else []


def highest_level(features: Sequence[str]) -> Isa:
    return "sme2" if "sme2" in features else "sme" if "sme" in features else "neon"


def available_bytes(meminfo: str) -> int | None:
    found = re.search(r"^MemAvailable:\s*(\d+) kB", meminfo, re.MULTILINE)
    return int(found[1]) * 1024 if found else None


def clusters(files: Files) -> tuple[Cluster, ...]:
    """Slowest first: by the scheduler's capacity where it has one, since two kinds of core can share a clock."""
    kinds: dict[tuple[int, int], list[int]] = defaultdict(list)
    for cpu in sorted({int(found[1]) for path in files if (found := re.match(rf"{CPUS}/cpu(\d+)/", path))}):
        capacity, khz = (
            number(files.get(f"{CPUS}/cpu{cpu}/{name}")) for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq")
        )
        if capacity or khz:
            kinds[capacity or 0, khz or 0].append(cpu)
    return tuple(Cluster(cpus=tuple(cpus), max_khz=khz or None) for (_, khz), cpus in sorted(kinds.items()))


def clock_files(known: Sequence[Cluster]) -> list[str]:
    return [f"{CPUS}/cpu{each.cpus[0]}/cpufreq/scaling_{kind}_freq" for each in known for kind in ("cur", "max")]


def condition_files(known: Sequence[Cluster]) -> list[str]:
    """Those that `host_conditions` reads."""
    return [*_HOST_CONDITION_FILES, *clock_files(known)]


def with_clocks(conditions: Conditions, files: Files) -> Conditions:
    def by_core(kind: str) -> dict[str, int]:
        named = ((re.fullmatch(rf"{CPUS}/(cpu\d+)/cpufreq/scaling_{kind}_freq", path), files[path]) for path in files)
        return {core[1]: khz for core, text in named if core and (khz := number(text))}

    return conditions.replace(clocks_khz=by_core("cur"), caps_khz=by_core("max"))


def host_conditions(files: Files) -> Conditions:
    """Linux throttles through a cooling device for each cluster, so those give the thermal status."""
    folders: dict[str, dict[str, str]] = defaultdict(dict)
    for path, text in files.items():
        folders[PurePosixPath(path).parent.name][PurePosixPath(path).name] = text.strip()
    degrees = {f"{each.get('type')} ({name})": number(each.get("temp")) for name, each in folders.items()}
    brakes = [number(each.get("cur_state")) for each in folders.values() if "cpufreq" in each.get("type", "")]
    battery = next((each for each in folders.values() if "capacity" in each), {})
    conditions = Conditions(
        thermal_status=max((int(state > 0) for state in brakes if state is not None), default=None),
        temperatures_c={name: value / 1000 for name, value in degrees.items() if value is not None},
        battery_pct=number(battery.get("capacity")),
        charging=battery["status"] != "Discharging" if "status" in battery else None,
    )
    return with_clocks(conditions, files)


def number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"\s*-?\d{1,18}\s*", text, re.ASCII) else None
