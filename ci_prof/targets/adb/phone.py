"""Commands and pushes on one phone. Each has a deadline, and notices a phone that hangs or a job that is cancelled."""

import contextlib
import math
import select
import stat
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import adbutils

from ci_prof import cancellation
from ci_prof.errors import DeadlineError, DeviceLostError
from ci_prof.process import Finished
from ci_prof.targets.adb import server

# A cancelled GitHub job has 7.5 s before it is killed, and tidying takes a few commands.
HURRIED_S = 1.5
_STDOUT, _STDERR, _EXIT = 1, 2, 3
_POLL_S = 0.2
# The most that a packet of the sync protocol may hold.
_CHUNK_BYTES = 64 << 10


class Phone:
    # AOSP's, and that of Magisk and its like.
    root_commands = ("su 0 sh -c", "su -c")

    def __init__(self, serial: str, answer_s: float) -> None:
        self.name = serial
        self._answer_s = answer_s
        self._lost = False

    def sh(self, command: str, timeout_s: float | None = None) -> Finished:
        """Without `timeout_s`, the command is one that a working phone ends at once."""
        return _as_text(*self.sh_bytes(command, timeout_s))

    def sh_bytes(self, command: str, timeout_s: float | None = None) -> tuple[int, bytes, bytes]:
        """For ci_prof's own commands, whose lateness is the phone's fault."""
        try:
            ended = self._shell(command, timeout_s)
        except DeviceLostError:
            if not cancellation.is_tidying() or cancellation.requested.is_set():
                raise
            # It may be the adb server that was lost. The case may go on elsewhere, so this is the time to tidy up.
            server.connect(self.name, self._patience_s)
            ended = self._shell(command, timeout_s)
        if ended:
            return ended
        self._lost = True
        raise server.no_answer(self.name, timeout_s or self._patience_s)

    def run(self, command: str, timeout_s: float) -> Finished:
        """For a model, whose lateness is its own as long as the phone answers."""
        if ended := self._shell(command, timeout_s):
            return _as_text(*ended)
        raise DeadlineError(f"A program on {self.name} did not finish within {timeout_s:g} s.")

    def read(self, patterns: Iterable[str]) -> dict[str, str]:
        return parse_files(self.sh(read_command(patterns)).stdout)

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

    def _shell(self, command: str, timeout_s: float | None) -> tuple[int, bytes, bytes] | None:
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

    @property
    def _patience_s(self) -> float:
        hurried = cancellation.is_tidying() and (self._lost or cancellation.requested.is_set())
        return min(self._answer_s, HURRIED_S) if hurried else self._answer_s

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


def _as_text(code: int, out: bytes, err: bytes) -> Finished:
    return Finished(code, out.decode(errors="replace"), err.decode(errors="replace"))


def read_command(patterns: Iterable[str]) -> str:
    """Prints `path:line` for each line of each readable file."""
    return f"grep -s . /dev/null {' '.join(patterns)}"


def parse_files(listing: str) -> dict[str, str]:
    files: dict[str, list[str]] = {}
    for path, _, line in (each.partition(":") for each in listing.splitlines() if each.startswith("/")):
        files.setdefault(path, []).append(line)
    return {path: "\n".join(lines).strip() for path, lines in files.items()}
