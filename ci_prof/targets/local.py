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
from ci_prof.records.results import Environment
from ci_prof.runners.sdk import host_platform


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
            device = process.run(["sysctl", "-n", "machdep.cpu.brand_string"], timeout_s=10).stdout.strip()
            system = f"macOS {platform.mac_ver()[0]}"
        else:
            device = cpu_name(_read(Path("/proc/cpuinfo")))
            system = f"{platform.system()} {platform.release()}, {' '.join(platform.libc_ver())}"
        return Environment(device=device or "unknown", cores=cores, os=system, platform=host_platform())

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


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
