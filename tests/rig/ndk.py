"""A stand-in for NDK r27: its Clang and lld, on CMake's Android platform, linking for pages of 4 KB.

No registry has bionic, so the C library is the cross compiler's glibc, whose loader takes the place of Android's.
"""

import shutil
from pathlib import Path

from ci_prof import files
from ci_prof.runners import compiling
from ci_prof.tools import compiler, glibc
from tests.rig import tools

LOADER = "system/bin/linker64"
DECOY_SAYS = "the phone's own library was loaded"
_DECOY = f"""
#include <cstdio>
__attribute__((constructor)) static void announce() {{ std::fputs("{DECOY_SAYS}\\n", stderr); }}
"""
_TOOLCHAIN = """
set(CMAKE_SYSTEM_NAME Android)
set(CMAKE_SYSTEM_VERSION 1)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(ANDROID TRUE)
set(CMAKE_C_COMPILER "{bin}/clang")
set(CMAKE_CXX_COMPILER "{bin}/clang++")
set(CMAKE_AR "{gcc}/bin/aarch64-conda-linux-gnu-ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "{gcc}/bin/aarch64-conda-linux-gnu-ranlib" CACHE FILEPATH "")
foreach(kind EXE SHARED)
  set(flags CMAKE_${{kind}}_LINKER_FLAGS)
  set(${{flags}} "--ld-path={lld} -pthread -Wl,-z,max-page-size=4096 ${{${{flags}}}}")
endforeach()
string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--dynamic-linker=/{loader}")
"""


def install(folder: Path, revision: str = "27.2.12479018") -> Path:
    if folder.exists():
        return folder
    gcc = Path(compiler.find_cross().argv[0]).resolve().parents[1]
    for_arm = (
        f'--target=aarch64-conda-linux-gnu --gcc-toolchain="{gcc}" --sysroot="{gcc}/aarch64-conda-linux-gnu/sysroot"'
    )
    places = {"bin": folder / "bin", "gcc": gcc, "lld": tools.program("ld.lld"), "loader": LOADER}
    with files.building(folder) as partial:
        for name, mode in (("clang", "gcc"), ("clang++", "g++")):
            script = f'#!/bin/sh\nexec "{tools.program("clang-18")}" --driver-mode={mode} {for_arm} "$@"\n'
            files.write_text(partial / "bin" / name, script)
            (partial / "bin" / name).chmod(0o755)
        files.write_text(partial / "build/cmake/android.toolchain.cmake", _TOOLCHAIN.format(**places))
        files.write_text(partial / "source.properties", f"Pkg.Desc = Android NDK\nPkg.Revision = {revision}\n")
    return folder


def with_newer_libc(root: Path) -> None:
    """LiteRT's wheel stands in for its Android library, and needs that."""
    newer = glibc.obtain(tools.LITERT_GLIBC)
    shutil.copy(newer / compiling.LOADERS["linux-aarch64"], root / LOADER)
    for library in (root / "system/lib64").glob("lib*.so.*"):
        if (newer / library.name).exists():
            shutil.copy(newer / library.name, library)


def furnish(root: Path, arm_bundle: Path) -> None:
    """Gives a phone what the stand-in's programs need, and decoys that a careless one would load."""
    libraries = root / "system/lib64"
    libraries.mkdir()
    (root / "system/arm").mkdir()
    (root / "system/arm/lib64").symlink_to("../lib64")
    shutil.copy(arm_bundle / compiling.LOADERS["linux-aarch64"], root / LOADER)
    for library in arm_bundle.glob("lib*.so.*"):
        shutil.copy(library, libraries)
    (source := libraries / "decoy.cpp").write_text(_DECOY)
    compiler.find_cross().compile(["-shared", "-fPIC", source, f"-o{libraries / 'libonnxruntime.so'}"])
    for name in ("libexecutorch.so", "libLiteRt.so", "libmine.so.1"):
        shutil.copy(libraries / "libonnxruntime.so", libraries / name)
