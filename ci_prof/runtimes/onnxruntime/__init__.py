"""ONNX Runtime, on its CPU provider or a plug-in one. The onnx package is slow, so only reading a model imports it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from ci_prof.errors import InputError
from ci_prof.launching.side import Remedies
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.feeds import Feeder
from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ModelArtifact, RunnerFacts
from ci_prof.records.cases import Case
from ci_prof.records.cases import rank as rank
from ci_prof.records.placement import Placement
from ci_prof.records.results import Node, Site, Trait
from ci_prof.records.work import Work
from ci_prof.runners.sources import Sources as Sources
from ci_prof.runners.toolchains import ANDROID
from ci_prof.runtimes.onnxruntime import advice, library, onnx_profile, providers, traits
from ci_prof.runtimes.onnxruntime.perf_test import PerfTest
from ci_prof.runtimes.onnxruntime.section import OnnxruntimeSection
from ci_prof.runtimes.protocol import Runtime, SessionChoice
from ci_prof.tools.compiler import CROSS_PLATFORM
from ci_prof.traces.spans import Spans


class OnnxRuntime(Runtime):
    name, title = "onnxruntime", "ONNX Runtime"
    section = OnnxruntimeSection
    about_section = (
        "Without this key, the checkout in `ONNXRUNTIME_DIR`, or else the installed release or a recent one."
    )
    key = "onnx"
    about_key = "A ready .onnx or .ort, or with `command`, the one that it writes. ONNX Runtime runs it."
    other_endings = (".ort",)
    file_keys = frozenset({"inputs", "outputs", "args", "shapes", "kleidiai", "session"})
    refused_settings = MappingProxyType(
        {library.DISABLE_KLEIDIAI: "old releases ignore mlas.disable_kleidiai without a word. Write `kleidiai: off`."}
    )
    delegates = providers.KNOWN
    software_gpu_settings = providers.ON_A_SOFTWARE_GPU
    trace_ending = ".profile.json"
    # Its profiler cannot be paused for the first.
    cold_inferences = 1
    program = PerfTest
    remedies = Remedies(
        providers.remedy_for_log,
        for_android="name an Android `library` or a `checkout` under `onnxruntime`, and set ANDROID_NDK",
    )
    growth_advice = "With KleidiAI, ONNX Runtime has such a cache before 1.27."
    advice = advice.ADVICE

    def check_readable(self, path: Path, method: str) -> None:
        from ci_prof.runtimes.onnxruntime import onnx_model

        onnx_model.load(path, str(path))

    def pack(self, model: ModelFiles, use: Use, folder: Path, root: Path | None) -> ModelArtifact:
        from ci_prof.runtimes.onnxruntime import packing

        return packing.pack(model, use, folder)

    def feeder(self, model: ModelFiles, use: Use) -> Feeder:
        from ci_prof.runtimes.onnxruntime import packing

        return packing.feeder(model)

    def write_watched(self, artifact_folder: Path, destination: Path) -> bool:
        from ci_prof.runtimes.onnxruntime import graphs

        return graphs.write_watched(artifact_folder / self.model_file, destination)

    def layers(self, artifact_folder: Path, outputs: Sequence[Output]) -> list[Layer]:
        from ci_prof.runtimes.onnxruntime import graphs

        return graphs.layers(artifact_folder / self.model_file, outputs)

    def write_sample(self, folder: Path) -> Path:
        from ci_prof.runtimes.onnxruntime import onnx_model

        return onnx_model.write_sample(folder / "smoke.onnx")

    def release_for(self, installed: str | None) -> str:
        return library.version_for(installed)

    def from_release(self, release: str, platform: str, *, own_libc: bool, link: Sequence[Path]) -> Path:
        """Android has no wheel, and runs Linux's."""
        return library.from_release(release, platform.replace(ANDROID, CROSS_PLATFORM), own_libc=own_libc)

    def from_library(self, path: Path, *, own_libc: bool) -> Path:
        return library.from_library(path, own_libc=own_libc)

    def with_linked(self, bundle: Path, link: Sequence[Path]) -> Path:
        return providers.with_own(bundle, link)

    def with_backends(self, bundle: Path, backends: Sequence[str]) -> Path:
        return providers.added_to(bundle, backends)

    def read_placement(self, trace: Path, backend: str, artifact_folder: Path) -> Placement:
        return providers.placement(trace, backend)

    def check_built_for(self, case: Case, runner: RunnerFacts) -> None:
        if case.backend in self.delegates and runner.program != "runner":
            raise InputError(f"Only ci_prof's own runner loads {case.backend}. Give the model `runners: []`.")
        if not case.kleidiai and runner.kleidiai == "fixed" and "x86" not in runner.platform:
            raise InputError(
                f"{self.title} {runner.runtime_version} cannot switch KleidiAI off: before 1.25 it ignores the session "
                "key without a word. Use a newer release, or name its sources under `onnxruntime.checkout` for a "
                "second build."
            )

    def settings(self, model: ModelArtifact, runner: RunnerFacts, case: Case) -> Mapping[str, str]:
        switches = not case.kleidiai and runner.kleidiai == "switchable"
        provider = providers.settings(model.facts.backends, runner.platform)
        return {**model.session, **provider, **({library.DISABLE_KLEIDIAI: "1"} if switches else {})}

    def session_choices(self, platform: str) -> Sequence[SessionChoice]:
        bfloat16 = {"mlas.enable_gemm_fastmath_arm64_bfloat16": "1"}
        return (
            *([] if "x86" in platform else [SessionChoice("bfloat16", bfloat16, exact=False, lowers_precision=True)]),
            SessionChoice("fast-gelu", {"optimization.enable_gelu_approximation": "1"}, exact=False),
            SessionChoice("flush-denormals", {"session.set_denormal_as_zero": "1"}),
            SessionChoice("qdq-cleanup", {"session.enable_quant_qdq_cleanup": "1"}, exact=False),
            SessionChoice("no-prepacking", {"session.disable_prepacking": "1"}),
            SessionChoice("small-blocks", {"session.dynamic_block_base": "4"}, needs_threads=True),
        )

    def read_trace(self, path: Path, *, by_node: bool) -> Spans:
        return onnx_profile.read(path, by_node=by_node)

    def read_observation(self, take: Callable[[str], Path], stretches: Sequence[Work]) -> tuple[Node, ...]:
        log = take("observer.log").read_text(errors="replace")
        return onnx_profile.observed(take("observer.log.trace"), log, stretches)

    def traits(self, sites: Sequence[Site], model: Path | None, method: str) -> Mapping[int, Trait]:
        return traits.of(sites)

    def sme2_advice(self, operator: str) -> str:
        return advice.for_sme2(operator)

    def follows_values(self, artifact_folder: Path) -> bool:
        from ci_prof.runtimes.onnxruntime import graphs

        return graphs.follows_values(artifact_folder / self.model_file)
