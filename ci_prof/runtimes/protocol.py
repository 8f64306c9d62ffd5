"""What ci_prof asks of a runtime. Code outside runtimes/ asks this, and never for a runtime's name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import model_validator

from ci_prof.checkouts.checkout import Checkout
from ci_prof.errors import InputError
from ci_prof.launching.side import Remedies
from ci_prof.launching.stock import StockProgram
from ci_prof.models.artifact import ModelFiles, sources_of
from ci_prof.models.feeds import Feeder
from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.models.uses import Use
from ci_prof.naming import by_name
from ci_prof.records.artifacts import RELEASE_PATTERN, ModelArtifact, ModelFacts, RunnerFacts
from ci_prof.records.cases import CPU_BACKENDS, Case
from ci_prof.records.metrics import MetricName
from ci_prof.records.placement import Placement
from ci_prof.records.results import Node, Site, Trait
from ci_prof.records.sources import SourceMap
from ci_prof.records.work import Work
from ci_prof.runners.sources import Sources
from ci_prof.sections.values import SectionOrText, Text, key_error
from ci_prof.traces.spans import Spans


class RuntimeSection(SectionOrText):
    """Which build of a runtime the runner has. Text alone is taken as `release`."""

    release: Text | None = None
    """A release, whose wheel is used."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"release": data}

    @classmethod
    def of_flag(cls, text: str) -> "RuntimeSection":
        """What --NAME says in the place of a config. The runtime refuses a release that it does not have."""
        return cls.model_construct(release=text)

    def sources(self, side: Checkout) -> Sources | None:
        """A checkout within the repository is the side's own."""
        return None

    @property
    def own_library(self) -> str | None:
        """The user's, which takes the place of the wheel's."""
        return None

    @property
    def linked(self) -> tuple[str, ...]:
        """The user's files to link into the runner."""
        return ()

    @property
    def builds_with_torch(self) -> bool:
        return False


class LibrarySection(RuntimeSection):
    """Of a runtime whose runner loads a library, which may be the user's."""

    example: ClassVar[str] = "1.25.0"

    library: Text | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.release and not re.fullmatch(RELEASE_PATTERN, self.release):
            raise ValueError(f"'{self.release}' is not a release. Write all three numbers, such as {self.example}.")
        if len(given := [key for key in ("release", "library", "checkout") if getattr(self, key, None)]) > 1:
            raise key_error(given[1], f"the library already comes from `{given[0]}`. Keep one of the two.")
        return self

    @classmethod
    def of_flag(cls, text: str) -> Self:
        return cls(release=text) if re.fullmatch(RELEASE_PATTERN, text) else cls(library=str(Path(text).absolute()))

    @property
    def own_library(self) -> str | None:
        return self.library


class SessionChoice(NamedTuple):
    """Entries of a model's `session` that are worth a try. Those that are not `exact` change the arithmetic."""

    name: str
    entries: Mapping[str, str]
    exact: bool = True
    lowers_precision: bool = False
    needs_threads: bool = False


class Delegate(NamedTuple):
    """One other than XNNPACK. A GPU that it finds through Vulkan may be a software one, which is never timed."""

    title: str
    uses_vulkan: bool = False
    # Then it may well run where there is no GPU, so no software one is fetched for it.
    may_be_npu: bool = False


@dataclass(frozen=True)
class Advice:
    """A runtime's remedy for each finding that its traits can lead to, and for a model without sources."""

    softmax_guard: str = ""
    idle_copies: str = ""
    matrix_outside: str = ""
    conversions: str = ""
    unquantised: str = ""
    dequantised: str = ""
    never_delegated: str = ""
    no_sources: str = ""


class Runtime(ABC):
    # Its stored name, which is also its flag's and that of its section in the config.
    name: str
    title: str
    # Its wheel's name, where that is another.
    package = ""
    section: type[RuntimeSection] = RuntimeSection
    about_section = "Without this key, the installed release or a recent one."

    # The ending of its models' files, which is also the key for one in the config.
    key: str
    about_key: str
    other_endings: tuple[str, ...] = ()
    # Of the keys that not every model takes, those that `pack` honours, such as `inputs` and `outputs`.
    file_keys: frozenset[str] = frozenset()
    # Whether it takes `llm`, `scenario` and `dims`, and whether a file may have several methods.
    follows_scripts = False
    has_methods = False
    # The entries of a model's `session` that are refused, and why.
    refused_settings: Mapping[str, str] = MappingProxyType({})
    # Of the figures of a model's files, those that it reports even where they are 0.
    file_metrics: tuple[MetricName, ...] = ()

    # By the names that `backend` takes for them, beside CPU_BACKENDS.
    delegates: Mapping[str, Delegate] = MappingProxyType({})
    # Whether a file says which delegate runs what. If not, `backend` chooses one, and only loading the model tells.
    files_hold_delegates = False
    # The runner's further settings, where it is known that the GPU is a software one.
    software_gpu_settings: Mapping[str, str] = MappingProxyType({})
    # And those of the run whose trace `read_placement` gets.
    placing_settings: Mapping[str, str] = MappingProxyType({})

    trace_ending: str
    # The inferences at the start of a trace that the runner cannot leave out.
    cold_inferences = 0
    # Whether its observer sees KleidiAI's kernels by name, on hardware too. If not, only an emulator tells what ran.
    names_kernels = False
    program: type[StockProgram] | None = None

    remedies = Remedies()
    growth_advice = ""
    advice = Advice()

    @property
    def model_file(self) -> str:
        """In an artifact."""
        return f"model.{self.key}"

    @property
    def endings(self) -> tuple[str, ...]:
        return f".{self.key}", *self.other_endings

    def delegate(self, backend: str) -> Delegate:
        """A ready file may hold one that ci_prof does not know."""
        return self.delegates.get(backend) or Delegate(backend)

    def why_not_on(self, backend: str) -> str | None:
        if backend in (*CPU_BACKENDS, *self.delegates):
            return None
        return f"{self.title} has no backend {backend}. Choose among {', '.join((*CPU_BACKENDS, *self.delegates))}."

    def backends_in(self, path: Path, method: str) -> tuple[str, ...]:
        """Those that a file holds, but for XNNPACK."""
        return ()

    @abstractmethod
    def check_readable(self, path: Path, method: str) -> None: ...

    def method_names(self, path: Path, shown_as: str) -> list[str]:
        return ["forward"]

    @abstractmethod
    def pack(self, model: ModelFiles, use: Use, folder: Path, root: Path | None) -> ModelArtifact:
        """`root` is the checkout that the model's source files are named from."""

    def feeder(self, model: ModelFiles, use: Use) -> Feeder:
        raise InputError(f"{self.title} takes no samples. Remove them.")

    def write_watched(self, artifact_folder: Path, destination: Path) -> bool:
        """Writes a copy of the model that outputs each layer's result, if its runner needs one to show them."""
        return False

    def layers(self, artifact_folder: Path, outputs: Sequence[Output]) -> list[Layer]:
        """From the outputs of a run that was watched, in the order of the model."""
        return []

    @abstractmethod
    def write_sample(self, folder: Path) -> Path:
        """A small model with a matrix product, made without torch."""

    @abstractmethod
    def release_for(self, installed: str | None) -> str:
        """The runner's release, where the config names none."""

    def keep_installed(self, release: str, site_folders: Sequence[Path]) -> None:
        """Saves from an installed copy what would else be downloaded."""
        return

    def sources_of_release(self, release: str, platform: str | None) -> Sources | None:
        """For a platform that no wheel serves."""
        return None

    @abstractmethod
    def from_release(self, release: str, platform: str, *, own_libc: bool, link: Sequence[Path]) -> Path:
        """The cached runner bundle."""

    def from_library(self, path: Path, *, own_libc: bool) -> Path:
        raise InputError(f"{self.title} cannot take a library of your own. Name a release.")

    def with_linked(self, bundle: Path, link: Sequence[Path]) -> Path:
        """For a runtime whose runner loads the user's files as it starts, so that they are no part of its build."""
        return bundle

    def with_backends(self, bundle: Path, backends: Sequence[str]) -> Path:
        """A cached bundle like that one, with the libraries of as many of those backends as there are for it."""
        return bundle

    def has_backend(self, backend: str, bundle: Path) -> bool:
        """If not, the case is judged on the placement that its files hold."""
        return True

    def release_has_backend(self, backend: str, platform: str) -> bool:
        """The same of a bundle that has yet to be built from a wheel."""
        return True

    def read_placement(self, trace: Path, backend: str, artifact_folder: Path) -> Placement:
        """From the trace of a few inferences, where files do not hold it."""
        raise InputError(f"{self.title} cannot tell what {backend} takes. Remove that backend.")

    def check_built_for(self, case: Case, runner: RunnerFacts) -> None:
        """Raises if that runner cannot do what the case asks."""
        return

    def settings(self, model: ModelArtifact, runner: RunnerFacts, case: Case) -> Mapping[str, str]:
        return model.session

    def session_choices(self, platform: str) -> Sequence[SessionChoice]:
        """What `tune` tries on a target of that platform, the most promising first."""
        return ()

    @abstractmethod
    def read_trace(self, path: Path, *, by_node: bool) -> Spans: ...

    @abstractmethod
    def read_observation(self, take: Callable[[str], Path], stretches: Sequence[Work]) -> tuple[Node, ...]:
        """`take` brings a file from the target: the observer's log, observer.log, or one beside it.

        Under emulation, `stretches` has the work of each count that the observer asked for.
        """

    def follows_values(self, artifact_folder: Path) -> bool:
        """Whether the model has a branch, a loop or an operator whose work may depend on the values that it meets."""
        return True

    def chose_sme(self, operators: Sequence[str]) -> bool | None:
        """Whether the names in a trace show the matrix unit in use. None if they cannot."""
        return None

    def source_map(self, artifact_folder: Path, sites: Sequence[Site]) -> SourceMap:
        """`sites` are what ran, in order, for a runtime that makes its partitions as it loads."""
        return sources_of(artifact_folder)

    def places_on_loading(self, facts: ModelFacts) -> bool:
        """Whether only a run tells which of the model's operators are outside its delegate."""
        return bool(facts.backends) and not facts.placement

    def as_it_ran(self, facts: ModelFacts, sites: Sequence[Site]) -> ModelFacts:
        """With its partitions and the operators outside XNNPACK, where only running the model tells those."""
        return facts

    def traits(self, sites: Sequence[Site], model: Path | None, method: str) -> Mapping[int, Trait]:
        """By the index of each site, in the order of execution. A trace may come without its model."""
        return {}

    def sme2_advice(self, operator: str) -> str:
        """For a matrix operator whose precision has no SME2 kernel, which one has. Empty for any other."""
        return ""

    def delegation_advice(self, operator: str) -> str:
        """How to bring it into the delegate."""
        return ""


def table_of(*listed: Runtime) -> dict[str, Runtime]:
    """By name. Of two with one ending, either might be given the other's models."""
    owners: dict[str, Runtime] = {}
    for each in listed:
        if not (each.name.isidentifier() and each.key.isidentifier()):
            raise TypeError(f"The `name` and `key` of {each.title} may have only letters, digits and underscores.")
        for ending in each.endings:
            if (first := owners.setdefault(ending, each)) is not each:
                raise TypeError(f"{each.title} and {first.title} both take {ending} files. Give one another `key`.")
    return by_name(*listed)
