"""Measures one case from start to end. A side that fails yields its failure, and no numbers."""

import dataclasses
import re
import time
from collections.abc import Mapping, Sequence

from ci_prof import files, process, progress
from ci_prof.launching.failures import SideError
from ci_prof.measure import correctness, delegated, emulating, own_runner, stock_runner
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.probe import Probe, probe
from ci_prof.measure.side_folders import SideFolders
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.results import CaseResult, SideResult, Skip
from ci_prof.records.run_folder import SYSTEM_LOG_FILE
from ci_prof.traces import locating
from ci_prof.traces.locating import S
from ci_prof.units import format_quantity

# The log also holds the crashes of whatever else runs on a phone.
_ABOUT_THE_RUNNER = re.compile(r"\b(runner|observer|ld-linux|ExecuTorch|XNNPACK)\b")


def measure(case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    timed = case_run.planned.measuring.timed
    try:
        if any(own.procedure for own in folders.values()):
            result = stock_runner.measure(case_run, folders)
        else:
            result = delegated.measure(case_run, folders, own_runner.measure if timed else _only_observe)
        return result.replace(**{name: _located(getattr(result, name), own) for name, own in folders.items()})
    except emulating.TooSlowError:
        limit = format_quantity((case_run.planned.target.max_time_s or 0) * 1e9, "ns")
        reason = f"it is too large to emulate: counting it takes more than the target's `max-time` of {limit}"
        return CaseResult(case=case_run.planned.case, skip=Skip(state="too-large", reason=reason))
    except SideError as failure:
        endings = {own.runtime.trace_ending for own in folders.values()}
        for trace in [path for ending in endings for path in case_run.folder.glob(f"*{ending}")]:
            trace.unlink()
        failed = Failure.of(failure.error)
        if log := case_run.session.system_log():
            files.write_text(case_run.folder / SYSTEM_LOG_FILE, log + "\n")
            reason = process.tail("\n".join(filter(_ABOUT_THE_RUNNER.search, log.splitlines())), 8)
            failed = failed.replace(evidence=f"{failed.evidence}\n{reason}".strip())
        if failure.side == "head":
            return CaseResult(case=case_run.planned.case, head_failure=failed)
        # Head's own figures and outputs are still worth having, and its limits still apply.
        return measure(case_run, {"head": folders["head"]}).replace(base_failure=failed)


def _located(side: SideResult, folders: SideFolders) -> SideResult:
    model, seen = folders.model_folder / folders.runtime.model_file, side.observation

    def described(sites: Sequence[S]) -> tuple[S, ...]:
        if not sites:
            return ()
        source_map = folders.runtime.source_map(folders.model_folder, sites)
        traits = folders.runtime.traits(sites, model, folders.artifact.method)
        return locating.with_traits(locating.located(sites, source_map), traits)

    return side.replace(
        model=folders.runtime.as_it_ran(side.model, side.operators or (seen.nodes if seen else ())),
        operators=described(side.operators),
        observation=seen and seen.replace(nodes=described(seen.nodes)),
    )


def _only_observe(case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    started = time.monotonic()
    if case_run.session.environment.emulated:
        probes, unchecked = emulating.observe(case_run, folders)
    else:
        probes = {name: _observed(case_run, name, folders[name]) for name in sorted(folders, reverse=True)}
        unchecked = None
    observed = CaseResult(
        case=case_run.planned.case,
        base=probes["base"].result if "base" in probes else None,
        head=probes["head"].result,
        unchecked=unchecked,
        measuring_s=time.monotonic() - started,
    )
    return correctness.examined(observed, case_run, probes)


def _observed(case_run: CaseRun, name: SideName, folders: SideFolders) -> Probe:
    progress.tick(f"observing {name}")
    probed, observation = probe(case_run.stage(name, folders), folders, case_run.observer.observe)
    return dataclasses.replace(probed, result=probed.result.replace(observation=observation))
