"""Which runner measures a target, and the jobs that a plan is cut into."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from ci_prof.ci.workspace import INPUTS_ARTIFACT
from ci_prof.config.cases import slug
from ci_prof.errors import ConfigError
from ci_prof.github import event
from ci_prof.pipeline import job_matrix
from ci_prof.records.plan import Plan, PlannedCase, Platform, TargetSpec
from ci_prof.targets import kind_of

# GitHub's limit for one matrix.
MAX_JOBS = 256
_HOSTED_LABEL = re.compile(r"(ubuntu|macos)-(latest|\d[\d.]*)(-arm|-x?large|-intel)?")
_INTEL_MAC_LABEL = re.compile(r"macos-((latest|[\d.]+)-(large|intel)|1[0-3](\.\d+)?)")


def is_hosted(target: TargetSpec) -> bool:
    """Whether a hosted runner measures it on itself. Any other target is a device, which no fork may use."""
    return has_hosted_runner(target) and not kind_of(target).remote


def is_out_of_reach(target: TargetSpec) -> bool:
    """For a hosted runner, which gets to a device only by renting it or with a secret."""
    return kind_of(target).remote and not (target.rental or target.secrets)


def has_hosted_runner(target: TargetSpec) -> bool:
    """Only GitHub's own labels count. Any other may name a machine that is offline, or that forks must not reach."""
    return len(target.runs_on) <= 1 and all(map(_HOSTED_LABEL.fullmatch, target.runs_on))


def placed(name: str, target: TargetSpec) -> TargetSpec:
    """With the platform of the machine that measures, which the one that builds cannot ask."""
    if has_hosted_runner(target) and is_out_of_reach(target):
        if kind_of(target).phone:
            raise ConfigError(
                f"The target {name} needs a phone, and hosted runners have none. Give it your `runs-on` labels, or "
                "rent one with `acquire`."
            )
        raise ConfigError(
            f"A hosted runner has no key to the target {name}. Name the secrets in `key-from` and `known-hosts-from`, "
            "or give it your `runs-on` labels."
        )
    if kind_of(target).remote:
        return target.replace(machine="aarch64")
    if _is_intel_mac(target):
        raise ConfigError(
            f"The target {name} runs on a Mac with an Intel processor, and ci_prof has no runner for one. Choose "
            "Apple silicon, such as macos-15 or macos-15-xlarge."
        )
    return target.replace(platform=target.platform or _platform(target))


def with_platforms(plan: Plan, *, is_withheld: bool) -> Plan:
    def place(planned: PlannedCase) -> PlannedCase:
        target = placed(planned.case.target, planned.target)
        if is_withheld and kind_of(target).phone:
            # It will not run, so the runner that takes seconds to build serves as well as the NDK's.
            target = target.replace(platform="linux-aarch64")
        return planned.replace(target=target)

    return plan.replace(cases=tuple(map(place, plan.cases)))


def _is_intel_mac(target: TargetSpec) -> bool:
    labels = {label.lower() for label in target.runs_on}
    return {"macos", "x64"} <= labels or any(map(_INTEL_MAC_LABEL.fullmatch, labels))


def _platform(target: TargetSpec) -> Platform:
    labels = " ".join(target.runs_on).lower()
    if "macos" in labels:
        return "darwin-arm64"
    is_x86 = not labels.endswith("-arm") if is_hosted(target) else "x64" in labels.split()
    return "linux-x86_64" if is_x86 else "linux-aarch64"


def assign(cases: Sequence[PlannedCase], most_cases: int) -> dict[str, str]:
    """The shard of each case. Shards grow past `most_cases` where there would be too many."""
    by_target: dict[str, list[str]] = defaultdict(list)
    for each in cases:
        by_target[each.case.target].append(each.case.id)
    if len(by_target) > MAX_JOBS:
        raise ConfigError(f"A workflow can measure on {MAX_JOBS} targets, and this suite has more. Narrow its `cases`.")
    while sum(math.ceil(len(ids) / most_cases) for ids in by_target.values()) > MAX_JOBS:
        most_cases += 1
    jobs = [
        (name, ids[start::count])
        for name, ids in by_target.items()
        for count in [math.ceil(len(ids) / most_cases)]
        for start in range(count)
    ]
    return {case_id: f"{slug(name)}-{number}" for number, (name, ids) in enumerate(jobs, 1) for case_id in ids}


def of(plan: Plan, *, hosted: bool) -> dict[str, list[PlannedCase]]:
    found: dict[str, list[PlannedCase]] = defaultdict(list)
    for each in plan.cases:
        if each.shard and is_hosted(each.target) == hosted:
            found[each.shard].append(each)
    return dict(found)


def matrix(plan: Plan, *, hosted: bool) -> list[dict[str, object]]:
    """`models` names the artifact, which a job that is run again finds under the attempt that made it."""
    own, models = of(plan, hosted=hosted), INPUTS_ARTIFACT + (f"-{event.attempt()}" if event.attempt() > 1 else "")
    return [
        entry | {"models": models, "optional": not first.target.required, "secrets": bool(first.target.secrets)}
        for entry, (first, *_) in zip(job_matrix.entries("shard", own), own.values(), strict=True)
    ]
