"""The build stage: a runner bundle for each ExecuTorch version that a run's sides ask for."""

from pathlib import Path

from ci_prof import files
from ci_prof.config import loader
from ci_prof.errors import CiProfError
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import bundle, sdk


def build(folder: RunFolder) -> dict[str, Path | CiProfError]:
    """Puts the bundles in the run folder and names them in its list of sides. Returns each version's outcome."""
    cases = folder.sides().cases
    outcomes: dict[str, Path | CiProfError] = {}
    for version in sorted(
        {side.runtime_version for sides in cases.values() for side in sides.values() if side.runtime_version}
    ):
        try:
            outcomes[version] = add_bundle(bundle.build(version, sdk.host_platform()), folder)
        except CiProfError as error:
            outcomes[version] = error

    def with_runner(side: SideFiles) -> SideFiles:
        outcome = outcomes.get(side.runtime_version or "")
        if isinstance(outcome, CiProfError):
            return side.replace(runner=None, failure=Failure.of(outcome))
        return side.replace(runner=outcome.name, failure=None) if outcome else side

    built = {case_id: {name: with_runner(side) for name, side in sides.items()} for case_id, sides in cases.items()}
    Sides(cases=built).save(folder.sides_file)
    return outcomes


def build_cached(config_file: Path | None, version: str | None) -> dict[str, Path | CiProfError]:
    """The bundle of `version`, of the config's version, or of the installed one."""
    if version is None and (config_file := config_file or loader.find(Path.cwd())):
        version = loader.load(config_file).executorch
    version = version or sdk.version_for(sdk.installed_version())
    return {version: bundle.build(version, sdk.host_platform())}


def add_bundle(source: Path, folder: RunFolder) -> Path:
    destination = folder.runners / RunnerBundle.load(source / BUNDLE_FILE).facts.digest[:16]
    files.link_folder(source, destination)
    return destination
