"""The machine that ci_prof itself runs on."""

import contextlib
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof import process
from ci_prof.errors import RunnerError
from ci_prof.records.cases import Isa
from ci_prof.records.results import Environment
from ci_prof.tools.host import host_platform


@dataclass(frozen=True)
class LocalSession:
    folder: Path

    def stage(self, folder: Path) -> PurePosixPath:
        return PurePosixPath(folder.resolve())

    def run(self, argv: Sequence[str], timeout_s: float) -> process.Finished:
        return process.run(argv, timeout_s=timeout_s, cwd=self.folder)

    def take(self, name: str, destination: Path) -> None:
        if not (self.folder / name).is_file():
            raise RunnerError(f"The runner did not write {name}. Check the free space in {self.folder.parent}.")
        shutil.move(self.folder / name, destination)

    def free_memory_bytes(self) -> int | None:
        return free_memory_bytes(Path("/"))


class LocalTarget:
    def environment(self) -> Environment:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if sys.platform == "darwin":
            device = _sysctl("machdep.cpu.brand_string")
            features = [name for name in ("sme", "sme2") if _sysctl(f"hw.optional.arm.FEAT_{name.upper()}") == "1"]
            system = f"macOS {platform.mac_ver()[0]}"
        else:
            cpuinfo = _read(Path("/proc/cpuinfo"))
            device, features = cpu_name(cpuinfo), cpu_features(cpuinfo)
            system = f"{platform.system()} {platform.release()}, {' '.join(platform.libc_ver())}"
        isa = highest_level(features) if host_platform().endswith(("aarch64", "arm64")) else None
        return Environment(device=device or "unknown", cores=cores, os=system, platform=host_platform(), isa=isa)

    @contextlib.contextmanager
    def session(self) -> Iterator[LocalSession]:
        with tempfile.TemporaryDirectory(prefix="ci_prof-session-") as folder:
            yield LocalSession(Path(folder))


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


def free_memory_bytes(root: Path) -> int | None:
    """What Linux says is available, or less where a container has a limit of its own."""
    available = re.search(r"^MemAvailable:\s*(\d+) kB", _read(root / "proc/meminfo"), re.MULTILINE)
    figures = [int(available[1]) * 1024] if available else []
    group = root / "sys/fs/cgroup"
    limit = _read(group / "memory.max").strip()
    anonymous = re.search(r"^anon (\d+)", _read(group / "memory.stat"), re.MULTILINE)
    if limit.isdigit() and anonymous:
        figures.append(int(limit) - int(anonymous[1]))
    return min(figures, default=None)


def _sysctl(name: str) -> str:
    return process.run(["sysctl", "-n", name], timeout_s=10).stdout.strip()


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
