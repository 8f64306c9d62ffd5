"""The runner of each case of one side. Those that need the side's checkout are built now, and the rest later."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ci_prof import runtimes, targets
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError
from ci_prof.exports.environment import SideEnvironment
from ci_prof.pipeline import building, runner_gaps, runner_origins
from ci_prof.pipeline.projects import Project
from ci_prof.pipeline.runner_origins import Chooser, Library, Origin, Release
from ci_prof.records.artifacts import Procedure, SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case
from ci_prof.records.plan import TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import linked, stock_bundle
from ci_prof.tools import binaries, compiler

_MAC = "darwin-arm64"


@dataclass
class SideRunners:
    """`head` is head's config, whose runners stand in for those that the base's does not know."""

    project: Project
    head: Config
    environment: SideEnvironment
    folder: RunFolder
    _built: dict[Hashable, SideFiles] = field(default_factory=dict)

    def for_case(self, case: Case, target: TargetSpec) -> SideFiles:
        """With a `runner`, a `failure`, or the `runtime_version` of the wheel that the build stage is to use."""
        if (key := (case.runner, case.runtime, target, case.kleidiai)) not in self._built:
            try:
                self._built[key] = self._stock(case.runner) if case.runner else self._ours(case, target)
            except CiProfError as error:
                self._built[key] = SideFiles(failure=Failure.of(error))
        return self._built[key]

    @cached_property
    def _chooser(self) -> Chooser:
        installation, project = self.environment.installation, self.project
        site_folders = list(map(Path, installation.site_folders))
        return Chooser(project.checkout, project.config.runtimes, installation.versions, site_folders)

    def _stock(self, name: str) -> SideFiles:
        section = (self.head.runners | self.project.config.runners)[name]
        program = section.program
        procedure = Procedure(runs=section.runs, warmup=section.warmup, args=section.args)
        if not section.path:
            assert program.on_the_phone
            return self._with(stock_bundle.on_the_phone(program.on_the_phone)).replace(procedure=procedure)
        path = self._chooser.built_file(section.path)
        built = stock_bundle.around(path, program.name, program.facts_of)
        carried = [path, *stock_bundle.libraries_beside(path)]
        notes = runner_gaps.notes(self.project.checkout, [path], carried, "Put it beside the program.")
        return self._with(built).replace(procedure=procedure, notes=notes)

    def _ours(self, case: Case, target: TargetSpec) -> SideFiles:
        origin = self._chooser.origin(runtimes.named(case.runtime), target)
        named = [*([origin.path] if isinstance(origin, Library) else ()), *origin.link]
        own = self._from(origin, case, target)
        return own.replace(notes=runner_gaps.notes(self.project.checkout, named, named, "Name it in the config too."))

    def _from(self, origin: Origin, case: Case, target: TargetSpec) -> SideFiles:
        match origin:
            case Release(version, ()):
                return SideFiles(runtime_version=version)
            case Release(version, link) if not compiler.can_build(targets.platform_of(target)):
                return SideFiles(runtime_version=version, link=linked.pack(link, self.folder.links))
            case Library(path, link) if binaries.platform_of(path) == _MAC and not compiler.can_build(_MAC):
                return SideFiles(
                    runtime_version=building.OWN_LIBRARY, link=linked.pack([path, *link], self.folder.links)
                )
        runtime, python = runtimes.named(case.runtime), str(self.environment.python)
        return self._with(runner_origins.build(runtime, origin, target, kleidiai=case.kleidiai, python=python))

    def _with(self, built: Path) -> SideFiles:
        return SideFiles(runner=building.add_bundle(built, self.folder).name)
