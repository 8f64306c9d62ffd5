"""The kinds of value that config keys take, in the forms that people write them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    WithJsonSchema,
    create_model,
    model_validator,
)
from pydantic_core import CoreSchema, PydanticCustomError

from ci_prof import units
from ci_prof.errors import suggest
from ci_prof.records.cases import Isa

T = TypeVar("T")
S = TypeVar("S", bound="Section")


class Section(BaseModel):
    """A mapping in the config. An unknown key is an error, and a key with no value is as good as absent."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return data

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = cls.expand_short_form({} if data is None else data)
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                raise key_error(key, f"unknown key. {suggest(key, known)}")
        return {key: value for key, value in data.items() if value is not None}


class SectionOrText(Section):
    """A section whose short form is one piece of text."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": "string"}]}


def key_error(key: str, message: str) -> PydanticCustomError:
    """An error that a section's own validator pins on one of its keys."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


def is_off(value: Any) -> bool:
    return value is False or (isinstance(value, str) and value.lower() == "off")


class _AlsoAlone:
    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(core)
        return {"anyOf": [many["items"], many]}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list), _AlsoAlone()]


def one_of(*literals: Any) -> BeforeValidator:
    """Accepts the values of the Literal types in any letter case, and suggests the nearest for anything else."""
    choices = [choice for literal in literals for choice in get_args(literal)]

    def choose(value: Any) -> str:
        text = "off" if value is False else str(value).strip().lower()
        if text not in choices:
            raise ValueError(f"'{value}' is not known here. {suggest(text, choices)}")
        return text

    return BeforeValidator(choose)


@dataclass(frozen=True)
class Among:
    """As `one_of`, for names that are known only at run time."""

    names: tuple[str, ...]

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        literal: Any = Literal[self.names]
        return handler.generate_schema(Annotated[literal, one_of(literal)])


def with_keys(keys: Mapping[str, tuple[Any, Any]], *, before: str) -> Callable[[type[S]], type[S]]:
    """Adds keys to a section that follow from a table, such as the runtimes'. Each has its type and its Field."""

    def extended(section: type[S]) -> type[S]:
        if taken := keys.keys() & section.model_fields.keys():
            raise TypeError(f"{section.__name__} already has the key {', '.join(sorted(taken))}. Choose another name.")
        fields: dict[str, Any] = dict(keys)
        whole = create_model(section.__name__, __base__=section, __doc__=section.__doc__, **fields)
        own = list(section.model_fields)
        order = (*own[: own.index(before)], *keys, *own[own.index(before) :])
        whole.__pydantic_fields__ = {name: whole.model_fields[name] for name in order}
        return whole

    return extended


def _written(pattern: str, *words: str | bool) -> WithJsonSchema:
    text = {"type": "string", "pattern": rf"^\s*(\d+\.?\d*|\.\d+)\s*({pattern})\s*$"}
    return WithJsonSchema({"anyOf": [text, {"enum": list(words)}]} if words else text)


def _positive_seconds(value: Any) -> float:
    seconds = units.parse_duration_ns(value) / 1e9
    if not 0.001 <= seconds <= units.LONGEST_S:
        raise ValueError(f"'{value}' is out of range. Choose a duration from 1ms to 168h.")
    return seconds


def _fit_to_sustain(seconds: float) -> float:
    if not 1 <= seconds <= 3600:
        raise ValueError("choose a duration from 1s to 1h.")
    return seconds


def _budget(value: Any) -> float | None:
    return None if str(value).lower() == "auto" else _positive_seconds(value)


def _or_off(parse: Callable[[Any], float]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if is_off(value) else parse(value))


def _count(value: Any) -> float:
    if not str(value).isdecimal():
        raise ValueError(f"'{value}' is not a count. Write a whole number, such as 0.")
    return float(value)


_DURATION = "|".join(units.DURATION_NS)
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
FormerNames = Annotated[OneOrMore[Text], Field(max_length=10)]
IsaChoice = Literal[Isa, "native"]
Isas = Annotated[OneOrMore[Annotated[IsaChoice, one_of(IsaChoice)]], Field(min_length=1)]
Threads = Annotated[OneOrMore[Annotated[int, Field(ge=1, le=256)]], Field(min_length=1)]
Definitions = dict[Annotated[str, Field(pattern=r"^[\w.+-]+$")], bool | Annotated[str, Field(pattern=r"^[^\x00]*$")]]
Bytes = Annotated[float, BeforeValidator(units.parse_size_bytes), _written("([kKMG]i?)?B")]
Percent = Annotated[float, BeforeValidator(units.parse_percent), _written("%")]
Seconds = Annotated[float, BeforeValidator(_positive_seconds), _written(_DURATION)]
SustainedSeconds = Annotated[Seconds, AfterValidator(_fit_to_sustain)]
Budget = Annotated[float | None, BeforeValidator(_budget), _written(_DURATION, "auto")]
PercentOrOff = Annotated[float | None, _or_off(units.parse_percent), _written("%", "off", False)]
NanosecondsOrOff = Annotated[float | None, _or_off(units.parse_duration_ns), _written(_DURATION, "off", False)]
BytesOrOff = Annotated[float | None, _or_off(units.parse_size_bytes), _written("([kKMG]i?)?B", "off", False)]
RateOrOff = Annotated[float | None, _or_off(units.parse_rate), _written("(tokens)?/s", "off", False)]
CountOrOff = Annotated[
    float | None, _or_off(_count), WithJsonSchema({"anyOf": [{"type": "integer"}, {"enum": ["off", False]}]})
]
