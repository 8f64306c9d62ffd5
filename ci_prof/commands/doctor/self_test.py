"""`doctor --self-test`: the whole method, tried on one target with models whose results are known."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from ci_prof import __version__, runtimes, temporary
from ci_prof.commands import direct
from ci_prof.commands.doctor import expectations as judging
from ci_prof.commands.doctor.anonymity import Scrubber
from ci_prof.errors import BuildError, CiProfError
from ci_prof.pipeline import check, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.cases import Isa, rank
from ci_prof.records.comparison import CaseComparison
from ci_prof.records.plan import TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.records.self_test import Attempt, SelfTest
from ci_prof.runtimes.protocol import Runtime
from ci_prof.targets import kind_of
from ci_prof.tools.host import host_platform

# The shipped models, by how often they apply one layer. The second does a fifth more work.
LAYERS = {"steady.pte": 20, "slower.pte": 24}
# With the runs that only try something, these add up to a minute. A comparison's is that of a check.
TRYING_S, SOLO_S, COMPARING_S = 0.1, 3, 20
# Somebody is waiting, and wants to hear of a problem rather than have it waited out.
_PATIENCE_S = 20


def run(options: Options) -> SelfTest:
    target, cores = target_specs.single(options)
    waits = target.waits.replace(lease_s=_PATIENCE_S, ready_s=_PATIENCE_S, reconnect_s=0)
    waits = waits.replace(reconnect_s=target.waits.reconnect_s) if target.rental else waits
    chosen = Options(
        cores=cores, threads=options.threads[:1], budget_s=options.budget_s, use_cache=False, overtime=False
    )
    started = time.monotonic()
    with (
        kind_of(target).reached(target) as target,
        temporary.folder("self-test") as scratch,
        (scrubber := Scrubber(target)).in_progress(),
    ):
        bench = Bench(target.replace(waits=waits, even_if_set_aside=True), chosen, scratch)
        trials = tuple(_trials(bench))
    ran = [case for case in bench.cases if case.environment and case.head_runner]
    last = ran[-1] if ran else None
    where = last.environment if last else None
    result = SelfTest(
        version=__version__,
        host=host_platform(),
        environment=where.replace(serial=None) if where and where.is_phone else where,
        runners=tuple(
            dict.fromkeys(f"{runtimes.title_of(r)}, by {r.compiler}" for case in ran if (r := case.head_runner))
        ),
        cpus=last.cpus if last else (),
        conditions=last.conditions if last else None,
        trials=trials,
        notes=tuple(dict.fromkeys(note for case in ran for note in case.notes)),
        took_s=time.monotonic() - started,
    )
    return SelfTest.model_validate(scrubber.scrubbed(result.model_dump()))


@dataclass
class Bench:
    """Runs model files on the target, and keeps each result. After the first, all run on the same device of a pool."""

    target: TargetSpec
    options: Options
    scratch: Path
    cases: list[CaseComparison] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def run(self, base: Path | None, head: Path, budget_s: float, isa: Isa | None = None) -> CaseComparison:
        budget_s = min(budget_s, self.options.budget_s or budget_s)
        options = replace(self.options, budget_s=budget_s, isa=(isa,) if isa else ())
        folder = RunFolder(self.scratch / f"run{next(self._numbers)}")
        direct.prepare_files(base, head, direct.FileOptions(), options, folder, self.target)
        # These models' outputs are not in question, and a note that they went unchecked would only distract.
        plan = folder.plan()
        cases = tuple(each.replace(gates=each.gates.replace(output_tolerance_pct=None)) for each in plan.cases)
        plan.replace(cases=cases).save(folder.plan_file)
        (case,) = check.measure_and_report(folder).cases
        if case.environment and case.environment.serial:
            self.target = kind_of(self.target).on_device(self.target, case.environment.serial)
        self.cases.append(case)
        return case


def _trials(bench: Bench) -> Iterator[Attempt]:
    """Without the default runtime's runner there is nothing more to try."""
    trials = list(try_runtime(bench, runtimes.DEFAULT))
    yield from trials
    if trials[0].status != "passed":
        return
    yield judging.kernels_seen("Kernels are seen", bench.cases[0])
    for runtime in runtimes.RUNTIMES.values():
        yield from () if runtime is runtimes.DEFAULT else try_runtime(bench, runtime)

    steady, slower = map(Path(__file__).with_name, LAYERS)
    is_timed = not kind_of(bench.target).emulated
    before = bench.run(None, steady, SOLO_S) if is_timed else None
    with_itself = bench.run(steady, steady, COMPARING_S)
    name = "Lockstep agrees with a solo run"
    if before:
        yield judging.lockstep_agrees(name, with_itself, [before, bench.run(None, steady, SOLO_S)])
    else:
        yield Attempt(name=name, status="skipped", detail="An emulated target takes no times.")
    yield judging.has_verdict("A model against itself is unchanged", with_itself, "unchanged")
    yield judging.has_verdict(
        "A model with 20% more work is caught", bench.run(steady, slower, COMPARING_S), "regressed"
    )


def try_runtime(bench: Bench, runtime: Runtime) -> Iterator[Attempt]:
    """Whether its runner starts, and then each ISA level that the target has."""
    model, title = runtime.write_sample(bench.scratch), runtime.title
    name = f"{title} starts"
    try:
        first = bench.run(None, model, TRYING_S)
    except CiProfError as error:
        # Somebody with no model for it should not fail for want of its wheel.
        is_excused = runtime is not runtimes.DEFAULT and isinstance(error, BuildError)
        yield Attempt(
            name=name, status="skipped" if is_excused else "failed", detail=error.message, evidence=error.evidence
        )
        return
    yield (trial := judging.started(name, first))
    if trial.status != "passed" or first.environment is None:
        return
    if (highest := first.environment.isa) is None:
        yield Attempt(name=f"{title} at each ISA level", status="skipped", detail="This is not an Arm processor.")
        return
    for isa in (isa for isa in get_args(Isa) if rank(isa) <= rank(highest)):
        yield judging.level_took(f"{title} at {isa}", isa, bench.run(None, model, TRYING_S, isa))
