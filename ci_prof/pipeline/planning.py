"""The plan stage: which cases run, on which sides, and by which gates."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ci_prof.compare.design import design
from ci_prof.config import cases as config_cases
from ci_prof.config.schema import Config
from ci_prof.config.suites import NIGHTLY, PULL_REQUEST
from ci_prof.errors import InputError, suggest
from ci_prof.pipeline import pairs, stored, targets
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.cases import Case, Gates, Precision, SideName, rank
from ci_prof.records.plan import Plan, PlannedCase, PrivateStore, TargetSpec
from ci_prof.records.results import now

AUTO_BUDGET_S = 20

_ByExport = Mapping[tuple[str, ...], Case]


@dataclasses.dataclass(frozen=True)
class Review:
    """For comparing commits that are merged already: which cases, and the config whose rules judge them."""

    ids: Collection[str]
    rules: Config


def make_plan(head: Project, base: Project | None, options: Options, review: Review | None = None) -> Plan:
    """Gates and policy are the base's, so that a change cannot loosen the check that judges it."""
    options = dataclasses.replace(options, target=targets.chosen(options, head.config))
    head_config, head_cases = _narrowed(head.config, options), _cases(head.config, options)
    if not head_cases:
        known = targets.BUILT_IN | head.config.targets
        raise InputError(f"No case runs on --target {options.target}. {suggest(options.target or '', known)}")
    base_cases = _cases(base.config, options) if base else {}
    tried = set(base_cases) if base and not base.borrowed else set()
    # An exclusion loosens the check, so like a gate it applies from the next change on.
    excluded = (case for case in config_cases.combinations(head_config) if case.id in base_cases and not review)
    head_cases = {case.id: case for case in excluded} | head_cases
    # The base's export can run at a thread count or on a target that only head lists.
    in_base = {case.export_key: case for case in config_cases.expand(base.config)} if base else {}
    former = _former_precisions(in_base, {case.export_key: case for case in config_cases.expand(head.config)})
    formerly = {
        name: config_cases.with_id(case.replace(precision=former[case.export_key]))
        for name, case in head_cases.items()
        if case.export_key in former
    }
    for old in formerly.values():
        base_cases.pop(old.id, None)
    base_cases |= {name: case for name, case in head_cases.items() if case.export_key in in_base or name in formerly}
    if review:
        chosen, rules = [case for case in head_cases.values() if case.id in review.ids], review.rules
        if not chosen:
            raise InputError(f"{head.revision.label} has none of the chosen cases. Check --only and --target.")
    else:
        rules = base.config if base else head.config
        every = list((base_cases | head_cases).values())
        only = pairs.spelled_out(options.only, pairs.among(every, head_config) if options.pairs else {})
        chosen = _chosen(every, (head.config, rules), dataclasses.replace(options, only=only))
    paired = pairs.among(chosen, head_config) if options.pairs and base is None else {}
    chosen = [case for case in chosen if not any(case in both for both in paired.values())]
    policy = options.policy(rules)
    specs = {name: _target(name, rules if review else head_config, rules, options) for name in head_config.targets}
    timed = len(paired) + sum(case.id in head_cases and not specs[case.target].emulated for case in chosen)

    def gates_by(config: Config, case: Case) -> Gates:
        gates = config_cases.gates_of(case, config, formerly.get(case.id) if config is rules else None)
        return options.gates(gates, emulated=specs.get(case.target, TargetSpec()).emulated)

    def plan_case(case: Case) -> PlannedCase:
        on: dict[SideName, dict[str, Case]] = {"base": base_cases, "head": head_cases}
        own_rules = rules if review or case.id in base_cases else head.config
        gates = gates_by(own_rules, case)
        # A new expectation applies at once, or one that is not met would fail every change after this one.
        gates = gates.replace(expect=tuple(dict.fromkeys((*gates.expect, *gates_by(head.config, case).expect))))
        # A tiny budget would switch the latency gate off. A timeout can only fail a case, so head may raise it.
        measure = own_rules.measure.model_copy(update={"timeout": head.config.measure.timeout})
        target = specs.get(case.target, TargetSpec())
        before = base.config if base and not base.borrowed else None
        measuring = options.measuring(measure, AUTO_BUDGET_S, target)
        logs_kernels = head.config.logs_kernels(case.runner)
        return PlannedCase(
            case=case,
            sides=tuple(side for side in on if case.id in on[side]),
            target=target,
            gates=gates,
            design=design(policy.false_alarm_pct, max(1, timed), gates),
            measuring=measuring.replace(timed=False, logs_kernels=True) if logs_kernels else measuring,
            added=base is not None and case.id not in base_cases,
            untried=not review and case.id in base_cases and case.id not in tried,
            base_case=formerly.get(case.id),
            accepted=config_cases.newly_accepted(case, head.config, before) if base and not review else None,
        )

    def plan_pair(name: str, other: Case, own: Case) -> PlannedCase:
        gates = pairs.gates_for((alone := plan_case(own)).gates)
        changes = {"gates": gates, "design": design(policy.false_alarm_pct, timed, gates), "sides": ("base", "head")}
        return alone.replace(case=own.replace(id=name), base_case=other, pair=True, **changes)

    planned = with_twins([*(plan_pair(name, *both) for name, both in paired.items()), *map(plan_case, chosen)])
    options.check_phone_is_used(each.target for each in planned)
    notes = list(base.notes) if base else []
    if not review and (
        policy != options.policy(head.config)
        or rules.measure.budget != head.config.measure.budget
        or any(
            base and len(each.sides) == 2 and not _same(each.gates, gates_by(head.config, each.case))
            for each in planned
        )
    ):
        notes.append(
            "This change edits the gates, the budget or the policy. The base's rules apply until it is merged."
        )
    for name in sorted(head.config.targets.keys() & rules.targets.keys() if not review else ()):
        if (was := rules.targets[name].kind) != (new := head.config.targets[name].kind):
            notes.append(f"This change turns the target {name} from {was} into {new}, and is checked on the new kind.")
    if any(each.added for each in planned) and any("head" not in each.sides for each in planned):
        notes.append(
            "If a model or a target was renamed, give it `formerly: OLD_NAME` to compare it and keep its history."
        )
    plan = Plan(
        created_at=now(),
        base=base.revision if base else None,
        head=head.revision,
        policy=policy,
        skip_identical=True,
        cases=planned,
        reproduce=_reproduce(head, base, options),
        only=options.only,
        notes=tuple(notes),
        # The base's weights stay private even if this change says otherwise.
        private=PrivateStore(**store.model_dump())
        if (store := head.config.private or (base and base.config.private))
        else None,
    )
    uses_stored = options.timed and not review and (base is None or options.stored)
    return stored.with_baselines(plan, base or head) if uses_stored else plan


def cases_of(config: Config, options: Options) -> list[Case]:
    """The cases that the options choose from one config."""
    options = dataclasses.replace(options, target=targets.chosen(options, config))
    return _chosen(list(_cases(config, options).values()), [config], options)


def _chosen(cases: Sequence[Case], configs: Sequence[Config], options: Options) -> list[Case]:
    """A case of either side's suite counts, so that a change cannot take its own model out of the check."""
    known = {PULL_REQUEST, NIGHTLY, *(name for config in configs for name in config.suites)}
    if options.suite not in (None, *known):
        raise InputError(f"There is no suite '{options.suite}'. {suggest(options.suite or '', known)}")
    kept = [case for case in cases if any(config_cases.in_suite(case, each, options.suite) for each in configs)]
    if not kept:
        raise InputError("No case is left to run. Check the suite's `cases`, the models' `exclude`, and --target.")
    return config_cases.select(kept, options.only)


def _target(name: str, config: Config, rules: Config, options: Options) -> TargetSpec:
    spec = targets.spec(name, config, options) if name in config.targets | targets.BUILT_IN else TargetSpec()
    if name not in rules.targets:
        return spec
    limits = spec.max_model_bytes, rules.targets[name].max_model
    return spec.replace(
        required=rules.targets[name].required,
        max_model_bytes=None if None in limits else max(filter(None, limits), default=0),
    )


def _same(applied: Gates, written: Gates) -> bool:
    return applied.replace(expect=()) == written.replace(expect=()) and set(applied.expect) == set(written.expect)


def _former_precisions(base: _ByExport, head: _ByExport) -> dict[tuple[str, ...], Precision]:
    """For each of head's exports that took the place of one of the base's in another precision, that precision."""

    def lone(own: _ByExport, other: _ByExport) -> dict[tuple[str, ...], Case]:
        groups: dict[tuple[str, ...], list[Case]] = defaultdict(list)
        for case in (case for key, case in own.items() if key not in other):
            groups[case.replace(precision="fp32").export_key].append(case)
        return {key: cases[0] for key, cases in groups.items() if len(cases) == 1}

    gone = lone(base, head)
    return {case.export_key: gone[key].precision for key, case in lone(head, base).items() if key in gone}


def with_twins(cases: Sequence[PlannedCase]) -> tuple[PlannedCase, ...]:
    by_export: dict[tuple[str, ...], list[PlannedCase]] = defaultdict(list)
    for planned in cases:
        by_export[planned.case.export_key].append(planned)

    def is_twin(other: PlannedCase, of: PlannedCase) -> bool:
        emulated, timed = (of, other) if of.target.emulated else (other, of)
        level = emulated.case.isa or "sme2"
        if (
            of.target.emulated == other.target.emulated
            or of.sides != other.sides
            or timed.case.runner
            or timed.case.kleidiai != emulated.case.kleidiai
            or timed.case.isa not in (None, level)
        ):
            return False
        # To stand in for a timed case, an emulated one has to be held to every rule that applies to that.
        rules = [rule for rule in timed.gates.expect if rank(rule.isa) <= rank(timed.case.isa or "sme2")]
        return of is emulated or all(rule in emulated.gates.expect and rank(rule.isa) <= rank(level) for rule in rules)

    return tuple(
        one.replace(twins=tuple(other.case.id for other in by_export[one.case.export_key] if is_twin(other, one)))
        for one in cases
    )


def select(plan: Plan, only: Sequence[str], target: str | None) -> list[PlannedCase]:
    names = {planned.case.target for planned in plan.cases}
    if target is not None and target not in names:
        raise InputError(f"The plan has no target '{target}'. {suggest(target, names)}")
    chosen = config_cases.select([p.case for p in plan.cases if target in (None, p.case.target)], only)
    ids = {case.id for case in chosen}
    return [planned for planned in plan.cases if planned.case.id in ids]


def job_matrix(plan: Plan) -> dict[str, Any]:
    """A GitHub Actions matrix with one job for each target."""
    jobs: dict[str, dict[str, Any]] = {}
    for planned in plan.cases:
        if "head" in planned.sides:
            job = {"target": planned.case.target, "runs-on": planned.target.runs_on or ["ubuntu-latest"], "cases": []}
            jobs.setdefault(planned.case.target, job)["cases"].append(planned.case.id)
    return {"include": list(jobs.values())}


def _narrowed(config: Config, options: Options) -> Config:
    """The config as --threads, --isa, --cores and --target change it."""
    changes: dict[str, Any] = {key: value for key in ("threads", "isa") if (value := getattr(options, key))}
    changes |= {} if options.timed else {"threads": (1,)}
    if options.target in targets.BUILT_IN and options.target not in config.targets:
        config = config.model_copy(update={"targets": {options.target: targets.BUILT_IN[options.target]}})
        changes["targets"] = None
    models = {name: model.model_copy(update=changes) for name, model in config.models.items()}
    pinned = {
        name: target.model_copy(update={"cores": options.cores} if options.cores and target.kind != "qemu" else {})
        for name, target in config.targets.items()
    }
    own = {key: value for key in ("threads", "cores") if (value := getattr(options, key))}
    runners = {name: runner.model_copy(update=own) for name, runner in config.runners.items()}
    return config.model_copy(update={"models": models, "targets": pinned, "runners": runners})


def _cases(config: Config, options: Options) -> dict[str, Case]:
    expanded = config_cases.expand(_narrowed(config, options))
    return {case.id: case for case in expanded if options.target in (None, case.target)}


def _reproduce(head: Project, base: Project | None, options: Options) -> tuple[str, ...]:
    """For the root of the repository, and with the base's commit, since a branch moves."""
    command = ("check", "--base", str(base.revision.commit)[:12]) if base else ("run" if options.timed else "kernels",)
    return (*command, *head.config_flag, *options.arguments())
