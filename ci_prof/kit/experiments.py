"""Each side of a run's cases as what the kit calls an experiment."""

from collections import Counter
from dataclasses import dataclass, replace

from ci_prof.config.cases import slug, with_id
from ci_prof.records.artifacts import Procedure, SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName, rank
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult
from ci_prof.records.run_folder import RunFolder


@dataclass(frozen=True)
class Experiment:
    name: str
    planned: PlannedCase
    side: SideName
    outcome: CaseResult | None
    procedure: Procedure | None

    @property
    def case(self) -> Case:
        return with_id(self.planned.case_of(self.side))

    @property
    def prefix(self) -> str:
        return f"{slug(self.case.model)}_{self.name}_t{self.case.threads}"

    @property
    def result(self) -> SideResult | None:
        return getattr(self.outcome, self.side, None)

    @property
    def failure(self) -> Failure | None:
        return getattr(self.outcome, f"{self.side}_failure", None)

    @property
    def error(self) -> str | None:
        if self.side == "base" and self.outcome and self.outcome.head_failure:
            return "It was not measured, since the other side failed. Run it alone, with --only."
        return self.failure.message if self.failure else None

    @property
    def status(self) -> str:
        if self.result and (self.result.launches or self.result.registered or self.result.observation):
            return "ok"
        return "failed" if self.failure or self.outcome is None else "skipped"

    @property
    def sme2(self) -> str | None:
        """Whether it is meant to have SME2 "on" or "off", where a setting or its build says."""
        runner = self.result.runner if self.result else None
        lowered = (rank(level or "sme2") < rank("sme2") for level in (self.case.isa, runner and runner.built_for))
        if any(lowered) or not self.case.kleidiai or (runner and runner.kleidiai == "absent"):
            return "off"
        return "on" if self.case.isa else None


def of_run(folder: RunFolder) -> list[Experiment]:
    """A case that is in several pairs appears once, from the first in which it ran. Newer results come first."""
    sides = folder.sides().cases if folder.sides_file.exists() else {}
    found: dict[tuple[str, bool], Experiment] = {}
    for planned in folder.plan().cases:
        outcome = folder.result(planned.case.id)
        for side in planned.sides if "head" in planned.sides else ():
            procedure = sides.get(planned.case.id, {}).get(side, SideFiles()).procedure
            each = Experiment("", planned, side, outcome, procedure)
            key = each.case.id, side == "base" and not planned.pair
            if key not in found or (found[key].status == "skipped" and each.status != "skipped"):
                found[key] = each
    short = [replace(each, name=_name(each, whole=False)) for each in found.values()]
    uses = Counter(each.prefix.casefold() for each in short)
    return [replace(each, name=_name(each, whole=True)) if uses[each.prefix.casefold()] > 1 else each for each in short]


def _name(each: Experiment, *, whole: bool) -> str:
    """A runner's name, as the kit has it, unless that is not enough to tell two apart."""
    case = each.case
    settings = with_id(case.replace(threads=1)).id.removeprefix(slug(case.model)).lstrip(".")
    own = slug(case.runner) if case.runner and not whole else settings
    return "_".join(filter(None, (own, "base" if each.side == "base" and not each.planned.pair else ""))) or "head"
