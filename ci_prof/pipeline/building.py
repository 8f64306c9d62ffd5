"""The build stage: a runner bundle for each ExecuTorch and platform that a run's sides ask for."""

import functools
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config import loader
from ci_prof.config.schema import ExecutorchSection
from ci_prof.errors import CiProfError
from ci_prof.models import environment
from ci_prof.pipeline import targets
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.plan import PlannedCase, TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import bundle, sdk, source_build, variants
from ci_prof.runners.sources import Sources
from ci_prof.tools.host import host_platform


@dataclass
class Built:
    """`skipped` says why a platform has no bundle, where nobody asked for that platform by name."""

    bundles: list[Path] = field(default_factory=list)
    errors: list[CiProfError] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def build(folder: RunFolder, only: Collection[str] | None = None) -> Built:
    """Puts the wheels' bundles in the run folder and names them in its list of sides. `only` holds case ids."""
    built = Built()

    @functools.cache
    def runner(version: str, target: TargetSpec) -> Path | CiProfError:
        try:
            built.bundles.append(add_bundle(from_wheel(version, target), folder))
        except CiProfError as error:
            built.errors.append(error)
            return error
        return built.bundles[-1]

    def with_runner(side: SideFiles, planned: PlannedCase) -> SideFiles:
        if side.runtime_version is None or not (only is None or planned.case.id in only):
            return side
        outcome = runner(side.runtime_version, planned.target)
        if isinstance(outcome, CiProfError):
            return side.replace(runner=None, failure=Failure.of(outcome))
        return side.replace(runner=outcome.name, failure=None)

    planned = {each.case.id: each for each in folder.plan().cases}
    cases = {
        case_id: {name: with_runner(side, planned[case_id]) for name, side in sides.items()}
        for case_id, sides in folder.sides().cases.items()
    }
    Sides(cases=cases).save(folder.sides_file)
    return built


def from_wheel(version: str, target: TargetSpec) -> Path:
    return bundle.build(version, targets.platform_of(target), for_phone=target.kind == "adb")


def variant_of(planned: PlannedCase) -> variants.Variant:
    platform = targets.platform_of(planned.target, from_sources=True)
    return variants.for_case(platform, planned.case.isa, for_phone=planned.target.kind == "adb")


def without_config(release: str | None, planned: PlannedCase) -> Path:
    """The bundle of that release, of the checkout in EXECUTORCH_DIR, or of the installed release."""
    if release is None and (sources := Sources.named_by(ExecutorchSection(), Checkout.containing(Path.cwd()))):
        return source_build.build(sources, variant_of(planned), sys.executable)
    return from_wheel(release or sdk.version_for(sdk.installed_version()), planned.target)


def build_cached(options: Options, release: str | None, platforms: Sequence[str], *, logging: bool) -> Built:
    """For the platforms named, or else for those of the targets. Sources are built in every variant."""
    config_file = loader.locate(options.config) if options.config else loader.find(Path.cwd())
    config = loader.load(config_file) if config_file else None
    section = config.executorch if config else ExecutorchSection()
    side = Checkout.containing(config_file.parent if config_file else Path.cwd())
    chosen = [targets.spec(options.target, config, options)] if options.target else []
    if release is None and (sources := Sources.named_by(section, side)):
        named = [*platforms, *(targets.platform_of(target, from_sources=True) for target in chosen)]
        return _build_variants(sources, named, options.python or sys.executable, logging=logging)
    if not (platforms or chosen):
        chosen = [targets.spec(name, config, options) for name in (config.targets if config else ["local"])]
    version = release or section.release or sdk.version_for(sdk.installed_version())
    built = [*(bundle.build(version, name) for name in platforms), *(from_wheel(version, each) for each in chosen)]
    return Built(list(dict.fromkeys(built)))


def _build_variants(sources: Sources, named: Sequence[str], python: str, *, logging: bool) -> Built:
    built, platforms = Built(), list(named)
    if not named:
        platforms = ["darwin-arm64" if host_platform() == "darwin-arm64" else "linux-aarch64"]
        if variants.ndk():
            platforms.append(variants.ANDROID)
        else:
            built.skipped[variants.ANDROID] = f"Android skipped: {variants.NO_NDK}"
    for platform in dict.fromkeys(platforms):
        for variant in variants.all_of(platform, logging=logging):
            cached = source_build.build(sources, variant, str(environment.find_python(python)))
            built.bundles.append(source_build.install(cached, sources, variant))
    return built


def add_bundle(source: Path, folder: RunFolder) -> Path:
    destination = folder.runners / RunnerBundle.load(source / BUNDLE_FILE).facts.digest[:16]
    files.link_folder(source, destination)
    return destination
