"""All that is particular to a runtime. To add one, implement protocol.Runtime and list it here."""

from pathlib import Path

from ci_prof.errors import InputError
from ci_prof.records.artifacts import RunnerFacts
from ci_prof.runtimes.executorch import ExecuTorch
from ci_prof.runtimes.litert import LiteRt
from ci_prof.runtimes.onnxruntime import OnnxRuntime
from ci_prof.runtimes.protocol import Runtime, table_of

# It runs the models that ci_prof exports, and any file whose ending no other claims.
DEFAULT = ExecuTorch()
RUNTIMES: dict[str, Runtime] = table_of(DEFAULT, OnnxRuntime(), LiteRt())
PROGRAMS = {each.program.name: each.program for each in RUNTIMES.values() if each.program}


def named(name: str) -> Runtime:
    if name not in RUNTIMES:
        raise InputError(f"This ci_prof has no runtime '{name}'. Upgrade it.")
    return RUNTIMES[name]


def of_file(path: Path) -> Runtime:
    return next((each for each in RUNTIMES.values() if path.suffix.lower() in each.endings), DEFAULT)


def title_of(runner: RunnerFacts) -> str:
    own = RUNTIMES[runner.runtime].title if runner.runtime in RUNTIMES else runner.runtime
    return f"{own if runner.program == 'runner' else runner.program} {runner.runtime_version}"
