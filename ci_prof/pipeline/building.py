"""The build stage: a runner bundle for each runtime and platform that a run's sides ask for."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files, runtimes
from ci_prof.errors import CiProfError
from ci_prof.pipeline import runner_origins
from ci_prof.pipeline.runner_origins import Library, Release
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.plan import PlannedCase, TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import linked
from ci_prof.targets import kind_of

# In the place of a release, where the user's library waits under links/ for the machine that can build around it.
OWN_LIBRARY = "of your own"


@dataclass
class Builds:
    """`skipped` says why a platform or a kind of variant has no bundle, where nobody asked for it by name."""

    bundles: list[Path] = field(default_factory=list)
    errors: list[CiProfError] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def build(folder: RunFolder, only: Collection[str] | None = None) -> Builds:
    """Puts the wheels' bundles in the run folder and names them in its list of sides. `only` holds case ids."""
    built = Builds()

    @functools.cache
    def runner(version: str, link: str | None, target: TargetSpec, runtime: str) -> Path | CiProfError:
        try:
            given = tuple(linked.unpack(folder.links / link)) if link else ()
            origin = Library(given[0], given[1:]) if version == OWN_LIBRARY else Release(version, given)
            built.bundles.append(add_bundle(runner_origins.build(runtimes.named(runtime), origin, target), folder))
        except CiProfError as error:
            built.errors.append(error)
            return error
        return built.bundles[-1]

    def with_runner(side: SideFiles, planned: PlannedCase, name: SideName) -> SideFiles:
        if side.runtime_version is None or not (only is None or planned.case.id in only):
            return side
        outcome = runner(side.runtime_version, side.link, planned.target, planned.case_of(name).runtime)
        if isinstance(outcome, CiProfError):
            return side.replace(runner=None, failure=Failure.of(outcome))
        side = with_backends(side.replace(runner=outcome.name, failure=None), planned.case_of(name).runtime, folder)
        if planned.gates.accuracy and kind_of(planned.target).emulated and not side.link:
            native = runner(str(side.runtime_version), None, TargetSpec(), planned.case_of(name).runtime)
            return side.replace(native_runner=native.name if isinstance(native, Path) else None)
        return side

    planned = {each.case.id: each for each in folder.plan().cases}
    cases = {
        case_id: {name: with_runner(side, planned[case_id], name) for name, side in sides.items()}
        for case_id, sides in folder.sides().cases.items()
    }
    Sides(cases=cases).save(folder.sides_file)
    return built


def with_backends(side: SideFiles, runtime: str, folder: RunFolder) -> SideFiles:
    """Our runner gets a delegate's libraries only for the models that need them, so no other model loads them."""
    if not (side.runner and side.backends) or side.procedure:
        return side
    try:
        extended = runtimes.named(runtime).with_backends(folder.runners / side.runner, side.backends)
    except CiProfError as error:
        return side.replace(runner=None, failure=Failure.of(error))
    return side if extended.parent == folder.runners else side.replace(runner=add_bundle(extended, folder).name)


def add_bundle(source: Path, folder: RunFolder) -> Path:
    destination = folder.runners / RunnerBundle.load(source / BUNDLE_FILE).facts.digest[:16]
    files.link_folder(source, destination)
    return destination
