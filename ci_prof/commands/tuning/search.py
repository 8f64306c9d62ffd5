"""Which candidates are tried, and in which order. An export is dear, so each step builds on the best so far."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ci_prof.commands.tuning.subject import Wishes
from ci_prof.commands.tuning.time_limit import OutOfTime
from ci_prof.compare import tuning
from ci_prof.config import rewrites
from ci_prof.records.cases import Precision
from ci_prof.records.tuning import ORIGINAL, Candidate, Dimension, Recipe, WhyUntried
from ci_prof.runtimes.protocol import SessionChoice

# The most promising first. Those of one group are exported together.
USUAL_PRECISIONS: tuple[tuple[Precision, ...], ...] = (("int8-dynamic", "int8"), ("int4-channel", "int4"), ("fp16",))
# The parts of a model's layers that are kept in fp32, one after the other, until it is accurate enough.
KEPT_PARTS = (1 / 8, 1 / 3)
USUAL_THREADS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Idea:
    """A candidate to be tried. It is `exact` if it leaves the original's arithmetic as it is, but for rounding."""

    name: str
    recipe: Recipe
    exact: bool = True

    def plus(self, word: str, *, exact: bool = True, **changes: object) -> "Idea":
        name = word if self.name == ORIGINAL else f"{self.name}+{word}"
        return Idea(name, self.recipe.replace(**changes), self.exact and exact)


class Trying(Protocol):
    def try_all(self, ideas: Sequence[Idea]) -> list[Candidate]:
        """Exports them all, and then measures each. One that has been tried is not tried again."""

    def sensitive_layers(self, idea: Idea) -> list[str]: ...


@dataclass(frozen=True)
class Possibilities:
    """What the model and its target allow. `cores` is None on an emulator."""

    is_exported: bool
    takes_picture: bool
    has_samples: bool
    cores: int | None
    session_choices: Sequence[SessionChoice]
    # Where they do not, no export is spent on how they are laid out.
    convolutions_matter: bool = True


def with_all_rewrites(original: Idea) -> Idea | None:
    missing = [name for name in rewrites.REWRITES if name not in original.recipe.rewrites]
    return original.plus("rewrites", rewrites=(*original.recipe.rewrites, *missing)) if missing else None


@dataclass
class Search:
    bench: Trying
    original: Idea
    wishes: Wishes
    can: Possibilities
    untried: dict[Dimension, WhyUntried] = field(default_factory=dict)
    out_of_time: bool = False
    _tried: dict[str, tuple[Idea, Candidate]] = field(default_factory=dict)

    def run(self) -> None:
        """Threads cost no export, so they come before the precisions, and are tried again on one that leads."""
        steps: dict[Dimension, Callable[[], None]] = {
            "rewrites": self._try_rewrites,
            "memory-format": self._try_memory_format,
            "session": self._try_session,
            "threads": self._try_threads,
            "precisions": self._try_precisions,
        }
        for dimension, step in steps.items():
            if why := self._why_not(dimension) or ("out-of-time" if self.out_of_time else None):
                self.untried[dimension] = why
                continue
            try:
                step()
            except OutOfTime:
                self.out_of_time, self.untried[dimension] = True, "out-of-time"

    def _why_not(self, dimension: Dimension) -> WhyUntried | None:
        can, recipe = self.can, self.original.recipe
        reasons: dict[Dimension, dict[WhyUntried, object]] = {
            "rewrites": {"ready-file": not can.is_exported, "already-set": not with_all_rewrites(self.original)},
            "memory-format": {
                "ready-file": not can.is_exported,
                "no-picture": not can.takes_picture,
                "already-set": recipe.memory_format,
                "few-convolutions": not can.convolutions_matter,
            },
            "session": {"no-session": not can.session_choices},
            "threads": {
                "emulated": can.cores is None,
                "one-core": can.cores == 1 and not self._thread_counts(),
                "no-other-count": not self._thread_counts(),
            },
            "precisions": {"ready-file": not can.is_exported, "same-precision": not self._precision_groups()},
        }
        return next((why for why, holds in reasons[dimension].items() if holds), None)

    def _try(self, *ideas: Idea) -> list[Candidate]:
        found = self.bench.try_all(ideas)
        self._tried |= {idea.name: (idea, each) for idea, each in zip(ideas, found, strict=True)}
        return found

    def _best(self, *, any_threads: bool = False) -> Idea:
        """Other changes are tried at the original's thread count, so that their rows show their own effect."""
        own = self.original.recipe.threads
        leader = tuning.leader([each for _, each in self._tried.values() if any_threads or each.recipe.threads == own])
        return self._tried[leader.name][0] if leader else self.original

    def _try_rewrites(self) -> None:
        """All at once, and without those that harm convolutions on some processors, which the rest could hide.

        Only if all together do harm is each tried alone, and those that help then go together.
        """
        together = with_all_rewrites(self.original)
        assert together
        (found,) = self._try(together)
        own = self.original.recipe.rewrites
        missing = [name for name in together.recipe.rewrites if name not in own]
        is_wrong = found.accuracy and found.accuracy.state in ("lost", "wrong-outputs")
        applied = [name for name in missing if name in found.recipe.rewrites]
        safe = [name for name in applied if not rewrites.REWRITES[name].slower_when]
        if safe and safe != applied and self.can.convolutions_matter and not (found.failure or is_wrong):
            (found,) = self._try(self.original.plus("safe-rewrites", rewrites=(*own, *safe)))
        if len(applied) == 1 or not (found.failure or is_wrong or found.speed == "regressed"):
            return
        alone = self._try(*(self.original.plus(name, rewrites=(*own, name)) for name in applied))
        helping = [name for name, each in zip(applied, alone, strict=True) if tuning.leader([each])]
        if 1 < len(helping) < len(applied):
            self._try(self.original.plus("+".join(helping), rewrites=(*own, *helping)))

    def _try_memory_format(self) -> None:
        self._try(self._best().plus("channels-last", memory_format="channels-last"))

    def _try_session(self, *, for_threads: bool = False) -> None:
        for choice in self.can.session_choices:
            best = self._best(any_threads=for_threads)
            is_wanted = best.recipe.threads > 1 if choice.needs_threads else not for_threads
            is_allowed = not (choice.lowers_precision and self.wishes.precisions == ())
            if is_wanted and is_allowed and best.recipe.session.keys().isdisjoint(choice.entries):
                self._try(best.plus(choice.name, exact=choice.exact, session={**best.recipe.session, **choice.entries}))

    def _thread_counts(self) -> list[int]:
        cores = self.can.cores or 0
        usual = sorted({min(count, cores) for count in USUAL_THREADS})
        return [count for count in self.wishes.threads or usual if cores and count != self.original.recipe.threads]

    def _try_threads(self) -> None:
        best = self._best()
        for count in self._thread_counts():
            self._try(best.plus(f"threads{count}", threads=count))
        self._try_session(for_threads=True)

    def _precision_groups(self) -> list[list[Precision]]:
        wanted = self.wishes.precisions
        groups = USUAL_PRECISIONS if wanted is None else [wanted[at : at + 2] for at in range(0, len(wanted), 2)]
        others = ([each for each in group if each != self.original.recipe.precision] for group in groups)
        return list(filter(None, others))

    def _try_precisions(self) -> None:
        plain = self._best()
        for group in self._precision_groups():
            ideas = [plain.plus(precision, exact=False, precision=precision) for precision in group]
            for idea, found in sorted(zip(ideas, self._try(*ideas), strict=True), key=lambda pair: pair[1].ratio):
                self._try_keeping_layers(idea, found)
            self._try_threads()

    def _try_keeping_layers(self, idea: Idea, found: Candidate) -> None:
        """Each kept layer costs speed, so this ends as soon as the candidate would no longer lead."""
        if not self.can.has_samples:
            self.untried["kept-layers"] = "no-samples"
            return
        own, kept = idea.recipe.keep_fp32, 1
        for part in KEPT_PARTS:
            best = self._tried.get(self._best().name)
            would_lead = found.speed == "improved" and (best is None or tuning.is_ahead(found, best[1]))
            if not (would_lead and tuning.has_lost_accuracy(found)):
                return
            layers = [path for path in self.bench.sensitive_layers(idea) if path not in own]
            kept = max(kept + 1, math.ceil(part * len(layers)))
            if kept >= len(layers):
                return
            (found,) = self._try(idea.plus(f"keep{kept}", keep_fp32=(*own, *layers[:kept])))
