"""Where a runner comes from, and building it from there. Every command chooses it here."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import targets
from ci_prof.checkouts.checkout import Checkout
from ci_prof.pipeline import built_there
from ci_prof.records.artifacts import BUNDLE_FILE, RunnerBundle
from ci_prof.records.plan import TargetSpec
from ci_prof.runners import source_build, wheels
from ci_prof.runners.sources import Sources
from ci_prof.runners.variants import BuildVariant
from ci_prof.runtimes.protocol import Runtime, RuntimeSection
from ci_prof.tools import compiler


@dataclass(frozen=True)
class Release:
    """Its wheel, with the user's files to `link`."""

    version: str
    link: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Library:
    """The user's own, in the place of a wheel's."""

    path: Path
    link: tuple[Path, ...] = ()


Origin = Release | Library | Sources


@dataclass(frozen=True)
class Chooser:
    """For one side. `installed` has the versions of the packages in `site_folders`; None stands for ci_prof's own."""

    checkout: Checkout
    sections: Mapping[str, RuntimeSection]
    installed: Mapping[str, str] | None = None
    site_folders: Sequence[Path] = ()

    @classmethod
    def of_flags(cls, sections: Mapping[str, RuntimeSection]) -> "Chooser":
        """With no config. Sources can still come from a runtime's variable."""
        return cls(Checkout.containing(Path.cwd()), sections)

    def section(self, runtime: Runtime) -> RuntimeSection:
        return self.sections.get(runtime.name) or runtime.section()

    def origin(self, runtime: Runtime, target: TargetSpec) -> Origin:
        section = self.section(runtime)
        if section.own_library:
            return Library(self.built_file(section.own_library), self._linked(section, target, from_sources=False))
        release = self._release(runtime)
        sources = section.sources(self.checkout) or runtime.sources_of_release(release, target.platform)
        link = self._linked(section, target, from_sources=sources is not None)
        if sources:
            temporary = sources.temporary or bool(link and self.checkout.head)
            return dataclasses.replace(sources, link=link, temporary=temporary)
        # The side's environment may be gone by the time that the runner is built.
        runtime.keep_installed(release, self.site_folders)
        return Release(release, link)

    def built_file(self, written: str) -> Path:
        """Git seldom holds a binary, so a base that lacks it shares head's."""
        path = self.checkout.own_path(written)
        return self.checkout.head.own_path(written) if self.checkout.head and not path.exists() else path

    def _linked(self, section: RuntimeSection, target: TargetSpec, *, from_sources: bool) -> tuple[Path, ...]:
        if not section.linked:
            return ()
        platform = targets.platform_of(target, from_sources=from_sources)
        return tuple(self.built_file(name.replace("{platform}", platform)) for name in section.linked)

    def _release(self, runtime: Runtime) -> str:
        package = runtime.package or runtime.name
        installed = wheels.installed_version(package) if self.installed is None else self.installed.get(package)
        return self.section(runtime).release or runtime.release_for(installed)


def build(
    runtime: Runtime, origin: Origin, target: TargetSpec, *, kleidiai: bool = True, python: str = sys.executable
) -> Path:
    """The cached bundle."""
    built = _built(runtime, origin, target, kleidiai=kleidiai, python=python)
    if (sealed_for := RunnerBundle.load(built / BUNDLE_FILE).facts.runtime) != runtime.name:
        raise TypeError(f"The runner of {runtime.title} is marked as {sealed_for}'s. Give bundle.seal its `runtime`.")
    return runtime.with_linked(built, origin.link) if origin.link else built


def _built(runtime: Runtime, origin: Origin, target: TargetSpec, *, kleidiai: bool, python: str) -> Path:
    own_libc = targets.needs_own_libc(target)
    if isinstance(origin, Release):
        platform = targets.platform_of(target)
        if targets.kind_of(target).builds_itself and not (origin.link or compiler.can_build(platform)):
            return built_there.build(runtime, origin.version, platform, target)
        return runtime.from_release(origin.version, platform, own_libc=own_libc, link=origin.link)
    if isinstance(origin, Library):
        return runtime.from_library(origin.path, own_libc=own_libc)
    variant = BuildVariant(targets.platform_of(target, from_sources=True), own_libc=own_libc)
    built = source_build.build(origin, variant, python)
    if kleidiai or RunnerBundle.load(built / BUNDLE_FILE).facts.kleidiai != "fixed":
        return built
    return source_build.build(origin, dataclasses.replace(variant, kleidiai=False), python)
