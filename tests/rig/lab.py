"""A device lab: a real adb server, and phones with a real adbd and shell, where loopback is the only network."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tests.rig.tools import ANDROID, RIG, libraries_in

HERE = Path(__file__).parent
PORTS = range(6001, 7000)
CPUS = "sys/devices/system/cpu"
# Brings loopback up, and keeps the namespaces for as long as its standard input is open.
_HOLD = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
print(flush=True)
sys.stdin.read()
"""
# Answers every packet as a phone does that has not been told to trust this host: with a token to sign.
_DISTRUST = """
import socket, struct, sys
peer = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()[0]
token = b"AUTH" + struct.pack("<4I", 1, 0, 20, 0) + bytes(byte ^ 255 for byte in b"AUTH") + bytes(20)
for _ in range(2):
    peer.recv(65536)
    peer.sendall(token)
sys.stdin.read()
"""


def until(condition: Callable[[], object], timeout_s: float = 60, ignoring: type[Exception] | tuple = ()):
    deadline = time.monotonic() + timeout_s
    while True:
        with contextlib.suppress(ignoring):
            if value := condition():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError("the lab never reached the state that was waited for")
        time.sleep(0.01)


def is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@dataclass
class Device:
    """It has a little core, 0, and a big one, 1. What its services answer is in the files of `state`."""

    DATA, OWN = "data/local/tmp", "ci_prof"

    serial: str
    root: Path
    init: subprocess.Popen[str]

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def data(self) -> Path:
        return self._inside(self.DATA)

    def clock_file(self, cpu: int, name: str) -> Path:
        return self.root / CPUS / f"cpufreq/policy{cpu}" / name

    def set_clock(self, cpu: int, name: str, khz: int) -> None:
        """In place, as the kernel's files change under a reader that keeps them open."""
        path = self.clock_file(cpu, name)
        path.chmod(0o644)
        with path.open("r+") as stream:
            stream.write(f"{khz:<7}\n")
        path.chmod(0o444)

    def answers(self, service: str, *lines: object) -> None:
        (self.state / service).write_text("".join(f"{line}\n" for line in lines))

    def do(self, command: str) -> None:
        """plug, unplug, hang or wake."""
        assert self.init.stdin and self.init.stdout
        print(command, file=self.init.stdin, flush=True)
        if not self.init.stdout.readline():
            raise OSError("the test device did not start")

    def processes(self, program: str = "ci_prof") -> list[int]:
        """The host's ids of its processes that work in ci_prof's folder, and whose command has that word."""
        found, folder = [], f"{self.root}/{self.DATA}/{self.OWN}"
        # Tests poll this, and pathlib would take most of its time.
        for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
            with contextlib.suppress(OSError):
                where = os.readlink(f"/proc/{pid}/cwd")  # noqa: PTH115
                if where.startswith(folder) and program in where + Path("/proc", pid, "cmdline").read_text():
                    found.append(int(pid))
        return found

    def runners(self) -> list[int]:
        return sorted(set(self.processes("/runner")) - set(self.processes("/conductor")))

    def _inside(self, path: str) -> Path:
        return Path(f"/proc/{self.init.pid}/root{self.root}", path)


@dataclass
class Lab:
    folder: Path
    # The id of the process that keeps its namespaces.
    holder: int
    cleanup: contextlib.ExitStack
    ports: Iterator[int] = field(default_factory=lambda: iter(PORTS))

    @property
    def prefix(self) -> list[str]:
        return ["nsenter", f"--target={self.holder}", "--user", "--net", "--preserve-credentials"]

    @property
    def variables(self) -> dict[str, str]:
        folders = {"ADBUTILS_ADB_PATH": str(self.folder / "adb"), "CI_PROF_DEVICES": str(self.folder / "devices")}
        return folders | {"ANDROID_ADB_SERVER_PORT": "5037", "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    def adb(self, *arguments: str) -> str:
        argv = [*self.prefix, str(self.folder / "adb"), *arguments]
        return subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False).stdout

    def wait_for(self, serial: str, state: str = "device") -> None:
        def is_there() -> bool:
            if serial not in (listed := self.adb("devices")):
                self.adb("connect", serial)
            return f"{serial}\t{state}" in listed

        until(is_there)

    def phone(self, *, data: str = "1g", qemu: Path | None = None, connect: bool = True, **properties: str) -> Device:
        """With the prefix of a QEMU it is an SME2 phone. `properties` have underscores for dots, without `ro.`."""
        port = next(self.ports)
        root = self.folder / f"phone{port}"
        furnish(root, {"serialno": f"RIG{port}", **properties}, arm=qemu is not None)
        phone = Device(f"127.0.0.1:{port}", root, self.boot("adbd", root, port, data, qemu))
        phone.do("plug")
        if connect:
            self.wait_for(phone.serial)
        return phone

    def boot(self, daemon: str, root: Path, port: int, data: str, qemu: Path | None) -> subprocess.Popen[str]:
        own = ["unshare", "--mount", "--pid", "--fork", "--kill-child", sys.executable, "-I", HERE / "device_init.py"]
        return self._start(*own, daemon, root, RIG, str(port), data, *filter(None, [qemu]))

    def distrustful_phone(self) -> str:
        port = next(self.ports)
        self._start(sys.executable, "-I", "-c", _DISTRUST, str(port))
        connecting = self._start("sh", "-c", f'while :; do "$0" connect 127.0.0.1:{port}; done', self.folder / "adb")
        until(lambda: f"{port}\tunauthorized" in self.adb("devices"))
        os.killpg(connecting.pid, signal.SIGKILL)
        return f"127.0.0.1:{port}"

    def _start(self, *argv: str | Path) -> subprocess.Popen[str]:
        return self.cleanup.enter_context(_running([*self.prefix, *map(str, argv)]))


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[Lab]:
    (folder / "bin").mkdir(parents=True)
    settings = f'HOME="{folder}" TMPDIR="{folder}" ANDROID_ADB_SERVER_PORT=5037 ADB_MDNS=0 ADB_USB=0 ADB_EMU=0'
    (folder / "adb").write_text(
        f'#!/bin/sh\n{settings} LD_LIBRARY_PATH="{libraries_in(ANDROID)}" '
        f'exec "{ANDROID}/usr/lib/android-sdk/platform-tools/adb" "$@"\n'
    )
    (folder / "adb").chmod(0o755)
    with contextlib.ExitStack() as cleanup:
        holder = cleanup.enter_context(_running(["unshare", "--map-root-user", "--net", sys.executable, "-c", _HOLD]))
        if not (holder.stdout and holder.stdout.readline()):
            raise OSError("cannot make a user and a network namespace")
        lab = Lab(folder, holder.pid, cleanup)
        cleanup.callback(lab.adb, "kill-server")
        lab.adb("start-server")
        yield lab


@contextlib.contextmanager
def _running(argv: list[str]) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as child:
        try:
            yield child
        finally:
            child.kill()


def furnish(root: Path, properties: dict[str, str], *, arm: bool) -> None:
    (root / "system/bin").mkdir(parents=True)
    for name in subprocess.run([ANDROID / "bin/toybox"], capture_output=True, text=True, check=True).stdout.split():
        if not (HERE / "android" / name).exists():
            (root / "system/bin" / name).symlink_to("/packages/bin/toybox")
    shutil.copytree(HERE / "android", root / "system/bin", dirs_exist_ok=True)
    links = {"system/bin/sh": "/packages/bin/mksh", "bin": "system/bin", "lib": "usr/lib", "lib64": "usr/lib64"}
    known = {"product_model": "Rig Phone", "soc_model": "RIG1", "build_version_release": "16", "build_id": "BP2A.1"}
    listing = "".join(f"ro.{name.replace('_', '.')}={value}\n" for name, value in (known | properties).items())
    contents = {
        "state/properties": f"{listing}rig.machine={'aarch64' if arm else 'x86_64'}",
        "state/cpuinfo": "processor\t: 0\nFeatures\t: fp asimd asimddp i8mm sve2 sme sme2",
        "state/thermalservice": "0",
        "state/battery": "80 290",
        "state/deviceidle": "true",
        "state/fixed_performance": "false",
        "state/logcat": "",
        f"{CPUS}/possible": "0-1",
        f"{CPUS}/present": "0-1",
    }
    for cpu, steps in enumerate(("300000 1000000 1800000", "500000 1500000 2200000 3000000")):
        lowest, *_, highest = steps.split()
        policy = {"related_cpus": str(cpu), "scaling_governor": "schedutil", "scaling_available_frequencies": steps}
        policy |= {f"{kind}_min_freq": lowest for kind in ("cpuinfo", "scaling")}
        policy |= dict.fromkeys(("cpuinfo_max_freq", "scaling_max_freq", "scaling_cur_freq"), highest)
        contents |= {f"{CPUS}/cpufreq/policy{cpu}/{name}": value for name, value in policy.items()}
        links[f"{CPUS}/cpu{cpu}/cpufreq"] = f"../cpufreq/policy{cpu}"
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
        (root / name).chmod(0o444 if name.startswith("sys") else 0o644)
    for name, target in links.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target)
