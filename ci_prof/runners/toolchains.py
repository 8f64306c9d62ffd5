"""The compilers of each platform, as CMake is told of them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.errors import BuildError
from ci_prof.tools import compiler
from ci_prof.tools.compiler import Compiler
from ci_prof.tools.host import host_platform

ANDROID = "android-arm64"
NO_NDK = "set ANDROID_NDK or ANDROID_NDK_HOME to an NDK to build for it."
# Its Clang 18 is the first for which XNNPACK builds SME kernels.
FIRST_NDK = 27


@dataclass(frozen=True)
class Toolchain:
    """`compiler` is None for the NDK."""

    version: str
    definitions: dict[str, str]
    compiler: Compiler | None = None


def ndk() -> Path | None:
    named = os.environ.get("ANDROID_NDK") or os.environ.get("ANDROID_NDK_HOME")
    return Path(named).expanduser().resolve() if named else None


def for_platform(platform: str) -> Toolchain:
    if platform == ANDROID:
        return _android()
    cxx = compiler.obtain(platform)
    definitions = {"CMAKE_CXX_COMPILER": ";".join(cxx.argv)}
    if platform == "darwin-arm64":
        definitions["CMAKE_OSX_ARCHITECTURES"] = "arm64"
    if platform == host_platform():
        return Toolchain(cxx.version, definitions, cxx)
    c_driver = re.sub(r"[gc]\+\+(?=[-\d.]*$)", "gcc", re.sub(r"clang\+\+(?=[-\d.]*$)", "clang", cxx.argv[0]))
    definitions["CMAKE_C_COMPILER"] = ";".join([c_driver, *cxx.argv[1:]])
    return Toolchain(
        cxx.version, definitions | {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": "aarch64"}, cxx
    )


def _android() -> Toolchain:
    if (folder := ndk()) is None:
        raise BuildError(f"Android skipped: {NO_NDK} A phone needs none without `platform: android-arm64`.")
    file = folder / "build/cmake/android.toolchain.cmake"
    if not file.is_file():
        raise BuildError(f"{folder} is no Android NDK: it lacks build/cmake/{file.name}. Fix ANDROID_NDK.")
    revision = re.search(r"Pkg.Revision\s*=\s*((\d+)\S*)", files.read_or_empty(folder / "source.properties"))
    if revision and int(revision[2]) < FIRST_NDK:
        raise BuildError(
            f"The NDK in {folder} is r{revision[2]}, whose compiler builds no SME kernels. Set ANDROID_NDK to "
            f"r{FIRST_NDK} or newer."
        )
    definitions = {"CMAKE_TOOLCHAIN_FILE": str(file), "ANDROID_ABI": "arm64-v8a", "ANDROID_PLATFORM": "android-26"}
    return Toolchain(
        f"Android NDK {revision[1] if revision else 'of no known revision'}",
        definitions | {"ANDROID_STL": "c++_static"},
    )
