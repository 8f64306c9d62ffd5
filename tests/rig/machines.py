"""Machines in a lab, each with a real sshd that runs unprivileged, and a client that knows no other host.

A machine has a shell and the usual small programs, and no Python or compiler.
"""

import contextlib
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ci_prof.targets import ledger, local
from tests.rig import lab as rig
from tests.rig.tools import OPENSSH, libraries_in

_PROGRAMS = (
    "cat chmod cp cut date df du flock getconf grep head id ln ls mkdir mv nproc readlink rm sha256sum sleep stat touch"
)
_SSHD_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey /etc/host_key
AuthorizedKeysFile /etc/authorized_keys
PasswordAuthentication no
PidFile none
StrictModes no
UsePAM no
LogLevel VERBOSE
KexAlgorithms curve25519-sha256
SetEnv PATH=/system/bin QEMU_LD_PREFIX=/system/arm
"""


@dataclass
class Machine(rig.Device):
    """`serial` is its address, and its name in the client's config is `board` with its port."""

    DATA, OWN = "var/tmp", "ci_prof-2000"

    @property
    def alias(self) -> str:
        return f"board{self.serial.rpartition(':')[2]}"

    @property
    def host_key_line(self) -> str:
        return f"[127.0.0.1]:{self.serial.rpartition(':')[2]} {(self.root / 'etc/host_key.pub').read_text()}"

    @property
    def lease_file(self) -> Path:
        """The one that a `local` target on the machine would lock."""
        return self._inside(ledger.DEFAULT_FOLDER.lstrip("/")) / ledger.file_name(local.NAME, "lock")

    @property
    def logins(self) -> int:
        return (self.state / "sshd.log").read_text().count("Accepted publickey")

    def become_a_mac(self, sysctl: str) -> None:
        """It says that it is one, and has a Mac's small programs. It still runs programs for x86 Linux."""
        programs = self.root / "system/bin"
        for name in ("flock", "nproc", "sha256sum", "stat"):
            (programs / name).unlink()
        shutil.copytree(rig.HERE / "mac", programs, dirs_exist_ok=True)
        (programs / "perl").symlink_to("/debian/perl")
        (self.root / "usr/sbin").symlink_to("/system/bin")
        for name, answer in {"system": "Darwin", "machine": "arm64", "sysctl": sysctl}.items():
            self.answers(name, answer)

    def change_host_key(self) -> None:
        self.do("unplug")
        (self.root / "etc/host_key").unlink()
        make_key(self.root / "etc/host_key")
        self.do("plug")

    def leftovers(self) -> list[str]:
        """The command of each process of a login, which is any whose root is the machine's but sshd's own."""
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (path / "root").readlink() == self.root and (path / "exe").readlink().name != "sshd":
                    found.append((path / "cmdline").read_text().replace("\0", " "))
        return found


def add(lab: rig.Lab, *, data: str = "1g", qemu: Path | None = None, shell: str = "dash") -> Machine:
    """With the prefix of a QEMU it is an SME2 machine. The client trusts it, and has a key to it."""
    home, port = _client(lab), next(lab.ports)
    root = lab.folder / f"machine{port}"
    rig.furnish(root, {}, arm=qemu is not None)
    _furnish(root, port, (home / "key.pub").read_text(), shell, arm=qemu is not None)
    machine = Machine(f"tester@127.0.0.1:{port}", root, lab.boot("sshd", root, port, data, qemu))
    with (home / "known_hosts").open("a") as known, (home / "config").open("a") as config:
        known.write(machine.host_key_line)
        config.write(f"Host {machine.alias}\n  HostName 127.0.0.1\n  Port {port}\n  User tester\n")
    machine.do("plug")
    return machine


def as_secrets(lab: rig.Lab, machine: Machine) -> dict[str, str]:
    """The client forgets its key and the machine, so that only these two secrets reach it."""
    home = _client(lab)
    secrets = {"BOARD_KEY": (home / "key").read_text(), "BOARD_HOST_KEY": machine.host_key_line}
    for name in ("key", "key.pub", "known_hosts"):
        (home / name).unlink()
    return secrets


def make_key(path: Path) -> Path:
    keygen = [OPENSSH / "usr/bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path]
    subprocess.run(keygen, env=os.environ | {"LD_LIBRARY_PATH": libraries_in(OPENSSH)}, check=True)
    return path


def _client(lab: rig.Lab) -> Path:
    """ssh takes its home from the passwd file, so the one on the lab's PATH is told of each file."""
    home = lab.folder / "ssh"
    if not home.exists():
        home.mkdir()
        make_key(home / "key")
        own = {"IdentityFile": home / "key", "UserKnownHostsFile": home / "known_hosts", "IdentityAgent": "none"}
        own |= {"GlobalKnownHostsFile": os.devnull}
        (home / "config").write_text("".join(f'{name} "{value}"\n' for name, value in own.items()))
        (lab.folder / "bin/ssh").write_text(
            f'#!/bin/sh\nHOME="{home}" LD_LIBRARY_PATH="{libraries_in(OPENSSH)}" '
            f'exec "{OPENSSH}/usr/bin/ssh" -F "{home}/config" "$@"\n'
        )
        (lab.folder / "bin/ssh").chmod(0o755)
    return home


def _furnish(root: Path, port: int, public_key: str, shell: str, *, arm: bool) -> None:
    """Over a phone's cores and clocks. With `mksh` it keeps toybox too, and else it gets Debian's programs."""
    programs = root / "system/bin"
    if shell != "mksh":
        shutil.rmtree(programs)
        programs.mkdir()
        for name, target in {"sh": shell, **{name: name for name in _PROGRAMS.split()}}.items():
            (programs / name).symlink_to(f"/debian/{target}")
    for script in (rig.HERE / "android/cat", rig.HERE / "machine/uname"):
        (programs / script.name).unlink(missing_ok=True)
        shutil.copy(script, programs)
    contents = {
        "etc/passwd": "tester:x:2000:2000::/home:/bin/sh\n",
        "etc/authorized_keys": public_key,
        "etc/sshd_config": _SSHD_CONFIG.format(port=port),
        "home/.keep": "",
        "state/sshd.log": "",
        "state/system": "Linux\n",
        "state/machine": "aarch64\n" if arm else "x86_64\n",
        "sys/class/thermal/thermal_zone0/type": "cpu-thermal\n",
        "sys/class/thermal/thermal_zone0/temp": "47000\n",
    }
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    make_key(root / "etc/host_key")
