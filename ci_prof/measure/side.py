"""A model and a runner: on the host, and staged on a target."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof.errors import InputError
from ci_prof.models import artifact
from ci_prof.records.artifacts import MODEL_FILE, ModelArtifact, RunnerBundle, Scalar, TensorFile
from ci_prof.records.cases import Case, Isa, SideName
from ci_prof.records.results import Environment, SideResult
from ci_prof.runners import bundle
from ci_prof.targets import Session, cores

_LINUX_OF_ANDROID = {"android-arm64": "linux-aarch64", "android-x86_64": "linux-x86_64"}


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
    cpus: tuple[int, ...] = ()

    def command(self, program: str) -> list[str]:
        return bundle.command(self.bundle, self.runner_folder, program)

    def argv(self, program: str) -> list[str]:
        argv = [*self.command(program), "--model", str(self.model_folder / MODEL_FILE)]
        argv += ["--method", self.artifact.method, "--threads", str(self.threads)]
        if self.isa and self.bundle.facts.selects_isa:
            argv += ["--isa", self.isa]
        if self.cpus:
            argv += ["--cpus", ",".join(map(str, self.cpus))]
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
    def open(cls, model_folder: Path, runner_folder: Path) -> "SideFolders":
        return cls(model_folder, runner_folder, artifact.open_artifact(model_folder), bundle.open_bundle(runner_folder))

    def check_runs_on(self, environment: Environment) -> None:
        """Android has a Linux kernel, so it runs a Linux bundle that brings its own C library."""
        runner, wanted = self.bundle.facts, _LINUX_OF_ANDROID.get(environment.platform, environment.platform)
        if runner.platform != environment.platform and not (runner.libc and runner.platform == wanted):
            raise InputError(
                f"The runner was built for {runner.platform}, and this target is {environment.platform}. "
                f"Run `ci_prof build` here, or give the target `platform: {wanted}` and build again."
            )

    @property
    def observable(self) -> bool:
        return "observer" in self.bundle.digests

    def unmeasured(self) -> SideResult:
        return SideResult(model=self.artifact.facts, runner=self.bundle.facts)

    def stage(self, session: Session, name: SideName, case: Case) -> Side:
        cpus, model = cores.choose(case.cores, case.threads, session.environment), self.artifact
        inputs = (value.file for value in (*model.inputs, *(model.spare_inputs or ())) if isinstance(value, TensorFile))
        needed = {file: model.digests[file] for file in (MODEL_FILE, *model.data_files, *inputs)}
        runner = {file: digest for file, digest in self.bundle.digests.items() if file != "executor_runner"}
        folders = session.stage(self.model_folder, needed), session.stage(self.runner_folder, runner)
        return Side(name, model, self.bundle, *folders, case.threads, case.isa, cpus)
