"""What ci_prof asks of a kind of target, of a target, and of a session on one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path, PurePosixPath
from typing import Protocol, TypeVar, runtime_checkable

from ci_prof.process import Finished
from ci_prof.records.devices import Conditions
from ci_prof.records.plan import Platform, TargetSpec
from ci_prof.records.results import Environment
from ci_prof.tools.host import host_platform

T = TypeVar("T")


class Session(Protocol):
    """The sole use of one device for one case, in a fresh working folder there. Its faults raise DeviceError."""

    @property
    def environment(self) -> Environment: ...

    @property
    def notes(self) -> Sequence[str]:
        """What a reader of the result should know of the device, and of how it was come by."""

    def stage(self, folder: Path, digests: Mapping[str, str]) -> PurePosixPath:
        """Make those files of an artifact or a bundle readable on the target, and return their folder there."""

    def run(self, argv: Sequence[str], timeout_s: float) -> Finished:
        """Run a program in the working folder. Raises DeadlineError, and leaves nothing running."""

    def take(self, name: str, destination: Path) -> None:
        """Move a file out of the working folder, so that it cannot be read twice."""

    def free_memory_bytes(self) -> int | None:
        """None when the target does not say."""

    def conditions(self) -> Conditions:
        """Another thread may ask while `run` is under way."""

    def kernel_log(self) -> str:
        """What XNNPACK has written to the system's log in this session, where it does not use standard error."""

    def system_log(self) -> str:
        """After a runner has failed, what the system logged of it. Raises if the device itself was the cause."""


@runtime_checkable
class Emulator(Protocol):
    """What the session of an `emulated` kind offers besides."""

    def run_briefly(self, argv: Sequence[str], timeout_s: float, most_multiplies: int) -> tuple[Finished, bool]:
        """Past that many multiplies, kernels' arithmetic is counted and not done. Returns whether it came to that."""


class Target(Protocol):
    def capacity(self) -> int:
        """How many cases it may be able to run at once."""

    def use(self, work: Callable[[Session], T]) -> T:
        """Do the work on one device. After a fault of the device, all of it may be done again, there or on another."""


class TargetKind(ABC):
    """Code outside targets/ asks for these traits, and never for a kind's name."""

    name: str
    # It completes the sentence "`NAME` is".
    about: str
    # Those of a target's section that not every kind takes.
    keys: frozenset[str] = frozenset()
    # It yields counts, and never times.
    emulated = False
    # It is another machine, so it works beside this one, and its runner brings its own C library.
    remote = False
    # It runs on a battery, and unless it is rented it hangs on a cable of the machine that measures.
    phone = False
    # It can build a runner that this machine cannot, if ci_prof is installed on it.
    builds_itself = False
    # The options of the command line that name one of its devices.
    flags: tuple[str, ...] = ()
    # What its runner is built for, whatever the config says.
    fixed_platform: Platform | None = None

    @abstractmethod
    def connect(self, spec: TargetSpec) -> Target: ...

    def check(self, spec: TargetSpec) -> None:
        """Raises InputError if the target lacks something that a flag could have given it."""
        return

    def as_flagged(self, spec: TargetSpec, **flags: str | None) -> TargetSpec:
        """With the device that its `flags` name, in the place of the target's own."""
        return spec

    def on_device(self, spec: TargetSpec, name: str) -> TargetSpec:
        """With one device of its pool, by the name that a session's environment gives it."""
        return spec

    def reached(self, spec: TargetSpec) -> AbstractContextManager[TargetSpec]:
        """A rented device is acquired for the block, which gets a target that names it."""
        return nullcontext(spec)

    def platform(self, spec: TargetSpec, *, from_sources: bool) -> str:
        """What its runner is built for, where the config does not say."""
        return host_platform()

    def environment(self, spec: TargetSpec) -> Environment:
        return self.connect(spec).use(lambda session: session.environment)

    def has_devices_in_sight(self) -> bool:
        """Whether `doctor` should look at the built-in target of this kind, though nothing names it."""
        return False

    def private_names(self, spec: TargetSpec) -> set[str]:
        """The serials and addresses that a public report must not show."""
        return set()
