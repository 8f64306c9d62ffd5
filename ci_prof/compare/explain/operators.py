"""The two sides' operators, lined up, with what each costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ci_prof.compare.explain import alignment
from ci_prof.costs import estimates
from ci_prof.records.comparison import OperatorChange
from ci_prof.records.results import Node, OperatorTime, SideResult, Site
from ci_prof.records.work import CostProfile

Sites = Sequence[OperatorTime] | Sequence[Node]
Figures = NDArray[np.float64]


def sites_of(side: SideResult | None) -> Sites:
    """With instructions under emulation, and else with traced times."""
    if side is None:
        return ()
    return side.observation.nodes if side.observation and side.observation.counted else side.operators


def calls(site: Site | None) -> float:
    return site.calls if isinstance(site, OperatorTime) else float(site is not None)


def instructions(site: Site | None) -> int:
    return site.instructions if isinstance(site, Node) else 0


@dataclass(frozen=True)
class Diff:
    """A row for each pair of sites, and a column for each traced launch, or one of instructions."""

    pairs: list[tuple[Site | None, Site | None]]
    labels: list[str]
    base: Figures
    head: Figures
    counted: bool
    priced: bool = False

    @classmethod
    def of(cls, base: Sites, head: Sites) -> "Diff":
        places = alignment.rejoined(alignment.align(base, head), base, head)
        names = alignment.labels(base), alignment.labels(head)
        launches = min(
            (len(each[0].launches_ns) for each in (base, head) if each and isinstance(each[0], OperatorTime)), default=1
        )

        def figures(sites: Sites, column: int) -> Figures:
            own = [
                each.launches_ns[:launches] if isinstance(each, OperatorTime) else (each.instructions,)
                for each in sites
            ]
            rows = [-1 if pair[column] is None else pair[column] for pair in places]
            return np.array([*own, (0,) * launches], np.float64).take(np.array(rows, np.intp), axis=0)

        return cls(
            pairs=[(None if a is None else base[a], None if b is None else head[b]) for a, b in places],
            labels=[names[0][a or 0] if b is None else names[1][b] for a, b in places],
            base=figures(base, 0),
            head=figures(head, 1),
            counted=any(isinstance(each, Node) for each in (*base[:1], *head[:1])),
        )

    @cached_property
    def work(self) -> NDArray[np.bool_]:
        """The rows that are the model's, and not the runtime's."""
        return np.array([site.kind != "overhead" for site in self.sites], bool)

    def within(self, latency_ns: float, *, of_base: bool) -> "Diff":
        """A launch in which the machine ran slower than when it was timed would overstate every operator."""
        scale = np.minimum(1, latency_ns / np.maximum((self.base if of_base else self.head)[self.work].sum(axis=0), 1))
        return replace(self, base=self.base * scale, head=self.head * scale)

    def by_cost(self, profiles: Sequence[CostProfile]) -> "Diff":
        """With each counted site's cost as a percentage of the base's whole, in the mean of the profiles."""

        def costs(site: Site | None) -> list[float]:
            return [estimates.cost(site, each) if isinstance(site, Node) else 0 for each in profiles]

        base, head = (np.array([costs(pair[side]) for pair in self.pairs], np.float64) for side in (0, 1))
        whole = base.sum(axis=0)
        base, head = ((100 * own / whole).mean(axis=1, keepdims=True) for own in (base, head))
        return replace(self, base=base, head=head, priced=True)

    @cached_property
    def sites(self) -> list[Site]:
        """Head's, or the base's where head has none."""
        return [site for old, new in self.pairs if (site := new or old)]

    @cached_property
    def reshaped(self) -> NDArray[np.bool_]:
        """Whether the graph itself differs at each row, and not only what was measured there."""
        return np.array([not (old and new) or _form(old) != _form(new) for old, new in self.pairs], bool)

    def rows(self) -> tuple[OperatorChange, ...]:
        before, after = np.median(self.base, axis=1).tolist(), np.median(self.head, axis=1).tolist()
        return tuple(
            OperatorChange(
                name=site.name,
                base_name=old.name if old and old.name != site.name else None,
                kind=site.kind,
                category=site.category,
                base=base if old else None,
                head=head if new else None,
                base_partition=_partition(old),
                head_partition=_partition(new),
                source=site.source,
                trait=site.trait,
            )
            for (old, new), site, base, head in zip(self.pairs, self.sites, before, after, strict=True)
        )


def _form(site: Site) -> tuple[object, ...]:
    return site.name, calls(site), site.source.inputs if site.source else None


def _partition(site: Site | None) -> int | None:
    return site.instruction if site and site.kind == "delegated" else None
