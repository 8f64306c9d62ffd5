"""Commands and pushes on one phone."""

import contextlib
import math
import select
import stat
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import adbutils

from ci_prof import cancellation
from ci_prof.errors import DeviceLostError
from ci_prof.targets.adb import server
from ci_prof.targets.remote.shell import Ended, Shell

_STDOUT, _STDERR, _EXIT = 1, 2, 3
_POLL_S = 0.2
# The most that a packet of the sync protocol may hold.
_CHUNK_BYTES = 64 << 10


class Phone(Shell):
    root = "/data/local/tmp/ci_prof"
    # AOSP's, and that of Magisk and its like.
    root_commands = ("su 0 sh -c", "su -c")

    def execute(self, command: str, timeout_s: float | None) -> Ended | None:
        try:
            return self._shell(command, timeout_s)
        except DeviceLostError:
            if not cancellation.is_tidying() or cancellation.requested.is_set():
                raise
            # It may be the adb server that was lost. The case may go on elsewhere, so this is the time to tidy up.
            server.connect(self.name, self._patience_s)
            return self._shell(command, timeout_s)

    def push(self, source: Path, destination: str) -> None:
        """adbutils' own push does not notice when a socket takes only a part of a packet."""

        def send(word: bytes, data: bytes) -> None:
            cancellation.check()
            connection.conn.sendall(word + struct.pack("<I", len(data)) + data)

        with source.open("rb") as stream, self._service("sync:") as connection:
            send(b"SEND", f"{destination},{stat.S_IFREG | 0o755}".encode())
            while chunk := stream.read(_CHUNK_BYTES):
                send(b"DATA", chunk)
            connection.conn.sendall(b"DONE" + struct.pack("<I", int(time.time())))
            self._await(connection, math.inf, slow=False)
            word, size = struct.unpack("<4sI", connection.read_exact(8))
            if word != b"OKAY":
                raise adbutils.AdbError(connection.read_string(size))

    def _shell(self, command: str, timeout_s: float | None) -> Ended | None:
        """None past the deadline. adbutils' own shell has only an idle timeout, so the packets are read here."""
        with self._service(f"shell,v2,raw:exec </dev/null; {command}") as connection:
            deadline = time.monotonic() + (timeout_s or self._patience_s)
            streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
            while self._await(connection, deadline, slow=timeout_s is not None):
                kind, size = struct.unpack("<BI", connection.read_exact(5))
                data = connection.read_exact(size)
                if kind == _EXIT:
                    return data[0], bytes(streams[_STDOUT]), bytes(streams[_STDERR])
                streams.get(kind, bytearray()).extend(data)
        return None

    @contextlib.contextmanager
    def _service(self, name: str) -> Iterator[adbutils.AdbConnection]:
        cancellation.check()
        try:
            with server.as_device_errors(self.name, self._patience_s):
                connection = server.client(self._patience_s).make_connection()
                # Closing hangs a command up. adbutils' close would also sleep, between every two launches.
                with connection.conn:
                    for request in (f"host:transport:{self.name}", name):
                        connection.conn.sendall(b"%04x%b" % (len(request.encode()), request.encode()))
                        self._await(connection, math.inf, slow=False)
                        connection.check_okay()
                    yield connection
        except DeviceLostError:
            self._lost = True
            raise

    def _await(self, connection: adbutils.AdbConnection, deadline: float, *, slow: bool) -> bool:
        """Whether data came before the deadline. A `slow` command may be silent, while the phone answers another."""
        heard = time.monotonic()
        while (now := time.monotonic()) < deadline:
            if select.select([connection.conn], [], [], _POLL_S)[0]:
                return True
            cancellation.check()
            if not slow and now - heard > self._patience_s:
                raise TimeoutError
            if slow and now - heard > self._patience_s / 2:
                self.sh("true")
                heard = time.monotonic()
        return False
