"""Finding the C++ compiler, and compiling the runner and the conductor with it."""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import process
from ci_prof.errors import BuildError

SOURCES = Path(__file__).parent / "native"
COMPILE_TIMEOUT_S = 600
FLAGS = ("-std=c++17", "-O2", "-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED")
LIBRARIES = (
    "executorch",
    "executorch_backend_xnnpack",
    "executorch_kernels_optimized",
    "executorch_kernels_quantized",
    "executorch_etdump",
    "executorch_threadpool",
)
_REMEDY = "Install g++ or clang++ (`apt-get install g++`, or `xcode-select --install`), or name a compiler in CXX."


@dataclass(frozen=True)
class Compiler:
    argv: tuple[str, ...]
    version: str

    def compile(self, arguments: Sequence[str | Path]) -> None:
        finished = process.run([*self.argv, *FLAGS, *arguments], timeout_s=COMPILE_TIMEOUT_S)
        if not finished.ok:
            raise BuildError(
                f"The C++ compiler ({self.version}) {finished.ending} while building the runner. It must support "
                "C++17; name another one in CXX, or choose another ExecuTorch version.",
                finished.evidence,
            )


def find() -> Compiler:
    if chosen := os.environ.get("CXX", "").strip():
        argv = tuple(shlex.split(chosen))
    elif found := next(filter(None, map(shutil.which, ("c++", "g++", "clang++"))), None):
        argv = (found,)
    else:
        raise BuildError(f"There is no C++ compiler on PATH to build the runner. {_REMEDY}")
    finished = process.run([*argv, "--version"], timeout_s=60)
    if not finished.ok or not finished.stdout.strip():
        raise BuildError(f"The C++ compiler `{shlex.join(argv)}` does not run. {_REMEDY}", finished.evidence)
    return Compiler(argv, finished.stdout.strip().splitlines()[0])


def build_programs(compiler: Compiler, sdk: Path, target_platform: str, folder: Path) -> None:
    """Fill `folder` with the two programs and the libraries that they load from beside themselves."""
    apple = target_platform.startswith("darwin")
    libraries = [f"lib{name}.{'dylib' if apple else 'so'}" for name in LIBRARIES]
    for library in libraries:
        shutil.copyfile(sdk / "lib" / library, folder / library)
    # Kernels and backends register themselves, so nothing refers to their libraries. An RPATH, unlike a RUNPATH,
    # comes before LD_LIBRARY_PATH, which could hold another ExecuTorch.
    linking = ["-Wl,-rpath,@loader_path"] if apple else ["-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN"]
    includes = [sdk / "include", sdk / "include/executorch/runtime/core/portable_type/c10"]
    compiler.compile(
        [
            *(f"-isystem{include}" for include in includes),
            # So that the same inputs give the same bytes from any folder, and stored baselines stay comparable.
            f"-ffile-prefix-map={sdk}=sdk",
            f"-ffile-prefix-map={SOURCES}=native",
            SOURCES / "runner.cpp",
            SOURCES / "workload.cpp",
            *linking,
            f"-L{folder}",
            *(f"-l{name}" for name in LIBRARIES),
            "-pthread",
            f"-o{folder / 'runner'}",
        ]
    )
    compiler.compile([SOURCES / "conductor.cpp", f"-o{folder / 'conductor'}"])
