"""The machine that ci_prof itself runs on."""

import glob
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof import files, process, temporary
from ci_prof.errors import RunnerError
from ci_prof.records.devices import Conditions
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import Environment
from ci_prof.targets import leases, ledger, linux, macos, tuning
from ci_prof.targets.protocols import Session, T, TargetKind
from ci_prof.tools import host
from ci_prof.tools.host import host_platform

NAME = "this machine"


@dataclass(frozen=True)
class LocalSession:
    folder: Path
    environment: Environment
    notes: Sequence[str] = ()

    def stage(self, folder: Path, digests: Mapping[str, str]) -> PurePosixPath:
        return PurePosixPath(folder.resolve())

    def run(self, argv: Sequence[str], timeout_s: float) -> process.Finished:
        return process.run(argv, timeout_s=timeout_s, cwd=self.folder)

    def take(self, name: str, destination: Path) -> None:
        if not (self.folder / name).is_file():
            raise RunnerError(f"The runner did not write {name}. Check the free space in {self.folder.parent}.")
        shutil.move(self.folder / name, destination)

    def free_memory_bytes(self) -> int | None:
        return free_memory_bytes(Path("/"))

    def conditions(self) -> Conditions:
        if sys.platform == "darwin":
            return macos.conditions(Host())
        return linux.host_conditions(Host().read(linux.condition_files(self.environment.clusters)))

    def kernel_log(self) -> str:
        return ""

    def system_log(self) -> str:
        return ""


class Host:
    """This machine, as tuning needs it."""

    name = NAME
    root_commands = ("sudo -n sh -c",)

    def sh(self, command: str) -> process.Finished:
        return process.run(["sh", "-c", command], timeout_s=30)

    def read(self, patterns: Iterable[str]) -> dict[str, str]:
        paths = (path for pattern in patterns for path in glob.glob(pattern))  # noqa: PTH207
        return {path: text.strip() for path in paths if (text := files.read_or_empty(Path(path)))}


@dataclass(frozen=True)
class LocalTarget:
    spec: TargetSpec

    def capacity(self) -> int:
        return 1

    def use(self, work: Callable[[Session], T]) -> T:
        with (
            leases.waited_for(NAME, self.spec.waits.lease_s),
            tuning.applied(Host(), ledger.Tuned(NAME), self.spec.tuning) as settings,
            temporary.folder("session") as folder,
        ):
            return work(LocalSession(folder, environment().replace(tuning=settings)))


class LocalKind(TargetKind):
    name, about = "local", "the machine that runs ci_prof"
    keys = frozenset({"platform", "cores", "ready", "waits", "tuning"})

    def connect(self, spec: TargetSpec) -> LocalTarget:
        return LocalTarget(spec)

    def environment(self, spec: TargetSpec) -> Environment:
        return environment()


def environment() -> Environment:
    cores = host.cores()
    if sys.platform == "darwin":
        return macos.environment(Host(), platform.mac_ver()[0], cores, host_platform())
    system = f"{platform.system()} {platform.release()}, {' '.join(platform.libc_ver())}"
    return linux.describe(Host().read(linux.IDENTITY_FILES), cores, system, platform.version(), host_platform())


def free_memory_bytes(root: Path) -> int | None:
    """What Linux says is available, or less where a container has a limit of its own."""
    available = linux.available_bytes(files.read_or_empty(root / "proc/meminfo"))
    figures = [] if available is None else [available]
    group = root / "sys/fs/cgroup"
    limit = files.read_or_empty(group / "memory.max").strip()
    anonymous = re.search(r"^anon (\d+)", files.read_or_empty(group / "memory.stat"), re.MULTILINE)
    if limit.isdigit() and anonymous:
        figures.append(int(limit) - int(anonymous[1]))
    return min(figures, default=None)
