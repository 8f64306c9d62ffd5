"""One ssh connection, over which a shell on the machine takes every command, file and lease. See agent.sh."""

import contextlib
import math
import re
import secrets
import shlex
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ci_prof import cancellation, process, temporary
from ci_prof.errors import DeviceLostError, DeviceRefusedError, DeviceUnreachableError
from ci_prof.records.devices import Access
from ci_prof.targets import ledger
from ci_prof.targets.remote.shell import HURRIED_S, Ended, Shell, no_answer
from ci_prof.targets.ssh import client

_AGENT = Path(__file__).with_name("agent.sh")
_POLL_S = 0.2
# The machine hears no request while a piece is under way, so each must arrive before it gives this host up.
_PIECE_BYTES = 2 << 20
# As parts and multiples of `waits.answer`: how often the machine is asked for a sign of life, and how long it waits.
_BEAT, _SILENCE = 0.25, 2


class Connection(Shell):
    """Once lost it stays lost, since its lease went with it. Threads take turns, a request at a time."""

    root_commands = ("sudo -n sh -c",)

    def __init__(self, host: str, access: Access, answer_s: float) -> None:
        super().__init__(host, answer_s)
        self._token = secrets.token_hex(8)
        self._access = access
        self._turn = threading.Lock()
        self._second: Connection | None = None
        self._closed = threading.Event()
        self._out, self._err = bytearray(), bytearray()
        self._asked_at = time.monotonic()
        start = f"serve {self._token} {math.ceil(_SILENCE * answer_s)} {ledger.DEFAULT_FOLDER}\n"
        with temporary.folder("ssh") as scratch:
            try:
                # The login shell may be any, such as fish, so it is given no more than this.
                self._client = process.Piped(
                    [*client.argv(host, access, answer_s, scratch), "exec sh"], client.variables()
                )
            except OSError as error:
                raise DeviceRefusedError(f"Cannot start ssh: {error.strerror}. Install OpenSSH's client.") from None
            try:
                with self._closed_on_error():
                    self._exchange(_AGENT.read_bytes() + start.encode())
            except TimeoutError:
                remedy = "Check that it is on and can be reached, or raise the target's `waits.answer`."
                raise DeviceUnreachableError(f"{host} gave no answer in {answer_s:g} s. {remedy}") from None
            except EOFError:
                raise client.explain(host, access, self._err.decode(errors="replace")) from None
        threading.Thread(target=self._keep_alive, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set() and self._client.is_running()

    def close(self) -> None:
        self._closed.set()
        self._client.close(0 if self._lost else HURRIED_S)
        if self._second:
            self._second.close()

    def idle(self) -> Shell:
        """While a program runs, this one takes no request. Only then is a second one opened."""
        if not self._turn.locked():
            return self
        if not (self._second and self._second.is_open):
            self._second = Connection(self.name, self._access, self._answer_s)
        return self._second

    def execute(self, command: str, timeout_s: float | None) -> Ended | None:
        with self._request():
            ended = self._exchange(self._line("run", command), time.monotonic() + (timeout_s or self._patience_s))
        if not ended:
            cancellation.check()
        return ended

    def push(self, source: Path, destination: str) -> None:
        path, folder = shlex.quote(destination), shlex.quote(str(PurePosixPath(destination).parent))
        code, _, problem = self.sh_bytes(f"mkdir -p {folder} && : > {path} && chmod 755 {path}")
        with source.open("rb") as stream:
            while not code and (piece := stream.read(_PIECE_BYTES)):
                code, _, problem = self.call("receive", destination, str(len(piece)), payload=piece)
        if code:
            message = f"Cannot write {source.name} on {self.name}. Check its storage."
            raise DeviceLostError(message, problem.decode(errors="replace"))

    def call(self, function: str, *arguments: str, payload: bytes = b"") -> Ended:
        """One of the agent's own, which ends at once."""
        with self._request():
            ended = self._exchange(self._line(function, *arguments) + payload)
        assert ended
        return ended

    def _line(self, *words: str) -> bytes:
        quoted = shlex.join(words).replace("\n", "'\"$newline\"'")
        return f"{self._token} {quoted}\n".encode(errors="surrogateescape")

    @contextlib.contextmanager
    def _request(self) -> Iterator[None]:
        cancellation.check()
        with self._turn:
            try:
                if self._closed.is_set():
                    raise EOFError
                with self._closed_on_error():
                    yield
            except TimeoutError:
                raise no_answer(self.name, self._answer_s) from None
            except EOFError:
                message = f"The connection to {self.name} was lost. Check its power and its network."
                raise DeviceLostError(message, process.tail(self._err.decode(errors="replace"), 4)) from None

    @contextlib.contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        """After a request that was cut short, no answer could be told from the next one's."""
        try:
            yield
        except BaseException:
            self._lost = True
            self.close()
            raise

    def _exchange(self, request: bytes, deadline: float | None = None) -> Ended | None:
        """Raises EOFError or TimeoutError. A request with a `deadline` is a program, which is stopped if it is late or
        the job is cancelled. That gives None.
        """
        unsent, stopped_at = memoryview(request), math.inf
        heard = self._asked_at = time.monotonic()
        while not (ended := self._take_reply()):
            now, is_cancelled = time.monotonic(), cancellation.requested.is_set() and not cancellation.is_tidying()
            if now - min(heard, stopped_at) > (min(self._answer_s, HURRIED_S) if is_cancelled else self._patience_s):
                cancellation.check()
                raise TimeoutError
            if deadline and not unsent:
                is_late = is_cancelled or now > deadline
                stopped_at = min(stopped_at, now) if is_late else stopped_at
                if now - self._asked_at > (_POLL_S if is_late else _BEAT * self._answer_s):
                    unsent, self._asked_at = memoryview(self._line("stop" if is_late else "beat")), now
            sent, out, err = self._client.exchange(unsent, _POLL_S)
            unsent = unsent[sent:]
            self._out += out
            self._err += err
            # Only a file fills the pipe. Room there for a short line says nothing of the machine.
            if out or err or (sent and not deadline):
                heard = time.monotonic()
        return ended if stopped_at == math.inf else None

    def _take_reply(self) -> Ended | None:
        token = self._token.encode()
        status = re.search(rb"%b (\d{3})\n\Z" % token, self._out[-64:])
        messages, is_whole, rest = self._err.partition(b"%b end\n" % token) if status else (b"", b"", b"")
        if not (status and is_whole):
            return None
        ended = int(status[1]), bytes(self._out[: -len(status[0])]), bytes(messages).replace(b"%b alive\n" % token, b"")
        self._out, self._err = bytearray(), bytearray(rest)
        return ended

    def _keep_alive(self) -> None:
        """Between requests, as while this host exports or reads a trace."""
        interval_s = _BEAT * self._answer_s
        with cancellation.tidying(), contextlib.suppress(DeviceLostError):
            while not self._closed.wait(interval_s):
                if time.monotonic() - self._asked_at > interval_s:
                    self.call("reply", "0")
