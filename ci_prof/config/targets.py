"""The `targets` section."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from ci_prof import units
from ci_prof.config.private import Variable, Variables
from ci_prof.records.cases import Isa
from ci_prof.records.plan import Platform
from ci_prof.sections.values import (
    Among,
    Bytes,
    BytesOrOff,
    FormerNames,
    Isas,
    OneOrMore,
    Percent,
    PercentOrOff,
    Seconds,
    Section,
    Text,
    is_off,
    key_error,
    one_of,
)
from ci_prof.targets import KINDS
from ci_prof.targets.protocols import TargetKind

_KEYS_OF_EVERY_KIND = {"kind", "runs_on", "required", "formerly", "isa"}


def _cores(value: Any) -> str:
    return units.parse_cores(",".join(map(str, value)) if isinstance(value, list) else str(value))


def _celsius(value: Any) -> float | None:
    found = re.fullmatch(r"(\d{1,3}(?:\.\d+)?) ?°?C?", str(value))
    if not (found or is_off(value)):
        raise ValueError(f"'{value}' is not a temperature. Write degrees Celsius, such as 35, or off.")
    return float(found[1]) if found else None


Cores = Annotated[str, BeforeValidator(_cores), WithJsonSchema({"type": ["string", "integer", "array"]})]
Host = Annotated[str, BeforeValidator(units.parse_host)]
Celsius = Annotated[float | None, BeforeValidator(_celsius), WithJsonSchema({"type": ["number", "string", "boolean"]})]


class MatchSection(Section):
    """The devices of the pool."""

    model: Text | None = None
    """A glob of a phone's model, such as `Pixel 10*`, or of a machine's processor."""
    soc: Text | None = None
    """A glob of its SoC or board, such as `MT6993`."""
    isa: Annotated[Isa, one_of(Isa)] | None = None
    """The least ISA level that it must have."""


class ReadySection(Section):
    """When the device is fit to measure. On anything but a phone, the two battery keys apply only if written."""

    thermal_status: Annotated[int, Field(ge=0, le=6)] = Field(default=0, alias="thermal-status")
    """The most that counts as not throttled."""
    battery: PercentOrOff = 25
    """The least charge."""
    temperature: Celsius = 38
    """The most that the battery may have, in degrees Celsius."""


class WaitsSection(Section):
    """The limit of each wait, for one case."""

    lease: Seconds = Field(default="30min", validate_default=True)
    """For another job to let the device go."""
    ready: Seconds = Field(default="5min", validate_default=True)
    """For it to cool and charge, with the launches that had to be repeated."""
    answer: Seconds = Field(default="20s", validate_default=True)
    """For a device to answer, before it counts as hung."""
    reconnect: Seconds = Field(default="1min", validate_default=True)
    """For a lost device to come back, or an acquired one to answer."""
    acquire: Seconds = Field(default="10min", validate_default=True)
    """For each of `acquire` and `release` to end."""


class TuningSection(Section):
    """Settings for the time of a case."""

    fixed_performance: bool = Field(default=False, alias="fixed-performance")
    """Android's mode of sustainable, fixed clocks. It needs no root."""
    governor: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    """The CPU governor, such as `performance`. It needs root."""
    clocks: Annotated[Percent, Field(gt=0, le=100)] | None = None
    """Holds each cluster at the lowest clock that reaches this part of its highest. It needs root."""


class TargetSection(Section):
    """Where models run."""

    kind: Annotated[str, Among(tuple(KINDS))] = Field(
        default="local", description=" ".join(f"`{kind.name}` is {kind.about}." for kind in KINDS.values())
    )
    runs_on: OneOrMore[Text] = Field(default=(), alias="runs-on")
    """The labels of the runner that measures it in a workflow. Without them, a hosted x86 one."""
    required: bool = True
    """If false, a device that fails or never answers does not fail the check."""
    formerly: FormerNames = ()
    """The target's earlier names, whose history it keeps."""
    isa: Isas | None = None
    """Takes the place of the matrix's."""
    platform: Annotated[Platform, one_of(Platform)] | None = None
    """What the runner is built for, if not for the machine that builds. `android-arm64` builds it with the NDK."""
    vector_bits: Literal[128, 256, 512, 1024, 2048] = Field(default=512, alias="vector-bits")
    """The length of a `qemu` target's SME vectors."""
    max_time: Seconds = Field(default="10min", validate_default=True, alias="max-time")
    """How long a `qemu` target may emulate one side. Past that it leaves outputs unchecked, or else skips the case."""
    max_model: BytesOrOff = Field(default="off", validate_default=True, alias="max-model")
    """A `qemu` target skips a larger model."""
    profiles: OneOrMore[Text] = ()
    """What a `qemu` target's work is priced by: built-in profiles, or files of `ci_prof calibrate`."""
    serial: Text | None = None
    """The one phone to use."""
    remote_device: Annotated[str, BeforeValidator(units.parse_address)] | None = Field(None, alias="remote-device")
    """HOST:PORT of a phone to connect to."""
    host: OneOrMore[Host] = ()
    """USER@HOST:PORT of a machine, or its name in your ssh config. Several make a pool."""
    key_from: Variable | None = Field(default=None, alias="key-from")
    """The variable, or in a workflow the secret, with a private key's text. If it is empty, your own keys serve."""
    known_hosts_from: Variable | None = Field(default=None, alias="known-hosts-from")
    """Likewise for the machine's lines of known_hosts, as `ssh-keyscan` prints them."""
    folder: Text = "/var/tmp"
    """Where on a machine ci_prof keeps its folder. A relative path starts at the user's home there."""
    acquire: Text | None = None
    """A command that rents a device or starts a machine when a case needs one, and prints its address last."""
    release: Text | None = None
    """A command that gives it back. It runs after every `acquire`, whatever happens."""
    needs: Variables = ()
    """The variables, or in a workflow the secrets, that those two commands need. Exports do not get them."""
    match: MatchSection = Field(default_factory=MatchSection)
    """Which of the attached phones, or of the hosts, may be used."""
    cores: Cores | None = None
    """`big`, `little`, `any`, a list such as `4-7`, or a mask such as `0xf0`. A phone's default is `big`."""
    cache: Bytes = Field(default="4GB", validate_default=True)
    """The most that models and runners may take on a device."""
    ready: ReadySection = Field(default_factory=ReadySection)
    """When the device is fit to measure."""
    waits: WaitsSection = Field(default_factory=WaitsSection)
    """The limit of each wait."""
    tuning: TuningSection = Field(default_factory=TuningSection)
    """Settings that hold while a case runs."""

    @property
    def traits(self) -> TargetKind:
        return KINDS[self.kind]

    @property
    def secrets(self) -> tuple[str, ...]:
        """The variables that reaching it takes. Only a job that measures on it should have them."""
        return tuple(dict.fromkeys(filter(None, (self.key_from, self.known_hosts_from, *self.needs))))

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for name in sorted(self.model_fields_set - self.traits.keys - _KEYS_OF_EVERY_KIND):
            kinds = " or ".join(f"`kind: {kind.name}`" for kind in KINDS.values() if name in kind.keys)
            raise key_error(name.replace("_", "-"), f"this key goes with {kinds}. Set that, or remove this.")
        if self.serial and self.remote_device:
            raise key_error("remote-device", "`serial` already names the phone. Keep one of the two.")
        for name in ("release", "needs"):
            if getattr(self, name) and not self.acquire:
                raise key_error(name, "this key goes with `acquire`. Add that, or remove this.")
        if not self.traits.phone and self.tuning.fixed_performance:
            raise key_error("tuning", "only Android has a fixed-performance mode. Use `governor` or `clocks`.")
        return self
