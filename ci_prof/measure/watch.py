"""The device's conditions around each launch: waiting until it is fit, and repeating a launch that was throttled."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from ci_prof import cancellation, progress
from ci_prof.errors import DeviceUnfitError
from ci_prof.records.devices import Conditions, LaunchConditions, Readiness
from ci_prof.units import plural

T = TypeVar("T")
FIRST_POLL_S, LONGEST_POLL_S = 0.25, 5


@dataclass
class Watch:
    """`lost_s` is all the time that went into waiting and discarded launches. It has a limit, and is not budgeted."""

    read: Callable[[], Conditions] = Conditions
    ready: Readiness = field(default_factory=Readiness)
    limit_s: float = 0
    device: str = ""
    launches: list[LaunchConditions] = field(default_factory=list)
    lost_s: float = 0
    opened_at: float = field(default_factory=time.monotonic)
    latest: Conditions = field(default_factory=Conditions)

    def wait_until_ready(self) -> None:
        self.latest, pause_s = self.read(), FIRST_POLL_S
        while problem := self._why_unready():
            self._check_limit(problem)
            if pause_s == FIRST_POLL_S:
                progress.step(f"Waiting for {self.device}: {problem}")
            progress.tick(problem)
            started = time.monotonic()
            cancellation.sleep(min(pause_s, self.limit_s - self.lost_s))
            self.latest, pause_s = self.read(), min(2 * pause_s, LONGEST_POLL_S)
            self.lost_s += time.monotonic() - started

    def steady(self, launch: Callable[[], T]) -> T:
        """Whether a launch is kept depends on the device alone, never on what it measured."""
        while True:
            started, before = time.monotonic(), self.latest
            result = launch()
            self.latest = self.read()
            throttled = self._why_throttled()
            at_s = round(time.monotonic() - self.opened_at, 3)
            self.launches.append(
                LaunchConditions(before=before, after=self.latest, discarded=bool(throttled), at_s=at_s)
            )
            if not throttled:
                return result
            self.lost_s += time.monotonic() - started
            self._check_limit(throttled)
            self.wait_until_ready()

    @property
    def notes(self) -> list[str]:
        if repeated := sum(launch.discarded for launch in self.launches):
            what = f"{plural(repeated, 'launch was', 'launches were')} discarded and repeated"
            return [f"{self.device} was throttled, so {what}. That and cooling took {self.lost_s:.0f} s."]
        return []

    def _why_throttled(self) -> str | None:
        status = self.latest.thermal_status
        return f"its thermal status is {status}" if status is not None and status > self.ready.thermal_status else None

    def _why_unready(self) -> str | None:
        now, ready = self.latest, self.ready
        if now.battery_c is not None and ready.battery_c is not None and now.battery_c > ready.battery_c:
            return f"its battery is at {now.battery_c:g} °C, above {ready.battery_c:g} °C"
        if now.battery_pct is not None and ready.battery_pct is not None and now.battery_pct < ready.battery_pct:
            return f"its battery has {now.battery_pct:g}%, under {ready.battery_pct:g}%"
        return self._why_throttled()

    def _check_limit(self, problem: str) -> None:
        if self.lost_s >= self.limit_s:
            remedy = "Cool or charge it, or change the target's `ready` or `waits.ready`."
            raise DeviceUnfitError(
                f"{self.device} was not fit to measure within {self.limit_s:g} s: {problem}. {remedy}"
            )
