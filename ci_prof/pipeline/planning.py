"""The plan stage: which cases run, on which sides, and by which gates."""

import os
from collections.abc import Sequence
from typing import Any

from ci_prof import baselines
from ci_prof.compare.design import design
from ci_prof.config import cases as config_cases
from ci_prof.config.schema import Config, TargetSection
from ci_prof.errors import InputError, suggest
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan, PlannedCase, TargetSpec
from ci_prof.records.results import Baseline, now

AUTO_BUDGET_S = 20


def make_plan(head: Project, base: Project | None, options: Options) -> Plan:
    """Gates and policy are the base's, so that a change cannot loosen the check that judges it."""
    head_config = _narrowed(head.config, options)
    head_cases = _cases(head_config, options)
    if not head_cases:
        raise InputError(
            f"No case runs on --target {options.target}. {suggest(options.target or '', head.config.targets)}"
        )
    base_cases = _cases(_narrowed(base.config, options), options) if base else {}
    # The base's export can run at a thread count or on a target that only head lists.
    exported_by_base = {case.export_key for case in base_cases.values()}
    base_cases |= {name: case for name, case in head_cases.items() if case.export_key in exported_by_base}
    chosen = config_cases.select(list((base_cases | head_cases).values()), options.only)
    rules = base.config if base else head.config
    policy = options.policy(rules)
    measured = sum(case.id in head_cases for case in chosen)

    def plan_case(case: Case) -> PlannedCase:
        on: dict[SideName, dict[str, Case]] = {"base": base_cases, "head": head_cases}
        own_rules = rules if case.id in base_cases else head.config
        gates = options.gates(config_cases.gates_of(case, own_rules))
        # A tiny budget would switch the latency gate off. A timeout can only fail a case, so head may raise it.
        measure = own_rules.measure.model_copy(update={"timeout": head.config.measure.timeout})
        target = head_config.targets.get(case.target, TargetSection())
        history, history_failure = ((), None) if base else _history(head, case)
        return PlannedCase(
            case=case,
            sides=tuple(side for side in on if case.id in on[side]),
            target=TargetSpec(kind=target.kind, runs_on=target.runs_on),
            gates=gates,
            design=design(policy.false_alarm_pct, max(1, measured), gates),
            measuring=options.measuring(measure, AUTO_BUDGET_S),
            history=history,
            history_failure=history_failure,
            added=base is not None and case.id not in base_cases,
        )

    planned = tuple(map(plan_case, chosen))
    notes = list(base.notes) if base else []
    if (
        policy != options.policy(head.config)
        or rules.measure.budget != head.config.measure.budget
        or any(
            "base" in each.sides
            and "head" in each.sides
            and each.gates != options.gates(config_cases.gates_of(each.case, head.config))
            for each in planned
        )
    ):
        notes.append(
            "This change edits the gates, the budget or the policy. The base's rules apply until it is merged."
        )
    return Plan(
        created_at=now(),
        base=base.revision if base else None,
        head=head.revision,
        policy=policy,
        skip_identical=True,
        cases=planned,
        reproduce=_reproduce(head, base, options),
        only=options.only,
        notes=tuple(notes),
    )


def select(plan: Plan, only: Sequence[str], target: str | None) -> list[PlannedCase]:
    targets = {planned.case.target for planned in plan.cases}
    if target is not None and target not in targets:
        raise InputError(f"The plan has no target '{target}'. {suggest(target, targets)}")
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


def _history(head: Project, case: Case) -> tuple[tuple[Baseline, ...], Failure | None]:
    try:
        return baselines.history(head.baselines, case.id), None
    except InputError as error:
        return (), Failure.of(error)


def _narrowed(config: Config, options: Options) -> Config:
    """The config as --threads and --target change it. `local` is a target whether or not the config lists it."""
    changes: dict[str, Any] = {"threads": options.threads} if options.threads else {}
    if options.target == "local" and "local" not in config.targets:
        config = config.model_copy(update={"targets": {"local": TargetSection()}})
        changes["targets"] = None
    models = {name: model.model_copy(update=changes) for name, model in config.models.items()}
    return config.model_copy(update={"models": models})


def _cases(config: Config, options: Options) -> dict[str, Case]:
    return {case.id: case for case in config_cases.expand(config) if options.target in (None, case.target)}


def _reproduce(head: Project, base: Project | None, options: Options) -> tuple[str, ...]:
    """For the root of the repository, and with the base's commit, since a branch moves."""
    command = ("check", "--base", str(base.revision.commit)[:12]) if base else ("run",)
    config = os.path.relpath(head.config_file, head.checkout.root)
    return (
        *command,
        *(() if config in ("ci_prof.yaml", "ci_prof.yml") else ("--config", config)),
        *options.arguments(),
    )
