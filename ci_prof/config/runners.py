"""The sections `runners` and `pairs`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ci_prof import runtimes
from ci_prof.config.targets import Cores
from ci_prof.launching.stock import StockProgram
from ci_prof.records.cases import Backend, Case, Isa, Precision
from ci_prof.sections.values import Among, OneOrMore, Section, SectionOrText, Text, Threads, key_error, one_of

_Mode = Literal["timing", "xnntrace"]
_PROGRAMS = {name: each.program for name, each in runtimes.RUNTIMES.items() if each.program}


class RunnerSection(SectionOrText):
    """An `executor_runner` or an `onnxruntime_perf_test` of your own. Text alone is its `path`."""

    path: Text | None = None
    """The program. The libraries beside it go with it. Without this key, the one that Arm's kit left on the phone."""
    runtime: Annotated[str, Among(tuple(_PROGRAMS))] | None = None
    """Without this key, `onnxruntime` if the program's name has `perf_test`."""
    mode: Annotated[_Mode, one_of(_Mode)] = "timing"
    """`xnntrace` takes no times, and reads the kernels that a logging build of XNNPACK registers."""
    runs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many inferences to keep. Without this key, until the verdict is clear or the budget ends."""
    warmup: Annotated[int, Field(ge=0, le=100_000)] = 10
    """The inferences to discard in each process. The first is discarded in any case."""
    threads: Threads | None = None
    """Takes the place of the model's and the matrix's."""
    cores: Cores | None = None
    """Takes the place of the target's."""
    args: OneOrMore[Text] = ()
    """More arguments for the program."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @property
    def runs_models_of(self) -> str:
        file = (self.path or "").rpartition("/")[2]
        others = (name for name, program in reversed(_PROGRAMS.items()) if program.known_by in file)
        return self.runtime or next(others, runtimes.DEFAULT.name)

    @property
    def program(self) -> type[StockProgram]:
        return _PROGRAMS[self.runs_models_of]

    @model_validator(mode="after")
    def _fits_its_program(self) -> Self:
        if not (self.path or self.program.on_the_phone):
            raise key_error("runtime", f"{self.program.name} needs a `path`. Add that.")
        if self.mode == "xnntrace" and not self.program.logs_kernels:
            raise key_error("mode", f"{self.program.name} has only `timing`. Remove this key.")
        return self


class ChoiceSection(Section):
    """The settings that tell one side of a pair from the other."""

    model: Text | None = None
    runner: Text | None = None
    precision: Annotated[Precision, one_of(Precision)] | None = None
    backend: Annotated[Backend, one_of(Backend)] | None = None
    threads: Annotated[int, Field(ge=1)] | None = None
    isa: Annotated[Isa, one_of(Isa)] | None = None
    kleidiai: bool | None = None

    def fits(self, case: Case) -> bool:
        return all(getattr(case, key) == getattr(self, key) for key in self.model_fields_set)


class PairSection(Section):
    """Cases that `ci_prof run` measures against each other, wherever they are alike in every other setting."""

    base: ChoiceSection
    head: ChoiceSection

    def joins(self, base: Case, head: Case) -> bool:
        named = self.base.model_fields_set | self.head.model_fields_set
        # What follows from the model or the runner may differ along with it.
        named |= {"method", "backend", "shape", "runtime"} if "model" in named else set()
        named |= {"cores"} if "runner" in named else set()
        alike = all(getattr(base, key) == getattr(head, key) for key in Case.model_fields.keys() - named - {"id"})
        return alike and base != head and self.base.fits(base) and self.head.fits(head)
