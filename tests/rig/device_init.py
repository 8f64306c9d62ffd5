"""The first process of a test phone or machine: `device_init.py adbd|sshd ROOT RIG PORT DATA_SIZE [QEMU_PREFIX]`.

It mounts the device's file systems, and then starts and signals its daemon as standard input says. It imports only the
standard library. This adbd takes commands from anyone who can reach it, so nobody must be able to.
"""

import contextlib
import ctypes
import errno
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

ADBD = "/packages/usr/lib/android-sdk/platform-tools/adbd"
SSHD = ["/openssh/usr/sbin/sshd", "-D", "-f", "/etc/sshd_config", "-E", "/state/sshd.log"]
LIBRARIES = ":".join(
    f"{top}/usr/lib/x86_64-linux-gnu{end}"
    for top, end in (("/packages", "/android"), ("/packages", ""), ("/openssh", ""))
)
# An ELF file whose machine, at offset 18, is aarch64.
AARCH64 = r":aarch64:M:18:\xb7\x00::/qemu/bin/qemu-execve-aarch64:"
SIGNALS = {"unplug": signal.SIGKILL, "hang": signal.SIGSTOP, "wake": signal.SIGCONT}


def cut_off() -> None:
    """adbd also listens on vsock, which no network namespace confines, so a seccomp filter refuses such sockets."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("A test device runs only where loopback is the whole network.")
    load, jump_if, give = 0x20, 0x15, 0x06
    socket_call, first_argument, allow, refuse = 41, 16, 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT
    rules = [
        (load, 0, 0, 0),
        (jump_if, 0, 2, socket_call),
        (load, 0, 0, first_argument),
        (jump_if, 1, 0, socket.AF_VSOCK),
        (give, 0, 0, allow),
        (give, 0, 0, refuse),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    set_seccomp, by_filter = 22, ctypes.c_ulong(2)
    if ctypes.CDLL(None).prctl(set_seccomp, by_filter, struct.pack("HP", len(rules), ctypes.addressof(code))):
        sys.exit("Cannot install the seccomp filter.")
    try:
        socket.socket(socket.AF_VSOCK).close()
    except OSError as error:
        if error.errno == errno.EAFNOSUPPORT:
            return
    sys.exit("The seccomp filter does not refuse vsock.")


def mount(source: str | Path, target: Path, *options: str) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch() if Path(source).is_char_device() else target.mkdir()
    subprocess.run(["mount", *options, source, target], check=True)


def mount_all(daemon: str, root: Path, rig: str, data_size: str, qemu: str | None) -> None:
    shared = {"/usr/lib": "usr/lib", "/usr/lib64": "usr/lib64", f"{rig}/android": "packages"}
    shared |= {f"{rig}/openssh": "openssh", "/usr/bin": "debian"} if daemon == "sshd" else {}
    for source, target in shared.items():
        mount(source, root / target, "--rbind", "-o", "ro")
    for device in ("dev/null", "dev/zero", "dev/urandom"):
        mount(f"/{device}", root / device, "--bind")
    mount("none", root / "proc", "-t", "proc")
    mount(
        "none", root / ("var/tmp" if daemon == "sshd" else "data/local/tmp"), "-t", "tmpfs", "-o", f"size={data_size}"
    )
    if qemu:
        mount(qemu, root / "qemu", "--bind", "-o", "ro")
        mount(root / "state/cpuinfo", root / "proc/cpuinfo", "--bind")
        # From Linux 6.7 a user namespace has formats of its own. Before that, this mount is refused.
        mount("none", root / "formats", "-t", "binfmt_misc")
        if not (root / "formats/aarch64").exists():
            (root / "formats/register").write_text(AARCH64)


def serving(root: str, pid: int) -> list[int]:
    """The daemon, and the copies of itself that it has started for its connections. Not what those run."""
    found, program = [pid], Path(root, f"proc/{pid}/exe")
    for other in Path(root, "proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"PPid:\t{pid}\n" in (other / "status").read_text() and (other / "exe").samefile(program):
                found += serving(root, int(other.name))
    return found


def await_listening(port: int) -> None:
    """Without connecting, which sshd would log."""
    deadline = time.monotonic() + 60
    while f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text():
        if time.monotonic() > deadline:
            sys.exit("sshd did not start.")
        time.sleep(0.005)


def main(name: str, root: str, rig: str, port: str, data_size: str, qemu: str | None = None) -> None:
    cut_off()
    mount_all(name, Path(root), rig, data_size, qemu)
    as_shell = ["/usr/bin/unshare", "--user", "--map-user=2000", "--map-group=2000", f"--root={root}"]
    variables = {"PATH": "/system/bin", "ADBD_PORT": port, "TMPDIR": "/data/local/tmp", "LD_LIBRARY_PATH": LIBRARIES}
    # QEMU looks here first for each path, which makes /system/lib64 the last place that the Arm loader searches.
    variables["QEMU_LD_PREFIX"] = "/system/arm"
    # Orphans are reaped without being asked for. The daemon must not inherit that, since it waits for its commands.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    daemon = None
    for command in map(str.strip, sys.stdin):
        if command == "plug" and daemon is None:
            daemon = subprocess.Popen(
                [*as_shell, *(SSHD if name == "sshd" else [ADBD])],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_DFL),
            )
            if name == "sshd":
                await_listening(int(port))
        elif command in SIGNALS and daemon:
            for pid in serving(root, daemon.pid) if name == "sshd" else [daemon.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, SIGNALS[command])
            daemon = None if command == "unplug" else daemon
        print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
