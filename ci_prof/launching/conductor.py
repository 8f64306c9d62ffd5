"""One launch: the conductor starts a runner for each side on the target, and they take turns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ci_prof import temporary
from ci_prof.launching import failures
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Timings, Turn
from ci_prof.records.cases import SideName
from ci_prof.targets import clocks, signals
from ci_prof.targets.protocols import Session


class Launching(Protocol):
    def launch(
        self, sides: Sequence[Side], warm_up: Turn, turn: Turn, order: Sequence[int], *, save: str | None = None
    ) -> dict[SideName, Timings]: ...


@dataclass(frozen=True)
class Conductor:
    """It is a program of the bundle of `owner`."""

    session: Session
    owner: Side
    timeout_s: float

    @property
    def command(self) -> list[str]:
        """It shares the sides' cores. Where they have none of their own, it only watches each cluster's clock."""
        flag, cpus = "--cpus", self.owner.cpus
        if not cpus:
            flag, cpus = "--watch", tuple(cluster.cpus[0] for cluster in self.session.environment.clusters)
        takes_cores = cpus and self.owner.bundle.facts.protocol >= 2
        return [*self.owner.command("conductor"), *([flag, ",".join(map(str, cpus))] if takes_cores else [])]

    def launch(
        self, sides: Sequence[Side], warm_up: Turn, turn: Turn, order: Sequence[int], *, save: str | None = None
    ) -> dict[SideName, Timings]:
        """Sides start in the order given, and `order` indexes them.

        `save` is "outputs", "growth" or "trace": what each runner also writes, under its side's name.
        """
        argv = [*self.command, str(round(self.timeout_s * 1000)), warm_up.command, turn.command]
        argv.append("".join(map(str, order)))
        for side in sides:
            own = [*side.argv("runner"), *([f"--{save}", f"{side.name}.{save}"] if save else [])]
            own += ["--most-memory", str(side.most_memory_bytes)] if side.most_memory_bytes else []
            argv += [str(len(own)), *own]
        # The conductor times every reply itself. This deadline is for a conductor that is stuck.
        finished = self.session.run(argv, timeout_s=self.timeout_s * (4 * len(sides) + len(order)) + 10)
        try:
            reply = json.loads(finished.stdout)
        except ValueError:
            raise failures.of_conductor(self.owner, finished) from None
        if failure := reply.get("failure"):
            side, log, ending = sides[failure["side"]], self._log(failure["side"]), failure["ending"]
            ending = ending and signals.as_on_this_host(ending, self.session.environment.platform)
            raise failures.explain(side, failure["phase"], ending, log, self.timeout_s)
        read = {core: clocks.summarise(**own) for core, own in reply.get("clocks", {}).items() if any(own.values())}
        replies = zip(sides, reply["sides"], strict=True)
        return {side.name: Timings(**own, clocks=read, steps=side.artifact.steps or 1) for side, own in replies}

    def _log(self, index: int) -> str:
        with temporary.folder("log") as scratch:
            self.session.take(f"side{index}.log", scratch / "log")
            return (scratch / "log").read_text(errors="replace")
