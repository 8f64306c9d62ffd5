"""What a delegate other than XNNPACK adds to measuring: finding its placement, and never timing a software GPU."""

import dataclasses
import time
from collections.abc import Callable, Mapping

from ci_prof import progress, temporary
from ci_prof.errors import ToolError
from ci_prof.launching import calls
from ci_prof.launching.conductor import Conductor
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Turn
from ci_prof.measure import correctness
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.probe import Probe, probe
from ci_prof.measure.side_folders import SideFolders
from ci_prof.models.outputs import Output
from ci_prof.records.cases import SideName
from ci_prof.records.placement import Placement, Untimed
from ci_prof.records.results import CaseResult
from ci_prof.runtimes.protocol import Delegate
from ci_prof.targets import kind_of
from ci_prof.tools import lavapipe

Folders = Mapping[SideName, SideFolders]
_ONE_INFERENCE = Turn(keep_count=1)


def measure(case_run: CaseRun, folders: Folders, as_usual: Callable[[CaseRun, Folders], CaseResult]) -> CaseResult:
    """`as_usual` times or observes the case. For models that have no such delegate, it is all that happens."""
    if not any(own.artifact.facts.backends for own in folders.values()):
        return as_usual(case_run, folders)
    # Head first, so that a fault of both sides is told as head's.
    sides = {name: case_run.stage(name, folders[name]) for name in sorted(folders, reverse=True)}
    on_vulkan = tuple(name for name, own in folders.items() if _uses_vulkan(own))
    gpus = _gpus(case_run, sides[on_vulkan[-1]]) if on_vulkan else {}
    if not gpus and _needs_a_stand_in(case_run, folders):
        variables = lavapipe.obtain()
        sides |= {name: dataclasses.replace(sides[name], variables=variables) for name in on_vulkan}
        if not (gpus := _gpus(case_run, sides[on_vulkan[-1]])):
            raise ToolError("This machine has no GPU, and the software one does not start. Install a Vulkan driver.")
    software = None if "hardware" in gpus else gpus.get("software")
    for name in on_vulkan if software else ():
        sides[name] = _with_settings(sides[name], folders[name].runtime.software_gpu_settings)

    placements = {name: _placement(case_run, side, folders[name]) for name, side in sides.items()}
    if software:
        untimed = Untimed(why="software-gpu", name=software, sides=on_vulkan)
        result = _outputs_alone(case_run, sides, folders).replace(untimed=untimed)
    else:
        result = as_usual(case_run, folders)
    for name, own in result.sides.items():
        if placement := placements[name]:
            result = result.replace(**{name: own.replace(model=own.model.placed(placement))})
    return result


def _with_settings(side: Side, settings: Mapping[str, str]) -> Side:
    return dataclasses.replace(side, settings={**side.settings, **settings})


def _uses_vulkan(folders: SideFolders) -> bool:
    return any(each.uses_vulkan for each in _delegates(folders))


def _delegates(folders: SideFolders) -> list[Delegate]:
    return [folders.runtime.delegate(backend) for backend in folders.artifact.facts.backends]


def _needs_a_stand_in(case_run: CaseRun, folders: Folders) -> bool:
    """Whether to fetch a software GPU, where Vulkan lists no device."""
    kind = kind_of(case_run.planned.target)
    needs_gpu = any(each.uses_vulkan and not each.may_be_npu for own in folders.values() for each in _delegates(own))
    return needs_gpu and not (kind.remote or kind.emulated) and lavapipe.may_stand_in()


def _gpus(case_run: CaseRun, side: Side) -> dict[str, str]:
    """The name of the first "hardware" one and of the first "software" one. native/gpus.h describes the lines."""
    listed = case_run.session.run([*side.command("runner"), "--gpus"], case_run.patience_s).stdout
    devices = [line.partition(" ") for line in listed.splitlines()]
    return {kind: name for kind, _, name in reversed(devices) if kind in ("hardware", "software")}


def _placement(case_run: CaseRun, side: Side, folders: SideFolders) -> Placement | None:
    """That of a model whose files do not hold it."""
    facts = folders.artifact.facts
    if facts.placement or not facts.backends:
        return None
    progress.tick(f"placing {side.name}")
    with temporary.folder("trace") as scratch:
        trace = scratch / f"{side.name}{folders.runtime.trace_ending}"

        def traced(own: Side) -> tuple[None, None]:
            _launch(case_run, own, "trace")
            case_run.session.take(f"{own.name}.trace", trace)
            return None, None

        probe(_with_settings(side, folders.runtime.placing_settings), folders, traced)
        return folders.runtime.read_placement(trace, facts.backends[0], folders.model_folder)


def _outputs_alone(case_run: CaseRun, sides: Mapping[SideName, Side], folders: Folders) -> CaseResult:
    def run(side: Side) -> tuple[list[Output], None]:
        _launch(case_run, side, "outputs")
        return calls.take(case_run.session, f"{side.name}.outputs"), None

    started = time.monotonic()
    probes: dict[SideName, Probe] = {name: probe(side, folders[name], run)[0] for name, side in sides.items()}
    base = probes["base"].result if "base" in probes else None
    result = CaseResult(case=case_run.planned.case, base=base, head=probes["head"].result)
    return correctness.examined(result, case_run, probes).replace(measuring_s=time.monotonic() - started)


def _launch(case_run: CaseRun, side: Side, save: str) -> None:
    Conductor(case_run.session, side, case_run.patience_s).launch([side], Turn(), _ONE_INFERENCE, [0], save=save)
