"""From a target's name to its part of a plan, and from that to the target itself."""

from ci_prof.config.schema import Config, TargetSection
from ci_prof.errors import InputError, suggest
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import Target
from ci_prof.tools.host import host_platform

# They exist whether or not a config lists them.
BUILT_IN = {"local": TargetSection(), "qemu": TargetSection(kind="qemu")}


def spec(name: str, config: Config | None) -> TargetSpec:
    known = BUILT_IN | (config.targets if config else {})
    if name not in known:
        raise InputError(f"There is no target '{name}'{'' if config else ' without a config'}. {suggest(name, known)}")
    section = known[name]
    platform = "linux-aarch64" if section.kind == "qemu" else section.platform
    return TargetSpec(kind=section.kind, runs_on=section.runs_on, platform=platform, vector_bits=section.vector_bits)


def platform_of(target: TargetSpec) -> str:
    return target.platform or host_platform()


def connect(target: TargetSpec) -> Target:
    # Imported here, since `build` needs the rest of this module and is expected to be quick.
    from ci_prof.targets.local import LocalTarget
    from ci_prof.targets.qemu import QemuTarget

    return QemuTarget(target.vector_bits) if target.emulated else LocalTarget()
