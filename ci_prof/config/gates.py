"""The `gates` section, and how its layers combine into the gates of one case."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, GetJsonSchemaHandler, field_validator
from pydantic_core import CoreSchema

from ci_prof.records.cases import AccuracyRule, BaseOutputs, Case, Gates, Precision
from ci_prof.records.metrics import DEFAULT_GATES, METRICS, Gate
from ci_prof.sections.values import (
    BytesOrOff,
    CountOrOff,
    NanosecondsOrOff,
    PercentOrOff,
    RateOrOff,
    Section,
    is_off,
    one_of,
    with_keys,
)

# Wide enough for rounding and quantisation noise, and far below the 100% or so of a wrong result.
DEFAULT_TOLERANCE_PCT: dict[Precision, float] = {
    "fp32": 0.1,
    "fp16": 5,
    "int8": 15,
    "int8-tensor": 20,
    "int8-dynamic": 10,
    "int4": 40,
    "int4-channel": 50,
}


class _GateSection(Section):
    """A percentage alone is `change`, any other quantity alone is `limit`, and `off` switches both off."""

    change: PercentOrOff = None
    """The least increase that fails."""

    @classmethod
    def expand_short_form(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return data
        if is_off(data):
            return {"change": "off", "limit": "off"}
        if cls is CountGate or isinstance(data, str):
            return {"change" if "%" in str(data) else "limit": data}
        raise ValueError(f"'{data}' has no unit. Write a percentage such as 2%, a limit with its unit, or off.")

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core), {"type": ["string", "integer"]}, {"const": False}]}


class TimeGate(_GateSection):
    floor: NanosecondsOrOff = None
    """A smaller increase never fails, whatever its percentage."""
    limit: NanosecondsOrOff = None
    """The most that head may have, whatever the base has."""


class SizeGate(_GateSection):
    floor: BytesOrOff = None
    """A smaller increase never fails, whatever its percentage."""
    limit: BytesOrOff = None
    """The most that head may have, whatever the base has."""


class CountGate(_GateSection):
    floor: CountOrOff = None
    """A smaller increase never fails."""
    limit: CountOrOff = None
    """The most that head may have, whatever the base has."""


class RateGate(_GateSection):
    limit: RateOrOff = None
    """The least that head may have, whatever the base has, such as `20/s`."""


class AccuracyGate(_GateSection):
    """A percentage alone is `change`."""

    change: PercentOrOff = None
    """The least fall that fails, in points: from 90% to 89% is `1%`."""
    limit: PercentOrOff = None
    """The least that head may have, whatever the base has."""

    @field_validator("change", "limit")
    @classmethod
    def _is_a_part(cls, percent: float | None) -> float | None:
        if percent is not None and percent > 100:
            raise ValueError("an accuracy is at most 100%.")
        return percent


_GATE_OF_UNIT = {"ns": TimeGate, "bytes": SizeGate, "count": CountGate}


@with_keys(
    {
        name: (_GATE_OF_UNIT[each.unit] | None, Field(None, description=each.about))
        for name, each in METRICS.items()
        if each.gate
    },
    before="time_to_first_token",
)
class GatesSection(Section):
    """What fails a case. Keys that are left out keep the value of the wider scope."""

    time_to_first_token: TimeGate | None = None
    """The latency of a language model's prefill."""
    prefill_rate: RateGate | None = None
    """Its tokens a second. `change` is the least fall that fails."""
    decode_rate: RateGate | None = None
    """Likewise for decode."""
    accuracy: AccuracyGate | None = None
    """On a model's `samples`. The default is a fall of 1 point, or of 5 where the base's classes are the only truth."""
    full_delegation: bool = False
    """Whether any operator outside the delegate fails, whatever the base has: a limit of 0 on `portable_operators`."""
    kernels: bool = True
    """Whether an operator that loses its SME2 or SME kernel fails."""
    outputs: PercentOrOff = None
    """How far outputs may be from the expected ones. The default follows the precision."""
    base_outputs: Annotated[BaseOutputs, one_of(BaseOutputs)] = "auto"
    """When outputs must match the base's. `auto` is when there are no reference outputs to judge them by."""


def resolve(layers: Iterable[GatesSection], case: Case, accuracy: AccuracyRule | None = None) -> Gates:
    """Each layer changes only what it names."""
    gates = Gates(metrics=DEFAULT_GATES, output_tolerance_pct=DEFAULT_TOLERANCE_PCT[case.precision])
    by_time = by_rate = Gate()
    for layer in layers:
        metrics = {name: _apply(gate, getattr(layer, name)) for name, gate in gates.metrics.items()}
        if "full_delegation" in layer.model_fields_set:
            metrics["portable_operators"] = _requiring(metrics["portable_operators"], layer.full_delegation)
        if case.tokens:
            first_token = layer.time_to_first_token if case.phase == "prefill" else None
            rate = layer.prefill_rate if case.phase == "prefill" else layer.decode_rate
            metrics["latency"] = _apply_rate(_apply(metrics["latency"], first_token), rate, case.tokens)
            by_time, by_rate = _apply(by_time, first_token), _apply_rate(by_rate, rate, case.tokens)
            metrics["latency"] = _strictest(metrics["latency"], by_time, by_rate)
        gates = gates.replace(metrics=metrics)
        if "outputs" in layer.model_fields_set:
            gates = gates.replace(output_tolerance_pct=layer.outputs)
        if "kernels" in layer.model_fields_set:
            gates = gates.replace(lost_kernels=layer.kernels)
        if "base_outputs" in layer.model_fields_set:
            gates = gates.replace(base_outputs=layer.base_outputs)
        accuracy = accuracy and _apply_accuracy(accuracy, layer.accuracy)
    return gates.replace(accuracy=accuracy)


def _requiring(gate: Gate, full_delegation: bool) -> Gate:
    """A narrower scope can take the requirement back, and keeps any other limit."""
    return gate.replace(limit=0.0 if full_delegation else gate.limit or None)


def _apply_accuracy(rule: AccuracyRule, section: AccuracyGate | None) -> AccuracyRule:
    if section and "change" in section.model_fields_set:
        rule = rule.replace(fall=section.change, fall_from_base=section.change)
    return rule.replace(limit=section.limit) if section and "limit" in section.model_fields_set else rule


def _strictest(*gates: Gate) -> Gate:
    """The gates on a prefill's time and on its rate judge one figure, and neither may loosen the other."""
    named = {
        key: [each for gate in gates if (each := getattr(gate, key)) is not None] for key in ("change_pct", "limit")
    }
    return gates[0].replace(**{key: min(values, default=None) for key, values in named.items()})


def _apply_rate(gate: Gate, section: RateGate | None, tokens: int) -> Gate:
    """A rate is a step's latency turned over, so one test judges both."""
    if section and "change" in section.model_fields_set:
        fall = section.change
        gate = gate.replace(change_pct=None if fall is None or fall >= 100 else 100 * fall / (100 - fall))
    if section and "limit" in section.model_fields_set:
        gate = gate.replace(limit=section.limit and 1e9 * tokens / section.limit)
    return gate


def _apply(gate: Gate, section: TimeGate | SizeGate | CountGate | None) -> Gate:
    if section is None:
        return gate
    named = section.model_fields_set
    return Gate(
        change_pct=section.change if "change" in named else gate.change_pct,
        floor=(section.floor or 0) if "floor" in named else gate.floor,
        limit=section.limit if "limit" in named else gate.limit,
    )
