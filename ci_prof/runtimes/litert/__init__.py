"""LiteRT, through the compiled models of its C API, with XNNPACK or its GPU accelerator."""

import shutil
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from ci_prof.models.artifact import ModelFiles
from ci_prof.models.feeds import Feeder
from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.models.uses import Use
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, ModelFacts, RunnerFacts
from ci_prof.records.cases import Case
from ci_prof.records.placement import Placement
from ci_prof.records.results import Node, Site, Trait
from ci_prof.records.sources import SourceMap
from ci_prof.records.work import Work
from ci_prof.runners.toolchains import ANDROID
from ci_prof.runtimes.litert import (
    accelerator,
    advice,
    graphs,
    library,
    origins,
    packing,
    placement,
    tflite,
    trace,
    watching,
)
from ci_prof.runtimes.litert.section import LitertSection
from ci_prof.runtimes.protocol import Runtime
from ci_prof.tools.compiler import CROSS_PLATFORM
from ci_prof.traces import xnnpack
from ci_prof.traces.spans import Spans


class LiteRt(Runtime):
    name, title = "litert", "LiteRT"
    package = library.PACKAGE
    section = LitertSection
    key = "tflite"
    about_key = "A ready .tflite, or with `command`, the one that it writes. LiteRT runs it."
    file_keys = frozenset({"inputs", "outputs", "args", "shapes"})
    has_methods = True
    delegates = MappingProxyType({"gpu": accelerator.GPU})
    placing_settings = accelerator.PLACING
    trace_ending = ".litert"
    # Some operators prepare their weights in it, so the observer needs a second.
    cold_inferences = 1
    remedies = advice.REMEDIES
    advice = advice.ADVICE

    def check_readable(self, path: Path, method: str) -> None:
        tflite.load(path, str(path)).signature(method)

    def method_names(self, path: Path, shown_as: str) -> list[str]:
        return list(tflite.load(path, shown_as).signatures)

    def pack(self, model: ModelFiles, use: Use, folder: Path, root: Path | None) -> ModelArtifact:
        return packing.pack(model, use, folder)

    def feeder(self, model: ModelFiles, use: Use) -> Feeder:
        return packing.feeder(model, use)

    def write_watched(self, artifact_folder: Path, destination: Path) -> bool:
        return watching.write(artifact_folder / self.model_file, _artifact_in(artifact_folder).method, destination)

    def layers(self, artifact_folder: Path, outputs: Sequence[Output]) -> list[Layer]:
        return watching.layers(artifact_folder / self.model_file, _artifact_in(artifact_folder).method, outputs)

    def write_sample(self, folder: Path) -> Path:
        """One linear layer, with 32 rows and a width of 16."""
        return shutil.copyfile(Path(__file__).with_name("smoke.tflite"), folder / "smoke.tflite")

    def release_for(self, installed: str | None) -> str:
        return library.version_for(installed)

    def from_release(self, release: str, platform: str, *, own_libc: bool, link: Sequence[Path]) -> Path:
        """Android has no wheel, and runs Linux's."""
        return library.from_release(release, platform.replace(ANDROID, CROSS_PLATFORM), own_libc=own_libc)

    def from_library(self, path: Path, *, own_libc: bool) -> Path:
        return library.from_library(path, own_libc=own_libc)

    def with_linked(self, bundle: Path, link: Sequence[Path]) -> Path:
        return accelerator.with_own(bundle, link)

    def with_backends(self, bundle: Path, backends: Sequence[str]) -> Path:
        return accelerator.added_to(bundle)

    def read_placement(self, trace: Path, backend: str, artifact_folder: Path) -> Placement:
        return placement.read(trace, tflite.load(artifact_folder / self.model_file))

    def settings(self, model: ModelArtifact, runner: RunnerFacts, case: Case) -> Mapping[str, str]:
        """LiteRT lists a signature's inputs in an order of its own, so each has its rank among the sorted names."""
        names = [each.name.encode() for each in model.facts.inputs]
        ranks = ",".join(str(sorted(names).index(name)) for name in names)
        on_gpu = accelerator.settings(case.precision) if model.facts.backends else {}
        return {"input-ranks": ranks, **model.session, **on_gpu}

    def read_trace(self, path: Path, *, by_node: bool) -> Spans:
        return trace.read(path, by_node=by_node)

    def read_observation(self, take: Callable[[str], Path], stretches: Sequence[Work]) -> tuple[Node, ...]:
        log = take("observer.log").read_text(errors="replace")
        return trace.observed(take("observer.log.trace"), log, stretches)

    def follows_values(self, artifact_folder: Path) -> bool:
        return graphs.follows_values(tflite.load(artifact_folder / self.model_file))

    def chose_sme(self, operators: Sequence[str]) -> bool:
        return xnnpack.chose_sme(operators)

    def source_map(self, artifact_folder: Path, sites: Sequence[Site]) -> SourceMap:
        on_gpu = bool(_artifact_in(artifact_folder).facts.backends)
        return origins.source_map(tflite.load(artifact_folder / self.model_file), sites, on_gpu=on_gpu)

    def places_on_loading(self, facts: ModelFacts) -> bool:
        return True

    def as_it_ran(self, facts: ModelFacts, sites: Sequence[Site]) -> ModelFacts:
        if facts.backends:
            return facts
        outside = Counter(site.name for site in sites if site.kind == "portable")
        partitions = {site.instruction for site in sites if site.kind == "delegated"}
        return facts.replace(delegate_calls=len(partitions), portable_operators=dict(sorted(outside.items())))

    def traits(self, sites: Sequence[Site], model: Path | None, method: str) -> Mapping[int, Trait]:
        return xnnpack.traits(sites)

    def sme2_advice(self, operator: str) -> str:
        return advice.for_sme2(operator)

    def delegation_advice(self, operator: str) -> str:
        return advice.for_operator(operator)


def _artifact_in(folder: Path) -> ModelArtifact:
    return ModelArtifact.load(folder / ARTIFACT_FILE)
