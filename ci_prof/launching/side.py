"""A model and a runner that are staged on a target."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ci_prof.records.artifacts import (
    SCRIPT_FILE,
    ModelArtifact,
    RunnerBundle,
)
from ci_prof.records.cases import Isa, SideName
from ci_prof.runners import bundle


@dataclass(frozen=True)
class Remedies:
    """A runtime's advice for a runner that failed. `log_prefix` is a pattern of what starts each line of its log."""

    for_log: Callable[[str], str | None] = lambda _: None
    for_android: str = "name a build for Android in the config, and set ANDROID_NDK"
    log_prefix: str = ""


@dataclass(frozen=True)
class Side:
    """The paths are on the target."""

    name: SideName
    artifact: ModelArtifact
    bundle: RunnerBundle
    model: PurePosixPath
    inputs_folder: PurePosixPath
    runner_folder: PurePosixPath
    threads: int = 1
    isa: Isa | None = None
    cpus: tuple[int, ...] = ()
    on_phone: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)
    remedies: Remedies = field(default_factory=Remedies)
    # A runner that traces ends itself when it holds more.
    most_memory_bytes: int | None = None
    # For the environment of its programs.
    variables: Mapping[str, str] = field(default_factory=dict)

    def command(self, program: str) -> list[str]:
        command = bundle.command(self.bundle, self.runner_folder, program)
        if not self.variables:
            return command
        # `env` would take a program whose path has an equals sign for one more variable.
        exporting = shlex.join(["export", *(f"{name}={value}" for name, value in self.variables.items())])
        return ["/bin/sh", "-c", f'{exporting}; exec "$@"', "sh", *command]

    def argv(self, program: str) -> list[str]:
        argv = [*self.command(program), "--model", str(self.model)]
        argv += ["--method", self.artifact.method, "--threads", str(self.threads)]
        if self.isa and self.bundle.facts.selects_isa:
            argv += ["--isa", self.isa]
        if self.cpus:
            argv += ["--cpus", ",".join(map(str, self.cpus))]
        for name in self.artifact.data_files:
            argv += ["--data", str(self.model.with_name(name))]
        for key, text in self.settings.items():
            argv += ["--setting", f"{key}={text}"]
        if self.artifact.steps:
            return [*argv, "--script", str(self.inputs_folder / SCRIPT_FILE)]
        for value in self.artifact.inputs:
            argv += ["--input", value.spec(f"{self.inputs_folder}/")]
        return argv
