"""ExecuTorch, with XNNPACK as its usual delegate."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ci_prof.errors import InputError
from ci_prof.launching.side import Remedies as Remedies
from ci_prof.models import artifact
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.feeds import Feeder
from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ModelArtifact, RunnerFacts
from ci_prof.records.cases import Case, rank
from ci_prof.records.results import Node, Site, Trait
from ci_prof.records.work import Work
from ci_prof.runners.sources import Sources
from ci_prof.runners.toolchains import ANDROID
from ci_prof.runtimes.executorch import (
    advice,
    bundled,
    constants,
    delegates,
    observer_log,
    packing,
    pte,
    release_bundle,
    sdk,
    trace,
    traits,
    watching,
)
from ci_prof.runtimes.executorch.executor_runner import ExecutorRunner
from ci_prof.runtimes.executorch.section import ExecutorchSection
from ci_prof.runtimes.executorch.sources import ReleaseSources
from ci_prof.runtimes.protocol import Runtime
from ci_prof.tools.compiler import CROSS_PLATFORM as CROSS_PLATFORM
from ci_prof.traces import xnnpack
from ci_prof.traces.spans import Spans


class ExecuTorch(Runtime):
    name, title = "executorch", "ExecuTorch"
    section = ExecutorchSection
    about_section = (
        "Without this key, the checkout in `EXECUTORCH_DIR`, else the release that exports the models, else 1.5.1."
    )
    key = "pte"
    about_key = "A ready .pte or .bpte, or with `command`, the one that it writes."
    other_endings = (".bpte",)
    file_keys = frozenset({"inputs", "outputs", "data", "etrecord"})
    follows_scripts = has_methods = True
    file_metrics = ("planned_memory", "portable_operators")
    delegates = delegates.KNOWN
    files_hold_delegates = True
    trace_ending = ".etdump"
    names_kernels = True
    program = ExecutorRunner
    remedies = advice.REMEDIES
    advice = advice.ADVICE

    def check_readable(self, path: Path, method: str) -> None:
        with bundled.unpacked(ModelFiles(path, str(path)), method) as model:
            pte.read_method(model.path, method, model.shown_as)

    def method_names(self, path: Path, shown_as: str) -> list[str]:
        with bundled.unpacked(ModelFiles(path, shown_as), "") as model:
            return pte.method_names(model.path, shown_as)

    def backends_in(self, path: Path, method: str) -> tuple[str, ...]:
        with bundled.unpacked(ModelFiles(path, str(path)), method) as model:
            return delegates.backends_in(model.path, [method])

    def pack(self, model: ModelFiles, use: Use, folder: Path, root: Path | None) -> ModelArtifact:
        with bundled.unpacked(model, use.method) as plain:
            return packing.pack(plain, use, folder, root)

    def feeder(self, model: ModelFiles, use: Use) -> Feeder:
        with bundled.unpacked(model, use.method) as plain:
            return packing.feeder(plain, use)

    def layers(self, artifact_folder: Path, outputs: Sequence[Output]) -> list[Layer]:
        return watching.layers(artifact.sources_of(artifact_folder), outputs)

    def write_sample(self, folder: Path) -> Path:
        """The bundled `linear`, with 32 rows and a width of 16."""
        return shutil.copyfile(Path(__file__).with_name("smoke.pte"), folder / "smoke.pte")

    def release_for(self, installed: str | None) -> str:
        return sdk.version_for(installed)

    def keep_installed(self, release: str, site_folders: Sequence[Path]) -> None:
        sdk.keep_installed(release, site_folders)

    def sources_of_release(self, release: str, platform: str | None) -> Sources | None:
        return ReleaseSources.of(release) if platform == ANDROID else None

    def from_release(self, release: str, platform: str, *, own_libc: bool, link: Sequence[Path]) -> Path:
        return release_bundle.build(release, platform, own_libc=own_libc, extras=link)

    def with_backends(self, bundle: Path, backends: Sequence[str]) -> Path:
        return delegates.added_to(bundle, backends)

    def has_backend(self, backend: str, bundle: Path) -> bool:
        return delegates.in_bundle(backend, bundle)

    def release_has_backend(self, backend: str, platform: str) -> bool:
        return delegates.in_release(backend, platform)

    def check_built_for(self, case: Case, runner: RunnerFacts) -> None:
        if rank(case.isa) > rank(runner.built_for or "sme2"):
            raise InputError(
                f"The case asks for {case.isa}, and its runner has no kernels above {runner.built_for}. Switch "
                "XNNPACK's SME options on again under `executorch.cmake`, or remove the level."
            )

    def read_trace(self, path: Path, *, by_node: bool) -> Spans:
        return trace.read(path, by_node=by_node)

    def read_observation(self, take: Callable[[str], Path], stretches: Sequence[Work]) -> tuple[Node, ...]:
        return observer_log.read(take("observer.log").read_text(errors="replace"), stretches)

    def follows_values(self, artifact_folder: Path) -> bool:
        return pte.follows_values(artifact_folder / self.model_file)

    def chose_sme(self, operators: Sequence[str]) -> bool:
        return xnnpack.chose_sme(operators)

    def traits(self, sites: Sequence[Site], model: Path | None, method: str) -> Mapping[int, Trait]:
        if model is None:
            return traits.of(sites, {})
        return traits.of(sites, constants.marked_calls(model, method), constants.convolving(model, method))

    def sme2_advice(self, operator: str) -> str:
        return advice.for_sme2(operator)

    def delegation_advice(self, operator: str) -> str:
        return advice.for_operator(operator)
