"""From a target's name to its part of a plan."""

import os
from pathlib import Path

from ci_prof.config import loader
from ci_prof.config.schema import Config
from ci_prof.config.targets import TargetSection
from ci_prof.errors import InputError, suggest
from ci_prof.pipeline.options import Options
from ci_prof.records.devices import Access, Match, Readiness, Rental, Tuning, Waits
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import KINDS

# They exist whether or not a config lists them.
BUILT_IN = {name: TargetSection(kind=name) for name in KINDS}


def chosen(options: Options, config: Config | None) -> str | None:
    """Naming a device chooses the built-in target of its kind, unless the config has targets of that kind."""
    return options.target or (None if of_named_kind(options, config) else options.named_kind)


def of_named_kind(options: Options, config: Config | None) -> list[str]:
    """The config's targets that the device which a flag names would serve."""
    return [name for name, section in (config.targets if config else {}).items() if section.kind == options.named_kind]


def spec(name: str, config: Config | None, options: Options) -> TargetSpec:
    known = BUILT_IN | (config.targets if config else {})
    if name not in known:
        raise InputError(f"There is no target '{name}'{'' if config else ' without a config'}. {suggest(name, known)}")
    section = known[name]
    ready, waits, tuning = section.ready, section.waits, section.tuning
    # A developer's laptop should not wait for its charger.
    written = {"battery", "temperature"} if section.traits.phone else ready.model_fields_set
    planned = TargetSpec(
        kind=section.kind,
        runs_on=section.runs_on,
        required=section.required,
        platform=section.traits.fixed_platform or section.platform,
        vector_bits=section.vector_bits,
        max_model_bytes=section.max_model if "max_model" in section.traits.keys else None,
        max_time_s=section.max_time if "max_time" in section.traits.keys else None,
        serial=section.serial,
        remote=section.remote_device,
        access=Access(
            hosts=tuple(dict.fromkeys(section.host)),
            folder=section.folder,
            key_from=section.key_from,
            known_hosts_from=section.known_hosts_from,
        ),
        rental=_rental(section, options),
        match=Match(**section.match.model_dump()),
        cache_bytes=section.cache,
        ready=Readiness(
            thermal_status=ready.thermal_status,
            battery_pct=ready.battery if "battery" in written else None,
            battery_c=ready.temperature if "temperature" in written else None,
        ),
        waits=Waits(
            lease_s=waits.lease,
            ready_s=waits.ready,
            answer_s=waits.answer,
            reconnect_s=waits.reconnect,
            acquire_s=waits.acquire,
        ),
        tuning=Tuning(fixed_performance=tuning.fixed_performance, governor=tuning.governor, clocks_pct=tuning.clocks),
    )
    return options.device_for(planned)


def _rental(section: TargetSection, options: Options) -> Rental | None:
    if not section.acquire:
        return None
    config_file = options.config or loader.find(Path.cwd())
    folder = os.path.relpath(config_file.parent.resolve()) if config_file else "."
    return Rental(acquire=section.acquire, release=section.release, needs=section.needs, folder=folder)


def single(options: Options) -> tuple[TargetSpec, str | None]:
    """The one target that a trial is to run on, and its `cores`. Without a name, it is this machine."""
    found = options.config or loader.find(Path.cwd())
    config = loader.load(loader.locate(found)) if found else None
    sections = config.targets if config else {}
    name = chosen(options, config) or (*of_named_kind(options, config), "local")[0]
    target = spec(name, config, options)
    options.check_devices([target])
    return target, options.cores or (sections[name].cores if name in sections else None)
