"""Whether a runner can run at an ISA level on a target. A run is never given a level that it did not have."""

from ci_prof.errors import InputError
from ci_prof.records.artifacts import RunnerFacts
from ci_prof.records.cases import Isa, rank
from ci_prof.records.results import Environment


def check_built_for(isa: Isa | None, runner: RunnerFacts) -> None:
    if rank(isa) > rank(runner.built_for or "sme2"):
        raise InputError(
            f"The case asks for {isa}, and its runner has no kernels above {runner.built_for}. Switch XNNPACK's SME "
            "options on again under `executorch.cmake`, or remove the level."
        )


def why_unavailable(isa: Isa | None, environment: Environment, runner: RunnerFacts) -> str | None:
    if isa is None:
        return None
    if environment.isa is None or rank(isa) > rank(environment.isa):
        has = f"has only {environment.isa}" if environment.isa else "is not an Arm processor"
        return f"it asks for {isa}, and {environment.device} {has}; the qemu target has every level"
    highest = min(environment.isa, runner.built_for or "sme2", key=rank)
    if isa != highest and not runner.selects_isa:
        return f"on {runner.platform} a runner cannot hide {highest}, so {isa} needs a source build; set EXECUTORCH_DIR"
    return None
