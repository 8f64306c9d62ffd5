"""A model and a runner: on the host, and staged on a target."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof.errors import InputError
from ci_prof.models import artifact
from ci_prof.records.artifacts import MODEL_FILE, ModelArtifact, RunnerBundle, Scalar, TensorFile
from ci_prof.records.cases import Case, Isa, SideName
from ci_prof.records.results import Environment, SideResult
from ci_prof.runners import bundle
from ci_prof.targets import Session


@dataclass(frozen=True)
class Side:
    """The folders are on the target."""

    name: SideName
    artifact: ModelArtifact
    bundle: RunnerBundle
    model_folder: PurePosixPath
    runner_folder: PurePosixPath
    threads: int = 1
    isa: Isa | None = None

    def command(self, program: str) -> list[str]:
        return bundle.command(self.bundle, self.runner_folder, program)

    def argv(self, program: str) -> list[str]:
        argv = [*self.command(program), "--model", str(self.model_folder / MODEL_FILE)]
        argv += ["--method", self.artifact.method, "--threads", str(self.threads)]
        if self.isa and self.bundle.facts.selects_isa:
            argv += ["--isa", self.isa]
        for name in self.artifact.data_files:
            argv += ["--data", str(self.model_folder / name)]
        for value in self.artifact.inputs:
            argv += ["--input", self._input(value)]
        return argv

    def _input(self, value: TensorFile | Scalar) -> str:
        if isinstance(value, TensorFile):
            return f"tensor:{'x'.join(map(str, value.shape))}:{self.model_folder / value.file}"
        scalar = value.value
        kind = {bool: "bool", int: "int", float: "double", str: "string", type(None): "none"}[type(scalar)]
        return f"{kind}:{int(scalar) if isinstance(scalar, bool) else scalar}"


@dataclass(frozen=True)
class SideFolders:
    """A side's artifact and bundle on the host, checked against their digests."""

    model_folder: Path
    runner_folder: Path
    artifact: ModelArtifact
    bundle: RunnerBundle

    @classmethod
    def open(cls, model_folder: Path, runner_folder: Path, environment: Environment) -> "SideFolders":
        runner = bundle.open_bundle(runner_folder)
        if runner.facts.platform != environment.platform:
            raise InputError(
                f"The runner was built for {runner.facts.platform}, and this target is {environment.platform}. "
                f"Run `ci_prof build` here, or give the target `platform: {environment.platform}` and build again."
            )
        return cls(model_folder, runner_folder, artifact.open_artifact(model_folder), runner)

    @property
    def observable(self) -> bool:
        return "observer" in self.bundle.digests

    def unmeasured(self) -> SideResult:
        return SideResult(model=self.artifact.facts, runner=self.bundle.facts)

    def stage(self, session: Session, name: SideName, case: Case) -> Side:
        model, runner = session.stage(self.model_folder), session.stage(self.runner_folder)
        return Side(name, self.artifact, self.bundle, model, runner, case.threads, case.isa)
