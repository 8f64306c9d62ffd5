"""A model and a runner on the host, and staging them on a target."""

from dataclasses import dataclass
from pathlib import Path

from ci_prof import files, runtimes
from ci_prof.errors import InputError
from ci_prof.launching.side import Side
from ci_prof.launching.stock import StockProgram
from ci_prof.models import artifact
from ci_prof.records.artifacts import (
    ANY_PLATFORM,
    ModelArtifact,
    Procedure,
    RunnerBundle,
    RunnerFacts,
    SideFiles,
)
from ci_prof.records.cases import Case, SideName
from ci_prof.records.results import Environment, SideResult
from ci_prof.runners import bundle
from ci_prof.runtimes.protocol import Runtime
from ci_prof.targets import cores
from ci_prof.targets.protocols import Session

_LINUX_OF_ANDROID = {"android-arm64": "linux-aarch64", "android-x86_64": "linux-x86_64"}


def platform_of_wheels(environment: Environment) -> str:
    return _LINUX_OF_ANDROID.get(environment.platform, environment.platform)


@dataclass(frozen=True)
class SideFolders:
    """A side's artifact and bundle on the host, checked against their digests."""

    model_folder: Path
    runner_folder: Path
    artifact: ModelArtifact
    bundle: RunnerBundle
    procedure: Procedure | None = None
    # A runner for this machine, beside one that is emulated.
    native_folder: Path | None = None
    # The model's backends that the runner lacks. A program of the user's is taken to have them all.
    lacking: tuple[str, ...] = ()

    @classmethod
    def open(cls, model_folder: Path, runner_folder: Path, procedure: Procedure | None = None) -> "SideFolders":
        model, runner = artifact.open_artifact(model_folder), bundle.open_bundle(runner_folder)
        runtime, needed = runtimes.named(model.facts.runtime), () if procedure else model.facts.backends
        lacking = tuple(backend for backend in needed if not runtime.has_backend(backend, runner_folder))
        return cls(model_folder, runner_folder, model, runner, procedure, lacking=lacking)

    @classmethod
    def before_build(cls, model_folder: Path, side: SideFiles, platform: str) -> "SideFolders":
        """For a runner that only the measuring machine can build. It gives equal sides equal bundles, with no files."""
        model = artifact.open_artifact(model_folder)
        facts = RunnerFacts(
            digest=files.digest_value([side.runtime_version, side.link]),
            runtime=model.facts.runtime,
            runtime_version=str(side.runtime_version),
            platform=platform,
            compiler="none yet",
        )
        # Only the build tells what the user's own files bring.
        runtime, needed = runtimes.named(model.facts.runtime), () if side.link else model.facts.backends
        lacking = tuple(backend for backend in needed if not runtime.release_has_backend(backend, platform))
        return cls(model_folder, Path(), model, RunnerBundle(facts=facts, digests={}), lacking=lacking)

    def runs_on(self, environment: Environment) -> bool:
        """Android has a Linux kernel, so it runs a Linux bundle that brings its own C library."""
        runner = self.bundle.facts
        is_self_contained = bool(runner.libc) and runner.platform == platform_of_wheels(environment)
        return runner.platform in (environment.platform, ANY_PLATFORM) or is_self_contained

    def check_runs_on(self, environment: Environment) -> None:
        runner, wanted = self.bundle.facts, platform_of_wheels(environment)
        if not self.runs_on(environment):
            if runner.program != "runner":
                raise InputError(
                    f"This {runner.program} is for {runner.platform}, and the target is {environment.platform}. "
                    "Name another, or another --target."
                )
            raise InputError(
                f"The runner was built for {runner.platform}, and this target is {environment.platform}. "
                f"Run `ci_prof build` here, or give the target `platform: {wanted}` and build again."
            )

    @property
    def runtime(self) -> Runtime:
        return runtimes.named(self.artifact.facts.runtime)

    def observable(self, *, emulated: bool) -> bool:
        return "observer" in self.bundle.digests and (emulated or self.runtime.names_kernels)

    @property
    def makes_calls(self) -> bool:
        """Whether its runner takes other inputs than those that it is timed on."""
        return self.procedure is None and self.bundle.facts.protocol >= 2

    def unmeasured(self) -> SideResult:
        return SideResult(model=self.artifact.facts, runner=self.bundle.facts)

    def stage(self, session: Session, name: SideName, case: Case) -> Side:
        cpus, model = cores.choose(case.cores, case.threads, session.environment), self.artifact
        own, runner = self.runtime, self.bundle.facts
        # Apart from the inputs, so that a phone is sent one model once for all of its cases.
        needed = {file: model.digests[file] for file in (own.model_file, *model.data_files)}
        fed = {
            file: model.digests[file] for file in runtimes.PROGRAMS.get(runner.program, StockProgram).inputs_of(model)
        }
        unused = runtimes.PROGRAMS.keys() - {runner.program}
        programs = {file: digest for file, digest in self.bundle.digests.items() if file not in unused}
        staged = session.stage(self.model_folder, needed)
        return Side(
            name,
            model,
            self.bundle,
            model=staged / own.model_file,
            inputs_folder=session.stage(self.model_folder, fed) if fed else staged,
            runner_folder=session.stage(self.runner_folder, programs),
            threads=case.threads,
            isa=case.isa,
            cpus=cpus,
            on_phone=session.environment.is_phone,
            settings=own.settings(model, runner, case),
            remedies=own.remedies,
        )
