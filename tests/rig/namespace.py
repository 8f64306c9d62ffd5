"""Run a command where the loopback address is the only network, and where all its children end with it.

This file is also the first process inside, so it imports only the standard library.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

# Always free, since each namespace has ports of its own.
ADDRESS = ("127.0.0.1", 8099)
URL = "http://{}:{}".format(*ADDRESS)
START_TIMEOUT_S = 60

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1

Serve = Callable[[socket.socket], contextlib.AbstractContextManager]


@cache
def available() -> bool:
    try:
        return run(["true"], timeout_s=START_TIMEOUT_S).returncode == 0
    except OSError:
        return False


def run(
    argv: Sequence[str | Path],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    serve: Serve = contextlib.closing,
    within: Sequence[str] = (),
) -> subprocess.CompletedProcess[str]:
    """`serve` gets a socket that listens on ADDRESS inside, so that a server in this process can answer there.

    `within` is the command that enters a lab, whose network is such a one already.
    """
    own_network = [] if within else ["--net"] if os.geteuid() == 0 else ["--user", "--map-root-user", "--net"]
    unshare = [*within, "unshare", *own_network, "--pid", "--fork", "--mount-proc", "--kill-child"]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        child = subprocess.Popen(
            [*unshare, sys.executable, "-I", __file__, str(theirs.fileno()), *argv],
            cwd=cwd,
            env=env,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        theirs.close()
        with child:
            try:
                ours.settimeout(START_TIMEOUT_S)
                _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
                if not descriptors:
                    raise OSError(f"Cannot make a network namespace: {child.communicate()[1]}")
                with serve(socket.socket(fileno=descriptors[0])):
                    stdout, stderr = child.communicate(timeout=timeout_s)
            finally:
                child.kill()
    return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr)


def _inside(channel_fd: int, argv: list[str]) -> int:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with socket.socket(fileno=channel_fd) as channel, socket.create_server(ADDRESS) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
    command = subprocess.Popen(argv)
    # Process 1 inherits the orphans, and has to reap them.
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(_inside(int(sys.argv[1]), sys.argv[2:]))
