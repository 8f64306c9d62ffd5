"""Compiles a bundle's programs, and gives a bundle its own C and C++ libraries."""

import shutil
from pathlib import Path

from ci_prof import process, temporary
from ci_prof.errors import BuildError
from ci_prof.tools import glibc
from ci_prof.tools.compiler import CROSS_PLATFORM, Compiler

SOURCES = Path(__file__).parent / "native"
LOADERS = {"linux-aarch64": "ld-linux-aarch64.so.1", "linux-x86_64": "ld-linux-x86-64.so.2"}
_OF_GLIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
_SYSTEM_LIBRARIES = (*_OF_GLIBC, "libstdc++.so.6", "libgcc_s.so.1")
ISA_LIBRARY = "libci_prof_isa.dylib"
# So that the same inputs give the same bytes from any folder, and stored baselines stay comparable.
_FROM_ANY_FOLDER = f"-ffile-prefix-map={SOURCES}=native"


def add_programs(
    compiler: Compiler, workload: Path, compiling: list[str], linking: list[str], folder: Path, *, observer: bool
) -> None:
    """The runner, and perhaps the observer from beside the runtime's `workload`. What they share is compiled once."""
    shared = [workload, *(SOURCES / f"{name}.cpp" for name in ("support", "libraries", "isa"))]
    mains = [SOURCES / "runner.cpp", *([workload.with_name("observer.cpp")] if observer else [])]
    flags = [_FROM_ANY_FOLDER, f"-ffile-prefix-map={workload.parent}=native", f"-I{SOURCES}", *compiling]
    with temporary.folder("build") as scratch:
        objects = {source: scratch / f"{source.stem}.o" for source in (*shared, *mains)}
        for source, path in objects.items():
            compiler.compile([*flags, "-c", source, f"-o{path}"])
        for main in mains:
            compiler.compile([*(objects[each] for each in (main, *shared)), *linking, f"-o{folder / main.stem}"])


def add_common_parts(compiler: Compiler, platform: str, folder: Path) -> list[str]:
    """Builds the conductor, and on macOS the library that hides CPU features. Returns what a runner links for that."""
    # In two steps, since ccache keeps no program.
    with temporary.folder("build") as scratch:
        compiled = scratch / "conductor.o"
        compiler.compile([_FROM_ANY_FOLDER, "-c", SOURCES / "conductor.cpp", "-pthread", f"-o{compiled}"])
        compiler.compile([compiled, "-pthread", f"-o{folder / 'conductor'}"])
    if not platform.startswith("darwin"):
        return []
    shared = ["-dynamiclib", f"-Wl,-install_name,@rpath/{ISA_LIBRARY}"]
    compiler.compile([_FROM_ANY_FOLDER, *shared, SOURCES / "isa_macos.cpp", f"-o{folder / ISA_LIBRARY}"])
    return [str(folder / ISA_LIBRARY)]


def brings_libc(compiler: Compiler | None, platform: str, asked: bool) -> bool:
    """A cross-built bundle always does. Only those for Linux can."""
    return compiler is not None and platform in LOADERS and (asked or compiler.cross)


def add_system_libraries(compiler: Compiler, platform: str, folder: Path, loaded: Path | None = None) -> None:
    """With these, the bundle needs nothing of its target but a Linux kernel. Nor does the library that is `loaded`."""
    names = (LOADERS[platform], *_SYSTEM_LIBRARIES)
    sources = {name: Path(compiler.ask(f"-print-file-name={name}")) for name in names}
    for name, source in sources.items():
        if not (source.is_absolute() and source.is_file()):
            raise BuildError(
                f"The compiler ({compiler.version}) has no {name} to put in the bundle. Install its C and C++ "
                "libraries, or use another compiler."
            )
    if loaded and platform == CROSS_PLATFORM and (newer := glibc.newer_for(loaded, sources["libc.so.6"])):
        sources |= {name: newer / name for name in (LOADERS[platform], *_OF_GLIBC)}
    for name, source in sources.items():
        shutil.copyfile(source, folder / name)
    # Debug information can be most of their size. Without a strip, they only stay larger.
    strip = compiler.ask("-print-prog-name=strip")
    process.run([strip, "--strip-debug", *(folder / name for name in names)], timeout_s=120)
