"""Where models run. To add a kind of target, implement protocols.TargetKind and list it here."""

from ci_prof.errors import InputError
from ci_prof.naming import by_name
from ci_prof.records.plan import TargetSpec
from ci_prof.targets.adb import AdbKind
from ci_prof.targets.local import LocalKind
from ci_prof.targets.protocols import Target, TargetKind
from ci_prof.targets.qemu import QemuKind
from ci_prof.targets.ssh import SshKind

KINDS: dict[str, TargetKind] = by_name(LocalKind(), QemuKind(), AdbKind(), SshKind())


def kind_of(spec: TargetSpec) -> TargetKind:
    if spec.kind not in KINDS:
        raise InputError(f"This ci_prof has no kind of target '{spec.kind}'. Upgrade it.")
    return KINDS[spec.kind]


def connect(spec: TargetSpec) -> Target:
    return kind_of(spec).connect(spec)


def platform_of(spec: TargetSpec, *, from_sources: bool = False) -> str:
    return spec.platform or kind_of(spec).platform(spec, from_sources=from_sources)


def needs_own_libc(spec: TargetSpec) -> bool:
    """A target that names its platform may be another machine than the one that builds, with an older glibc."""
    return kind_of(spec).remote or spec.platform is not None
