"""A model's section of the config."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, GetJsonSchemaHandler, JsonValue, field_validator, model_validator
from pydantic_core import CoreSchema

from ci_prof import runtimes
from ci_prof.config.accuracy import AccuracySection, is_function
from ci_prof.config.gates import GatesSection
from ci_prof.config.private import FetchSection, Variables
from ci_prof.config.rewrites import Rewrites
from ci_prof.records.base import FileName
from ci_prof.records.cases import Backend, Isa, KernelVariant, Precision
from ci_prof.runtimes.protocol import Runtime
from ci_prof.sections.scenarios import LlmSection, MethodName, ScenarioSection
from ci_prof.sections.values import (
    FormerNames,
    Isas,
    OneOrMore,
    Section,
    SectionOrText,
    SustainedSeconds,
    Text,
    Threads,
    key_error,
    one_of,
    with_keys,
)

ZooName = Literal["toy_cnn", "conv_stack", "linear", "conv", "matmul", "mlp", "encoder", "decoder"]
MemoryFormat = Literal["channels-last"]
MOST_SHAPES = 4
_FILE_KEYS = {each.key: each for each in runtimes.RUNTIMES.values()}
ORIGIN_KEYS = ("source", "zoo", "huggingface", *_FILE_KEYS, "command")
Precisions = Annotated[OneOrMore[Annotated[Precision, one_of(Precision)]], Field(min_length=1)]
Backends = Annotated[OneOrMore[Annotated[Backend, one_of(Backend)]], Field(min_length=1)]
Sizes = Annotated[OneOrMore[Annotated[int, Field(ge=1, lt=2**31)]], Field(min_length=1)]


class ExpectSection(Section):
    """A KleidiAI kernel that must execute. Text alone is taken as `isa`."""

    isa: Annotated[Isa, one_of(Isa)] = "sme2"
    """The least level of the kernel. A case that runs at a lower level is not held to the rule."""
    operator: Text | None = None
    """A name or glob, as `ci_prof kernels` prints it. Every match must have the kernel; without it, one operator."""
    variant: Annotated[KernelVariant, one_of(KernelVariant)] | None = None
    """The kind of matrix multiplication."""
    kernel: Text | None = None
    """A part of the kernel's name."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return {"isa": data} if isinstance(data, str) else data

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"enum": list(get_args(Isa))}]}


@with_keys(
    {key: (Text | None, Field(None, description=each.about_key)) for key, each in _FILE_KEYS.items()}, before="command"
)
class ModelSection(SectionOrText):
    """One model, from `source`, `zoo`, `huggingface`, a ready file or `command`. Text alone is a `source`."""

    source: Text | None = None
    """`module:function`, which returns `(module, example_inputs)`. Also another of these keys, as in `zoo:NAME`."""
    zoo: Annotated[ZooName, one_of(ZooName)] | None = None
    """A bundled model."""
    huggingface: Text | None = None
    """A model of Hugging Face's hub, such as `microsoft/resnet-50`, or a folder that holds one."""
    command: Text | None = None
    """A shell command that writes the .pte, into `$CI_PROF_OUTPUT` unless `pte` says where."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for the `source` function or a bundled or hub's model; sizes of a file's free dimensions."""
    shapes: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w{0,30}$")], Sizes] = Field(default_factory=dict)
    """Arguments that take several sizes, such as `rows: [1, 64]`. Each combination is a case."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds random weights and inputs."""
    method: Annotated[OneOrMore[MethodName], Field(min_length=1)] = ("forward",)
    """The method or signature to measure, which a file of one need not name. Several are a case each."""
    dims: tuple[tuple[Annotated[int, Field(ge=0)] | str, ...], ...] = ()
    """For each tensor input its shape, with names from `shapes`. One dynamic export then runs at all the sizes."""
    llm: LlmSection | None = None
    """Measures a language model's prefill and decode, as a case each."""
    scenario: ScenarioSection | None = None
    """Measures a sequence of calls."""
    sustained: SustainedSeconds | None = None
    """Each timed case also runs for this long without pause, such as `2min`, to show what heat does to its latency."""
    fetch: dict[FileName, FetchSection] = Field(default_factory=dict)
    """Files by name. An export finds them in `$CI_PROF_FILES`, and keys such as `pte` take their names."""
    needs: Variables = ()
    """The secrets that it needs, as environment variables. Without them its cases are skipped."""
    data: OneOrMore[Text] = ()
    """The .ptd files of `pte`."""
    inputs: OneOrMore[Text] = ()
    """One .npy or raw .bin file for each tensor input of `pte`. Without them, inputs are generated."""
    outputs: OneOrMore[Text] = ()
    """One .npy or raw .bin file for each output of `pte`: what `inputs` should give."""
    samples: Text | None = None
    """Real inputs for `accuracy`: a folder with one .npz a sample, or a `module:function` that yields them."""
    accuracy: AccuracySection | None = None
    """How the samples are scored."""
    calibration: Text | None = None
    """The same as `samples`, to calibrate `int8` and `int8-tensor` on. Without it, the example inputs are used."""
    etrecord: Text | None = None
    """The ETRecord of `pte`."""
    keep_etrecord: bool = False
    """Whether a model that ci_prof exports gets an ETRecord, for ExecuTorch's own tools. Reports need none."""
    rewrites: Rewrites = ()
    """Rewrites of the graph that make it faster, applied in every export."""
    keep_fp32: OneOrMore[Text] = ()
    """Modules that stay in fp32 at every precision, by their paths or globs, such as `encoder.layer.5.*`."""
    memory_format: Annotated[MemoryFormat, one_of(MemoryFormat)] | None = None
    """With `channels-last`, the model takes its four-dimensional inputs, and may give outputs, in NHWC order."""
    paths: OneOrMore[Text] = ()
    """Globs of all that the export reads. They stand in for the whole tree where reads cannot be traced."""
    files: OneOrMore[Text] = ()
    """Files, folders or globs that the export reads and git does not hold. The base gets them from head."""
    precision: Precisions | None = None
    """Takes the place of the matrix's. For `pte` and `command`, it says what the file holds."""
    backend: Backends | None = None
    """Takes the place of the matrix's. It says what a `pte` or a `command`'s file holds, or what runs another file."""
    threads: Threads | None = None
    """Takes the place of the matrix's."""
    isa: Isas | None = None
    """Takes the place of the target's and the matrix's."""
    kleidiai: Annotated[OneOrMore[bool], Field(min_length=1)] = (True,)
    """For `onnx`: `[on, off]` runs it with and without KleidiAI."""
    session: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], Annotated[str, Field(pattern=r"^[^\s|\x00]+$")]] = Field(
        default_factory=dict
    )
    """For `onnx`: entries of the session's configuration."""
    runners: OneOrMore[Text] | None = None
    """Which of the config's `runners` run it, if not all of its runtime's. With `[]`, ours does."""
    targets: Annotated[OneOrMore[Text], Field(min_length=1)] | None = None
    """The targets to run on, if not all."""
    exclude: OneOrMore[Text] = ()
    """Ids or globs of this model's cases to leave out."""
    formerly: FormerNames = ()
    """The model's earlier names, whose history it keeps."""
    gates: GatesSection = Field(default_factory=GatesSection)
    """This model's own gates."""
    expect: OneOrMore[ExpectSection] = ()
    """The kernels that must execute."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        data = {"source": data} if isinstance(data, str) else data
        for key in data if isinstance(data, dict) else ():
            if key in GatesSection.model_fields and key not in cls.model_fields:
                raise key_error(key, "this key is a gate. Put it under the model's `gates`.")
        if isinstance(data, dict) and isinstance(data.get("source"), str):
            kind, _, rest = data["source"].partition(":")
            if kind in ("zoo", "huggingface", *_FILE_KEYS) and kind not in data:
                return {**data, "source": None, kind: rest.strip()}
        return data

    @property
    def exported_by_us(self) -> bool:
        return bool(self.source or self.zoo or self.huggingface)

    @property
    def runtime(self) -> Runtime:
        return next((each for key, each in _FILE_KEYS.items() if getattr(self, key)), runtimes.DEFAULT)

    @property
    def ready_file(self) -> str | None:
        written: str | None = getattr(self, self.runtime.key)
        return written

    @property
    def sample_folders(self) -> dict[str, str]:
        named = {"samples": self.samples, "calibration": self.calibration}
        return {key: name for key, name in named.items() if name and not is_function(name)}

    @property
    def sample_functions(self) -> list[str]:
        return [name for name in (self.samples, self.calibration) if name and is_function(name)]

    @field_validator("source")
    @classmethod
    def _names_a_function(cls, source: str) -> str:
        if not is_function(source):
            key = source.rpartition(".")[2]
            hint = f"Put a ready model under `{key}`." if key in _FILE_KEYS else "Write it as my_app.models:build."
            raise ValueError(f"'{source}' is not module:function. {hint}")
        return source

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        origins = [key for key in ("source", "zoo", "huggingface", "command") if getattr(self, key)]
        origins += [key for key in _FILE_KEYS if getattr(self, key)][bool(self.command) :]
        if not origins:
            raise ValueError(f"say where the model comes from, with {_either(ORIGIN_KEYS)}.")
        if len(origins) > 1:
            raise key_error(origins[1], f"the model already comes from `{origins[0]}`. Keep one of the two.")
        return self

    @model_validator(mode="after")
    def _keys_fit_the_origin(self) -> Self:
        taken = set(self.runtime.file_keys if self.ready_file else ())
        taken |= {"args", "shapes"} if self.exported_by_us else {"shapes"} if self.dims else set()
        particular = {key for each in _FILE_KEYS.values() for key in each.file_keys}
        for key in sorted(particular & self.model_fields_set - taken):
            if getattr(self, key):
                origins = ["source", "zoo", "huggingface"] if key in ("args", "shapes") else []
                origins += [name for name, each in _FILE_KEYS.items() if key in each.file_keys]
                raise key_error(key, f"this key goes with {_either([f'`{each}`' for each in origins])}. Remove it.")
        for key in ("keep_fp32", "memory_format"):
            if getattr(self, key) and not self.exported_by_us:
                raise key_error(key, "this key is for a model that ci_prof exports. Remove it.")
        for name in self.session.keys() & self.runtime.refused_settings.keys():
            raise key_error("session", self.runtime.refused_settings[name])
        for key in ("time_to_first_token", "prefill_rate", "decode_rate"):
            if getattr(self.gates, key) and not self.llm:
                raise key_error("gates", f"`{key}` is for a model with `llm`. Add that, or use `latency`.")
        if len(self.shapes) > MOST_SHAPES:
            raise key_error("shapes", f"at most {MOST_SHAPES} arguments can vary. Move the others to `args`.")
        for backend in self.backend or ():
            if refusal := self.runtime.why_not_on(backend):
                raise key_error("backend", refusal)
        for key in ("precision", *(["backend"] if self.runtime.files_hold_delegates else [])):
            if self.ready_file and not self.command and len(getattr(self, key) or ()) > 1:
                raise key_error(key, f"a ready file has one {key}. List each file as a model of its own.")
        return self

    @model_validator(mode="after")
    def _samples_can_be_scored(self) -> Self:
        if self.samples and not self.accuracy:
            raise key_error("samples", "say how they are scored, with `accuracy: top1`, `cosine` or another.")
        if not self.samples and (key := "accuracy" if self.accuracy else "gates" if self.gates.accuracy else None):
            raise key_error(key, "accuracy is measured on `samples`. Name a folder of them, or a function.")
        if self.samples and self.scenario:
            raise key_error("samples", "a sample is one call, and `scenario` makes several. List the model twice.")
        if self.calibration and not self.exported_by_us:
            raise key_error("calibration", "this applies only to a model that ci_prof exports. Remove this key.")
        return self

    @model_validator(mode="after")
    def _is_run_in_one_way(self) -> Self:
        ways = [key for key in ("llm", "scenario", "dims") if getattr(self, key)] + ["method"] * (len(self.method) > 1)
        if len(ways) > 1:
            raise key_error(ways[1], f"this does not go with `{ways[0]}`. List the model twice.")
        able = [
            each for each in _FILE_KEYS.values() if (each.has_methods if ways == ["method"] else each.follows_scripts)
        ]
        if ways and self.runtime not in able:
            takers = _either([each.title for each in able])
            raise key_error(ways[0], f"this key is for {takers}. `shapes` alone sizes this model's inputs.")
        if ways and (given := "outputs" if self.outputs else "inputs" if self.inputs and not self.scenario else None):
            raise key_error(given, f"these describe a single call, and `{ways[0]}` makes several. Remove them.")
        if self.exported_by_us and (ways == ["method"] or (self.llm and self.llm.prefill_method)):
            raise key_error(ways[0], "ci_prof exports one method. Export several with `command`.")
        if self.dims and {size for shape in self.dims for size in shape if isinstance(size, str)} != set(self.shapes):
            raise key_error("dims", "its names must be those of `shapes`. Give each name its sizes there.")
        return self


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
