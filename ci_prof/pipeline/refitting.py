"""A device that could not be asked when the runners were built got those for Arm Linux. This mends a wrong guess."""

from collections.abc import Mapping

from ci_prof.measure.side_folders import SideFolders, platform_of_wheels
from ci_prof.pipeline import runner_origins
from ci_prof.pipeline.runner_origins import Release
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import Environment
from ci_prof.targets import kind_of

Opened = Mapping[SideName, SideFolders | Failure]


def is_needed(target: TargetSpec, sides: Mapping[SideName, SideFiles], opened: Opened, device: Environment) -> bool:
    """Only a wheel's runner can be built with no checkout."""
    usable = {name: side for name, side in opened.items() if isinstance(side, SideFolders)}
    was_guessed = kind_of(target).remote and target.platform is None
    are_wheels = all(sides[name].runtime_version and not sides[name].link for name in usable)
    return was_guessed and are_wheels and not all(side.runs_on(device) for side in usable.values())


def refitted(target: TargetSpec, sides: Mapping[SideName, SideFiles], opened: Opened, device: Environment) -> Opened:
    known = TargetSpec.model_validate(target.model_dump() | {"platform": platform_of_wheels(device)})

    def rebuilt(name: SideName, side: SideFolders) -> SideFolders:
        runner = runner_origins.build(side.runtime, Release(str(sides[name].runtime_version)), known)
        return SideFolders.open(side.model_folder, side.runtime.with_backends(runner, side.artifact.facts.backends))

    return {name: rebuilt(name, side) if isinstance(side, SideFolders) else side for name, side in opened.items()}
