"""The plan stage: which cases run, on which sides, and by which gates."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from ci_prof.compare.verdict.design import design
from ci_prof.config import cases as config_cases
from ci_prof.config.cases import with_id
from ci_prof.costs import profiles
from ci_prof.errors import InputError
from ci_prof.pipeline import pairs, planned_baselines, selection, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.pipeline.rules import CaseRules, Rules
from ci_prof.records.cases import Acceptance, Case, rank
from ci_prof.records.plan import Plan, PlannedCase, PrivateStore, TargetSpec
from ci_prof.records.results import now
from ci_prof.records.work import CostProfile
from ci_prof.targets import kind_of


@dataclasses.dataclass(frozen=True)
class Review:
    """For comparing commits that are merged already: which cases, and the project whose rules judge them."""

    ids: Collection[str]
    judge: Project


def make_plan(head: Project, base: Project | None, options: Options, review: Review | None = None) -> Plan:
    options = dataclasses.replace(options, target=target_specs.chosen(options, head.config))
    planner = _Planner(head, base, options, review)
    alone, paired = planner.choose()
    cases = related(planner.plan_cases(alone, paired), options)
    options.check_devices(each.target for each in cases)
    # The base's weights stay private even if this change says otherwise.
    store = head.config.private or (base and base.config.private)
    plan = Plan(
        created_at=now(),
        base=base.revision if base else None,
        head=head.revision,
        policy=planner.policy,
        skip_identical=True,
        cases=cases,
        reproduce=_reproduce(head, base, options),
        only=options.only,
        notes=planner.notes(cases),
        config_digest=head.config_digest,
        private=PrivateStore(**store.model_dump()) if store else None,
    )
    uses_stored = options.timed and options.with_baselines and not review and (base is None or options.stored)
    return planned_baselines.with_baselines(plan, base or head) if uses_stored else plan


class _Planner:
    def __init__(self, head: Project, base: Project | None, options: Options, review: Review | None) -> None:
        self.head, self.base, self.options, self.review = head, base, options, review
        self.narrowed = selection.narrowed(head.config, options)
        self.cases = selection.of_both(head, base, options, is_review=bool(review))
        self.judge = (review.judge if review else base or head).config
        self.rules = Rules(self.judge, head.config, self.judge if review else self.narrowed, options)
        self.policy = options.policy(self.judge)

    def choose(self) -> tuple[list[Case], pairs.Pairs]:
        """The cases that stand alone, and those that are measured against each other."""
        if self.review:
            chosen = [case for case in self.cases.head.values() if case.id in self.review.ids]
            if not chosen:
                label = self.head.revision.label
                raise InputError(f"{label} has none of the chosen cases. Check --only and --target.")
        else:
            known_pairs = pairs.among(self.cases.every, self.narrowed) if self.options.pairs else {}
            options = dataclasses.replace(self.options, only=pairs.spelled_out(self.options.only, known_pairs))
            chosen = selection.chosen_by_suite(self.cases, (self.head.config, self.judge), options)
        paired = pairs.among(chosen, self.narrowed) if self.options.pairs and self.base is None else {}
        return [case for case in chosen if not any(case in both for both in paired.values())], paired

    def plan_cases(self, alone: Sequence[Case], paired: pairs.Pairs) -> list[PlannedCase]:
        rules = (self._rules_of(case) for case in alone if case.id in self.cases.head)
        timed = max(1, len(paired) + sum(bool(own.gates.accuracy) or not kind_of(own.target).emulated for own in rules))
        return [
            *(self._plan_pair(name, other, own, timed) for name, (other, own) in paired.items()),
            *(self._plan_case(case, timed) for case in alone),
        ]

    def notes(self, planned: Sequence[PlannedCase]) -> tuple[str, ...]:
        notes = list(self.base.notes) if self.base else []
        if self.base and not self.review:
            # Head's profiles are read too, so that no change is merged with one that cannot be.
            own = {name: self._profiles(self.head, name) for name in self.head.config.targets}
            both = [each.case for each in planned if len(each.sides) == 2]
            notes += self.rules.notes(any(self._rules_of(case).edited for case in both))
            if any(own.get(case.target, ()) != self._priced(TargetSpec(), case.target).profiles for case in both):
                notes.append("This change edits the profiles. The base's apply until it is merged.")
        if any(each.added for each in planned) and any("head" not in each.sides for each in planned):
            notes.append(
                "If a model or a target was renamed, give it `formerly: OLD_NAME` to compare it and keep its history."
            )
        config = self.head.config
        if config.gates.accuracy and not any(model.samples for model in config.models.values()):
            notes.append("`gates.accuracy` checks nothing, because no model has `samples`. Add them to a model.")
        if not any(model.llm for model in config.models.values()):
            idle = (key for key in ("time_to_first_token", "prefill_rate", "decode_rate") if getattr(config.gates, key))
            notes += (f"`gates.{key}` checks nothing, because no model has `llm`." for key in idle)
        return tuple(notes)

    def _rules_of(self, case: Case) -> CaseRules:
        is_new = not self.review and case.id not in self.cases.base
        return self.rules.of(case, is_new=is_new, formerly=self.cases.formerly(case))

    def _plan_case(self, case: Case, timed: int) -> PlannedCase:
        """`timed` cases share the false-alarm rate. An emulated one that has samples counts among them."""
        rules, is_in_base = self._rules_of(case), case.id in self.cases.base
        return PlannedCase(
            case=case,
            sides=self.cases.sides(case),
            target=self.options.emulator_for(self._priced(self._with_removed_scripts(rules.target), case.target)),
            gates=rules.gates,
            design=design(self.policy.false_alarm_pct, timed, rules.gates),
            measuring=rules.measuring,
            added=self.base is not None and not is_in_base,
            untried=not self.review and is_in_base and case.id not in self.cases.tried,
            base_case=self.cases.formerly(case),
            accepted=self._accepted(case),
        )

    def _with_removed_scripts(self, target: TargetSpec) -> TargetSpec:
        """The base's commands run among head's files, where `acquire` could work and `release` not."""
        if not (target.rental and self.base) or self.review:
            return target
        words = re.findall(r"[\w./-]+", f"{target.rental.acquire} {target.rental.release or ''}")
        base, head = self.base.checkout, self.head.checkout

        def is_removed(word: str) -> bool:
            is_tracked = os.path.relpath(base.project / word, base.root) in base.tracked
            return is_tracked and not (head.project / word).exists()

        removed = {word for word in words if is_removed(word)}
        return target.replace(rental=target.rental.replace(removed=tuple(sorted(removed))))

    def _priced(self, target: TargetSpec, name: str) -> TargetSpec:
        """Profiles decide verdicts, so they are the judge's, and are read from its own checkout."""
        owner = self.review.judge if self.review else self.base if self.base and not self.base.borrowed else self.head
        return target.replace(profiles=self._profiles(owner, name))

    def _profiles(self, owner: Project, target: str) -> tuple[CostProfile, ...]:
        section = owner.config.targets.get(target)
        try:
            return profiles.named(section.profiles if section else (), owner.config_file.parent)
        except InputError as error:
            raise InputError(f"In the base: {error.message}") if owner is self.base else error from None

    def _accepted(self, case: Case) -> Acceptance | None:
        if self.base is None or self.review:
            return None
        return config_cases.newly_accepted(case, self.head.config, None if self.base.borrowed else self.base.config)

    def _plan_pair(self, name: str, other: Case, own: Case, timed: int) -> PlannedCase:
        alone = self._plan_case(own, timed)
        gates = pairs.gates_for(alone.gates)
        return alone.replace(
            case=own.replace(id=name),
            base_case=other,
            pair=True,
            sides=("base", "head"),
            gates=gates,
            design=design(self.policy.false_alarm_pct, timed, gates),
        )


def related(cases: Sequence[PlannedCase], options: Options) -> tuple[PlannedCase, ...]:
    """With what each case can leave to another."""
    return _with_twins(cases if options.max_time_s else _with_outputs_at_one_level(cases))


def _with_outputs_at_one_level(cases: Sequence[PlannedCase]) -> list[PlannedCase]:
    """Of the cases that differ in their ISA level alone, the highest, unless outputs must `always` match the base's."""
    highest: dict[str, int] = defaultdict(int)
    placed = [(each, with_id(each.case.replace(isa=None)).id, rank(each.case.isa or "sme2")) for each in cases]
    for planned, group, level in placed:
        if "head" in planned.sides and not planned.added:
            highest[group] = max(highest[group], level)
    return [
        each.replace(measuring=each.measuring.replace(computing="if-quick"))
        if level < highest[group] and each.gates.base_outputs != "always"
        else each
        for each, group, level in placed
    ]


def _with_twins(cases: Sequence[PlannedCase]) -> tuple[PlannedCase, ...]:
    by_export: dict[tuple[str, ...], list[PlannedCase]] = defaultdict(list)
    for planned in cases:
        by_export[planned.case.export_key].append(planned)

    def is_twin(other: PlannedCase, of: PlannedCase) -> bool:
        emulated, timed = (of, other) if kind_of(of.target).emulated else (other, of)
        level = emulated.case.isa or "sme2"
        if (
            kind_of(of.target).emulated == kind_of(other.target).emulated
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


def _reproduce(head: Project, base: Project | None, options: Options) -> tuple[str, ...]:
    """For the root of the repository, and with the base's commit, since a branch moves."""
    command = ("check", "--base", str(base.revision.commit)[:12]) if base else ("run" if options.timed else "kernels",)
    return (*command, *head.config_flag, *options.arguments())
