"""Which cases a run has, on which sides, after the command line has narrowed them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ci_prof.config import cases as config_cases
from ci_prof.config.schema import Config
from ci_prof.config.suites import NIGHTLY, PULL_REQUEST
from ci_prof.errors import InputError, suggest
from ci_prof.pipeline import replacing, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan, PlannedCase


@dataclasses.dataclass(frozen=True)
class SidesCases:
    """Each side's cases, under the ids that the plan has for them. Those in `tried` ran in the base's own check."""

    base: Mapping[str, Case]
    head: Mapping[str, Case]
    tried: Collection[str]

    @property
    def every(self) -> list[Case]:
        return list({**self.base, **self.head}.values())

    def formerly(self, case: Case) -> Case | None:
        """The base's side of a case, where it is not that case itself."""
        old = self.base.get(case.id, case)
        return None if old == case else old

    def sides(self, case: Case) -> tuple[SideName, ...]:
        on: dict[SideName, Mapping[str, Case]] = {"base": self.base, "head": self.head}
        return tuple(side for side in on if case.id in on[side])


def of_both(head: Project, base: Project | None, options: Options, *, is_review: bool) -> SidesCases:
    own = _cases(head.config, options)
    if not own:
        remedy = suggest(options.target or "", target_specs.BUILT_IN | head.config.targets)
        if options.target in head.config.targets:
            remedy = "Add it to a model's `targets`, or name another."
        raise InputError(f"No case runs on --target {options.target}. {remedy}")
    if base is None:
        return SidesCases({}, own, ())
    before = _cases(base.config, options)
    if not is_review:
        # An exclusion loosens the check, so like a gate it applies from the next change on.
        excluded = config_cases.combinations(narrowed(head.config, options))
        own = {case.id: case for case in excluded if case.id in before} | own
    exports = list(config_cases.expand(base.config)), [*config_cases.expand(head.config), *own.values()]
    former = replacing.replaced(before, own, *exports)
    # The base's export can run at a thread count or on a target that only head lists.
    in_base = {case.export_key for case in exports[0]}
    kept = {name: former.get(name, case) for name, case in own.items() if name in former or case.export_key in in_base}
    gone = {name: case for name, case in before.items() if name not in {old.id for old in kept.values()}}
    tried = () if base.borrowed else {name for name, case in kept.items() if case.id == name and name in before}
    return SidesCases(gone | kept, own, {*tried, *gone} if not base.borrowed else ())


def cases_of(config: Config, options: Options) -> list[Case]:
    """The cases that the options choose from one config."""
    options = dataclasses.replace(options, target=target_specs.chosen(options, config))
    return chosen_by_suite(SidesCases({}, _cases(config, options), ()), [config], options)


def chosen_by_suite(cases: SidesCases, configs: Sequence[Config], options: Options) -> list[Case]:
    """A case of either side's suite counts, so that a change cannot take its own model out of the check."""
    known = {PULL_REQUEST, NIGHTLY, *(name for config in configs for name in config.suites)}
    if options.suite not in (None, *known):
        raise InputError(f"There is no suite '{options.suite}'. {suggest(options.suite or '', known)}")

    def is_in_suite(case: Case) -> bool:
        known_as = filter(None, (case, cases.formerly(case)))
        return any(config_cases.in_suite(each, config, options.suite) for each in known_as for config in configs)

    kept = list(filter(is_in_suite, cases.every))
    if not kept:
        raise InputError("No case is left to run. Check the suite's `cases`, the models' `exclude`, and --target.")
    return config_cases.select(kept, options.only)


def select(plan: Plan, only: Sequence[str], target: str | None) -> list[PlannedCase]:
    names = {planned.case.target for planned in plan.cases}
    if target is not None and target not in names:
        raise InputError(f"The plan has no target '{target}'. {suggest(target, names)}")
    chosen = config_cases.select([p.case for p in plan.cases if target in (None, p.case.target)], only)
    ids = {case.id for case in chosen}
    return [planned for planned in plan.cases if planned.case.id in ids]


def narrowed(config: Config, options: Options) -> Config:
    """The config as --threads, --isa, --cores and --target change it."""
    changes: dict[str, Any] = {key: value for key in ("threads", "isa") if (value := getattr(options, key))}
    changes |= {} if options.timed else {"threads": (1,)}
    if options.target in target_specs.BUILT_IN and options.target not in config.targets:
        config = config.model_copy(update={"targets": {options.target: target_specs.BUILT_IN[options.target]}})
        changes["targets"] = None
    models = {name: model.model_copy(update=changes) for name, model in config.models.items()}
    pinned = {
        name: target.model_copy(update={"cores": options.cores} if options.cores and not target.traits.emulated else {})
        for name, target in config.targets.items()
    }
    own = {key: value for key in ("threads", "cores") if (value := getattr(options, key))}
    runners = {name: runner.model_copy(update=own) for name, runner in config.runners.items()}
    return config.model_copy(update={"models": models, "targets": pinned, "runners": runners})


def _cases(config: Config, options: Options) -> dict[str, Case]:
    expanded = config_cases.expand(narrowed(config, options))
    return {case.id: case for case in expanded if options.target in (None, case.target)}
