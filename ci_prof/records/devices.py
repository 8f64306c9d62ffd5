"""What is asked of a device, and the state that it was in. None always means unknown, and never fine."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ci_prof.records.base import Record
from ci_prof.records.cases import Isa


class Cluster(Record):
    """Cores of one kind."""

    cpus: tuple[int, ...]
    max_khz: int | None = None


class Conditions(Record):
    """`thermal_status` is 0 when nothing is throttled. The clocks and their caps are by the first core of each
    cluster, and are read between launches.
    """

    thermal_status: int | None = None
    temperatures_c: dict[str, float] = Field(default_factory=dict)
    clocks_khz: dict[str, int] = Field(default_factory=dict)
    caps_khz: dict[str, int] = Field(default_factory=dict)
    battery_pct: float | None = None
    battery_c: float | None = None
    charging: bool | None = None
    screen_on: bool | None = None

    @property
    def hottest_c(self) -> float | None:
        return max([*self.temperatures_c.values(), *filter(None, [self.battery_c])], default=None)


class Clock(Record):
    """One core while a launch ran. A cap is the most that the system allowed it."""

    median_khz: int | None = None
    lowest_khz: int | None = None
    first_cap_khz: int | None = None
    lowest_cap_khz: int | None = None


class LaunchConditions(Record):
    """A launch is `discarded`, and repeated, if a cap fell in it or the device was throttled after it.

    `at_s` is when it ended.
    """

    before: Conditions
    after: Conditions
    clocks: dict[str, Clock] = Field(default_factory=dict)
    discarded: bool = False
    at_s: float | None = None


class ConditionsSummary(Record):
    """The worst of each figure around the launches that count. `clock_khz` is the pinned cores' median in them."""

    thermal_status: int | None
    hottest_c: float | None
    battery_pct: float | None
    clock_khz: int | None = None
    screen_on: bool | None = None


class Match(Record):
    """`model` and `soc` are globs, and `isa` is the least level."""

    model: str | None = None
    soc: str | None = None
    isa: Isa | None = None


class Readiness(Record):
    """The most thermal status and battery temperature, and the least charge, at which measuring starts."""

    thermal_status: int = 0
    battery_c: float | None = None
    battery_pct: float | None = None


class Waits(Record):
    lease_s: PositiveFloat = 1800
    ready_s: NonNegativeFloat = 300
    answer_s: PositiveFloat = 20
    reconnect_s: NonNegativeFloat = 60
    acquire_s: PositiveFloat = 600


class Access(Record):
    """How machines are reached by ssh. `key_from` and `known_hosts_from` are the names of variables."""

    hosts: tuple[str, ...] = ()
    folder: str = "/var/tmp"
    key_from: str | None = None
    known_hosts_from: str | None = None
    # What `acquire` wrote for a machine that is new.
    known_hosts_file: str | None = None


class Rental(Record):
    """The user's commands that rent a device and give it back, and the secrets that they need.

    They run in `folder`, the config's, which is relative so that it holds in a workflow's other jobs too.
    `removed` are the files that they name, and that the change has taken away.
    """

    acquire: str
    release: str | None = None
    needs: tuple[str, ...] = ()
    folder: str = "."
    removed: tuple[str, ...] = ()


class Tuning(Record):
    """`clocks_pct` is of each cluster's highest clock."""

    fixed_performance: bool = False
    governor: str | None = None
    clocks_pct: float | None = None
