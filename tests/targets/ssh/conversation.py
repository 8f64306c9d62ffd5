"""Run inside a lab as `conversation.py HOST FILE`: all that a connection does, on whichever shell the machine has."""

import sys
import time
from pathlib import Path

from ci_prof.records.devices import Access
from ci_prof.targets.ssh import machine
from ci_prof.targets.ssh.connection import Connection
from ci_prof.targets.ssh.lease import MachineLease


def main(host, file):
    first, second = (Connection(host, Access(), 20) for _ in range(2))
    assert machine.identify(first).platform == "linux-x86_64"
    root = machine.make_root(first, "/var/tmp/my files")
    assert root == "/var/tmp/my files/ci_prof-2000"

    assert first.sh_bytes("printf 'a\nb \\\\ $x'; printf é >&2; exit 255") == (255, b"a\nb \\ $x", "é".encode())
    assert first.sh("kill -s SEGV $$").code == 128 + 11
    first.push(file, f"{root}/new/it's here")
    assert first.sh_bytes(f"cat '{root}'/new/*")[1] == file.read_bytes()

    assert first.execute("sh -c 'sleep 600; :' & sleep 600", 0.2) is None
    assert first.sh("grep -l 'sleep.60[0]' /proc/[0-9]*/cmdline").stdout == ""

    mine, theirs = MachineLease(first), MachineLease(second)
    assert (mine.take(), theirs.take()) == (True, False)
    assert theirs.holder.startswith("process ")
    first.close()
    while not theirs.take():
        time.sleep(0.05)
    second.close()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
