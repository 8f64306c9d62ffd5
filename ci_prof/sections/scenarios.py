"""A model's keys `llm` and `scenario`: sequences of calls on a model that keeps state."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ci_prof.sections.values import OneOrMore, Section, Text, key_error

MOST_CALLS = 4096
MethodName = Annotated[str, Field(pattern=r"^[^\x00\n]+$")]


class LlmSection(Section):
    """A language model, whose method takes tokens and their position, and keeps its own KV cache."""

    prefill: Annotated[int, Field(ge=2, le=MOST_CALLS)] = 32
    """The tokens of the prompt."""
    decode: Annotated[int, Field(ge=1, le=MOST_CALLS)] = 32
    """The tokens that follow it, one at a time."""
    prefill_method: MethodName | None = Field(default=None, alias="prefill-method")
    """If the prompt goes to another method than `method`. The two must share their mutable buffers."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        return {} if str(data).lower() in ("true", "on", "yes") else data


class CallSection(Section):
    """One call, or several alike."""

    method: MethodName = "forward"
    name: Text | None = None
    """Names its case, in the place of the method."""
    inputs: OneOrMore[Text] = ()
    """A .npy or raw file for each tensor input. Without them, the model's own, or generated ones."""
    repeat: Annotated[int, Field(ge=1, le=MOST_CALLS)] = 1
    advance: Annotated[int, Field(ge=0)] | None = None
    """The number of a tensor input, such as a position, that grows by one with each repeat."""
    timed: bool = True
    """Each timed entry is a case. Whatever comes before it is its preparation."""

    @property
    def phase(self) -> str:
        return self.name or self.method


class ScenarioSection(Section):
    """Calls that run in order, over and over."""

    calls: Annotated[tuple[CallSection, ...], Field(min_length=1)]
    reset: MethodName = "reload"
    """What clears the state before each pass: a method, `reload` to load the methods again, or `none`."""
    shared_state: bool = Field(default=False, alias="shared-state")
    """Whether the methods were exported to share their mutable buffers."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        phases = [call.phase for call in self.calls if call.timed]
        if not phases or len(set(phases)) < len(phases):
            raise key_error("calls", "time at least one, and give each timed one a `name` of its own.")
        if sum(call.repeat for call in self.calls) > MOST_CALLS:
            raise key_error("calls", f"there are more than {MOST_CALLS:,} calls. Repeat them less.")
        if self.shared_state and self.reset == "reload":
            raise key_error("shared-state", "reloading does not clear the state that methods share. Set `reset` too.")
        return self
