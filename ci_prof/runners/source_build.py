"""A runner bundle from a runtime's sources, by CMake and Ninja."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_prof import cache, files, process, progress
from ci_prof.errors import BuildError
from ci_prof.records.artifacts import ARM_LINUX_PLATFORMS, BUNDLE_FILE, RUNTIME_TITLES
from ci_prof.records.cases import Isa
from ci_prof.runners import bundle, linked, programs, variants
from ci_prof.runners.sources import OUTPUT_FOLDER, Sources
from ci_prof.runners.variants import Variant
from ci_prof.tools import compiler

BUILD_TIMEOUT_S = 4 * 3600
_VARIABLES = ("CC", "CFLAGS", "CXXFLAGS", "ASMFLAGS", "LDFLAGS")
_CMAKE_FALSE = ("", "0", "OFF", "NO", "FALSE", "N")


def build(sources: Sources, variant: Variant, python: str) -> Path:
    """The cached bundle. ExecuTorch's build runs `python` to generate code, and takes headers from its torch."""
    toolchain = variants.toolchain(variant.platform)
    is_onnx = sources.runtime == "onnxruntime"
    options = (variant.onnxruntime_definitions if is_onnx else variant.definitions)(sources.definitions)
    around = [None if is_onnx else _torch_of(python), *map(os.environ.get, _VARIABLES)]
    recipe = [variant.platform, toolchain.version, toolchain.definitions, options, around]

    def fill(folder: Path) -> None:
        progress.step(f"Building {variant.name} from {RUNTIME_TITLES[sources.runtime]} {sources.version}")
        # ExecuTorch builds flatcc within its own sources, so one checkout takes one build at a time.
        checkout = cache.entry("builds", files.digest_value(str(sources.folder)))
        with cache.locked(checkout), _build_folder(sources, recipe) as tree:
            definitions = {"PYTHON_EXECUTABLE": python, **_caching(), **toolchain.definitions, **options}
            cmake = _CMake(tree, f"{variant.name} from {sources.folder}")
            about: dict[str, Any]
            if is_onnx:
                about = _compile_onnxruntime(
                    cmake, sources, variant, definitions | {"Python_EXECUTABLE": python}, folder
                )
                add_onnxruntime_programs(toolchain, variant.platform, folder)
            else:
                about = {"built_for": _lowered_to(options)}
                _compile(cmake, sources, variant, definitions)
                shutil.copytree(tree / "bundle", folder, dirs_exist_ok=True)
        if toolchain.compiler and (toolchain.compiler.cross or variant.for_phone):
            programs.add_system_libraries(toolchain.compiler, variant.platform, folder)
        provenance = {"commit": sources.revision.commit or "", "sources": sources.digest, "variant": variant.name}
        provenance |= {f"-D{name}": value for name, value in options.items()}
        bundle.seal(folder, sources.version, variant.platform, toolchain.version, provenance, **about)

    return bundle.cached(
        [
            sources.version,
            sources.digest,
            recipe,
            variant.for_phone,
            linked.fingerprint(sources.link),
            files.digest_file(Path(__file__)),
        ],
        fill,
    )


def install(built: Path, sources: Sources, variant: Variant) -> Path:
    """Copy a bundle to where Arm's profiling kit looks for it. What else is in that folder stays."""
    folder = sources.folder / OUTPUT_FOLDER / variant.name
    files.write_text(folder / ".gitignore", "*\n")
    for path in sorted(built.iterdir(), key=lambda path: path.name == BUNDLE_FILE):
        (folder / path.name).unlink(missing_ok=True)
        shutil.copy(path, folder / path.name)
    return folder


def _torch_of(python: str) -> str:
    program = "import importlib.metadata as found; print(found.version('torch'))"
    return process.run([python, "-c", program], timeout_s=60).stdout.strip()


def _lowered_to(options: dict[str, str]) -> Isa | None:
    off = [isa for isa, name in variants.SME_OPTIONS.items() if options.get(name, "ON").upper() in _CMAKE_FALSE]
    return None if "sme2" not in off else "neon" if "sme" in off else "sme"


@contextlib.contextmanager
def _build_folder(sources: Sources, recipe: object) -> Iterator[Path]:
    """It is kept for sources that stay, so that the build after an edit compiles only what changed."""
    if sources.temporary:
        with tempfile.TemporaryDirectory(prefix="ci_prof-build-") as name:
            yield Path(name).resolve()
        return
    places = [str(path) for path in (programs.SOURCES, sources.folder, *sources.delegates)]
    yield cache.entry("builds", files.digest_value([places, recipe]))


def _caching() -> dict[str, str]:
    ccache = shutil.which("ccache") or ""
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": ccache for language in ("C", "CXX")}


@dataclass(frozen=True)
class _CMake:
    """One build folder. `subject` names it in errors."""

    tree: Path
    subject: str

    def configure(self, project: Path, definitions: Mapping[str, str]) -> None:
        for tool in ("cmake", "ninja"):
            if not shutil.which(tool):
                raise BuildError(f"This build needs {tool} on PATH. Install it, as with `pip install {tool}`.")
        flags = [f"-D{name}={value}" for name, value in definitions.items()]
        needs = "Mend what it reports. The checkout needs its submodules, and the Python its build requirements."
        self._run("configuring", ["-S", project, "-B", self.tree, "-G", "Ninja", *flags], needs, ("CMake Error",))

    def make(self, *targets: str) -> None:
        self._run(
            "compiling", ["--build", self.tree, "--target", *targets], "Mend what it reports.", compiler.ERROR_CLUES
        )

    def _run(self, step: str, arguments: Sequence[str | Path], remedy: str, clues: tuple[str, ...]) -> None:
        progress.tick(step)
        # With a base folder, ccache would hand the compiler relative paths, which the prefix maps do not match.
        variables = {**os.environ, "CCACHE_BASEDIR": "", "CCACHE_NOHASHDIR": "1"}
        finished = process.run(["cmake", *arguments], timeout_s=BUILD_TIMEOUT_S, env=variables)
        if not finished.ok:
            evidence = process.from_first(clues, f"{finished.stdout}\n{finished.stderr}")
            raise BuildError(f"CMake failed while {step} {self.subject}. {remedy}", evidence)


def add_onnxruntime_programs(toolchain: variants.Toolchain, platform: str, folder: Path) -> None:
    """Our own, which are a project apart: ONNX Runtime's expects to be the outermost one."""
    with tempfile.TemporaryDirectory(prefix="ci_prof-build-") as name:
        cmake, emulable = _CMake(Path(name), "the runner"), "ON" if platform == "linux-aarch64" else "OFF"
        definitions = {
            "CMAKE_BUILD_TYPE": "Release",
            "CI_PROF_OBSERVER": emulable,
            **_caching(),
            **toolchain.definitions,
        }
        cmake.configure(programs.SOURCES / "onnxruntime", definitions)
        cmake.make("all")
        shutil.copytree(cmake.tree / "bundle", folder, dirs_exist_ok=True)


def _compile_onnxruntime(
    cmake: _CMake, sources: Sources, variant: Variant, definitions: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    cmake.configure(sources.folder / "cmake", definitions)
    cmake.make("onnxruntime", "onnxruntime_perf_test")
    library = bundle.onnxruntime_library(variant.platform)
    # A program that links it asks for it by a name with the version.
    for path in (*cmake.tree.glob(f"{library}*"), cmake.tree / "onnxruntime_perf_test"):
        if path.name.count(".") <= 2:
            shutil.copy(path, folder / path.name)
    is_absent = definitions["onnxruntime_USE_KLEIDIAI"].upper() in _CMAKE_FALSE
    return {"runtime": "onnxruntime", "kleidiai": "absent" if is_absent else bundle.kleidiai_in(folder / library)}


def _compile(cmake: _CMake, sources: Sources, variant: Variant, definitions: dict[str, str]) -> None:
    observable, tree = variant.platform in ARM_LINUX_PLATFORMS, cmake.tree
    own = {
        "CI_PROF_CHECKOUT": str(sources.folder),
        "CI_PROF_DELEGATES": ";".join(map(str, sources.delegates)),
        "CI_PROF_LINK": ";".join(map(str, sources.link)),
        "CI_PROF_OBSERVER": "ON" if observable else "OFF",
    }
    cmake.configure(programs.SOURCES, definitions | own)
    cmake.make("runner", "conductor", "executor_runner")
    if observable:
        static = any(tree.rglob("libXNNPACK.a"))
        archives, shared = (
            map(_archive_index, tree.rglob("libkleidiai*.a")),
            map(Path.read_bytes, tree.glob("bundle/*.so")),
        )
        programs.list_kernels(b"".join(archives if static else shared), tree / "kernels", static=static)
        cmake.make("observer")


def _archive_index(path: Path) -> bytes:
    """A static library's first member lists the symbols that it defines. Its size is in the member's header."""
    with path.open("rb") as stream:
        return stream.read(int(stream.read(68)[56:66] or 0))
