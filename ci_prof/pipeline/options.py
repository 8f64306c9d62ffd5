"""What the command line can change about a run, over what the config says."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from ci_prof.config.schema import MeasureSection, PassOn, PolicyKeys
from ci_prof.costs import profiles
from ci_prof.errors import InputError
from ci_prof.records.cases import Gates
from ci_prof.records.metrics import Gate, MetricName
from ci_prof.records.plan import Computing, Measuring, PairingChoice, Policy, TargetSpec
from ci_prof.sections.values import IsaChoice
from ci_prof.targets import KINDS, kind_of


@dataclass(frozen=True)
class Options:
    config: Path | None = None
    base: str | None = None
    stored: bool = False
    suite: str | None = None
    only: tuple[str, ...] = ()
    target: str | None = None
    serial: str | None = None
    remote_device: str | None = None
    ssh: str | None = None
    cores: str | None = None
    threads: tuple[int, ...] = ()
    isa: tuple[IsaChoice, ...] = ()
    threshold_pct: float | None = None
    budget_s: float | None = None
    timeout_s: float | None = None
    max_time_s: float | None = None
    profiles: tuple[str, ...] = ()
    pairing: PairingChoice | None = None
    report_only: bool = False
    python: str | None = None
    use_cache: bool = True
    timed: bool = True
    # Whether the config's `pairs` apply, where there is no base.
    pairs: bool = False
    # Off where a model is looked at by itself.
    with_baselines: bool = True
    # Off where a run asks what a budget can resolve, and not whether a change may pass.
    overtime: bool = True
    # Off where an emulated case is run for its counts.
    computing: Computing = "to-compare"

    def gates(self, gates: Gates, *, emulated: bool = False) -> Gates:
        if self.threshold_pct is None:
            return gates
        name: MetricName = "instructions" if emulated else "latency"
        gate = gates.metrics.get(name, Gate()).replace(change_pct=self.threshold_pct)
        return gates.replace(metrics=gates.metrics | {name: gate})

    @property
    def named_kind(self) -> str | None:
        """The kind of target whose device a flag names."""
        named = [kind.name for kind in KINDS.values() if any(getattr(self, flag) for flag in kind.flags)]
        if len(named) > 1:
            raise InputError("The flags name both a phone and a machine. Keep one of the two.")
        return named[0] if named else None

    def device_for(self, target: TargetSpec) -> TargetSpec:
        if target.kind != self.named_kind:
            return target
        return kind_of(target).as_flagged(target, **{flag: getattr(self, flag) for flag in kind_of(target).flags})

    def emulator_for(self, target: TargetSpec) -> TargetSpec:
        if not kind_of(target).emulated:
            return target
        named = profiles.named(self.profiles, Path())
        return target.replace(max_time_s=self.max_time_s or target.max_time_s, profiles=named or target.profiles)

    def check_devices(self, targets: Iterable[TargetSpec]) -> None:
        """That a device which a flag names is used, and that no target lacks one."""
        placed = [self.device_for(target) for target in targets]
        if (kind := self.named_kind) and kind not in (target.kind for target in placed):
            raise InputError(
                f"A device is named, and no chosen case runs on an {kind} target. Check --target and --only."
            )
        for target in placed:
            kind_of(target).check(target)

    def selection(self) -> "Options":
        """Those that only choose among a run folder's cases and devices."""
        return Options(
            only=self.only, target=self.target, serial=self.serial, remote_device=self.remote_device, ssh=self.ssh
        )

    def measuring(self, section: MeasureSection, auto_budget_s: float, target: TargetSpec) -> Measuring:
        budget_s = self.budget_s or section.budget
        return Measuring(
            budget_s=budget_s or auto_budget_s,
            stretches=budget_s is None,
            timeout_s=self.timeout_s or section.timeout,
            pairing=self.pairing or section.pairing,
            timed=self.timed and not kind_of(target).emulated,
            reuse_counts=self.use_cache,
            overtime=self.overtime,
            emulated_samples_s=section.emulated_samples,
            computing=self.computing if self.max_time_s is None else "always",
        )

    def policy(self, config: PolicyKeys) -> Policy:
        report_only = self.report_only or config.report_only
        fail_on = sorted({*config.fail_on, *(state for state in get_args(PassOn) if state not in config.pass_on)})
        return Policy(fail_on=tuple(fail_on), report_only=report_only, false_alarm_pct=config.false_alarms)

    def arguments(self) -> tuple[str, ...]:
        """The flags that decide what is measured and how it is judged."""
        flags = {
            "--suite": self.suite,
            "--target": self.target,
            "--serial": self.serial,
            "--remote-device": self.remote_device,
            "--ssh": self.ssh,
            "--cores": self.cores,
            "--threads": ",".join(map(str, self.threads)) or None,
            "--isa": ",".join(self.isa) or None,
            "--threshold": None if self.threshold_pct is None else f"{self.threshold_pct:g}",
            "--budget": self.budget_s and f"{self.budget_s:g}s",
            "--timeout": self.timeout_s and f"{self.timeout_s:g}s",
            "--max-time": self.max_time_s and f"{self.max_time_s:g}s",
            "--pairing": self.pairing,
        }
        words = tuple(word for flag, value in flags.items() if value for word in (flag, str(value)))
        words += tuple(word for name in self.profiles for word in ("--profile", name))
        return (*words, *["--stored"] * self.stored, *["--report-only"] * self.report_only)
