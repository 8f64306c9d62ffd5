"""The builds that can be made from a runtime's sources: their names, toolchains and CMake definitions."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_prof.errors import BuildError
from ci_prof.records.cases import Isa, Runtime, rank
from ci_prof.tools import compiler
from ci_prof.tools.compiler import Compiler
from ci_prof.tools.host import host_platform

ANDROID = "android-arm64"
NO_NDK = "set ANDROID_NDK or ANDROID_NDK_HOME to an NDK to build for it."
# Arm's profiling kit gives the first two these names under cmake-out/, and its configs refer to them.
_FOLDERS = {"darwin-arm64": "mac-arm64", ANDROID: "android-arm64-v9a", "linux-aarch64": "linux-arm64"}
_ON = (
    "BUILD_EXECUTOR_RUNNER", "BUILD_XNNPACK", "XNNPACK_ENABLE_KLEIDI", "BUILD_KERNELS_OPTIMIZED",
    "BUILD_KERNELS_QUANTIZED", "BUILD_KERNELS_LLM", "BUILD_DEVTOOLS", "ENABLE_EVENT_TRACER", "ENABLE_LOGGING",
    "BUILD_EXTENSION_DATA_LOADER", "BUILD_EXTENSION_FLAT_TENSOR", "BUILD_EXTENSION_NAMED_DATA_MAP",
    "BUILD_EXTENSION_MODULE", "BUILD_EXTENSION_TENSOR", "BUILD_EXTENSION_EVALUE_UTIL", "BUILD_EXTENSION_RUNNER_UTIL",
)  # fmt: skip
SME_OPTIONS: dict[Isa, str] = {"sme2": "XNNPACK_ENABLE_ARM_SME2", "sme": "XNNPACK_ENABLE_ARM_SME"}
# The least at which XNNPACK names its kernels.
_LOG_LEVEL = "4"


@dataclass(frozen=True)
class Variant:
    """`isa` is the highest level to build kernels for. A `logging` build is for reading XNNPACK's log, not timing."""

    platform: str
    isa: Isa = "sme2"
    logging: bool = False
    for_phone: bool = False
    # For ONNX Runtime, whose builds differ in nothing else.
    kleidiai: bool = True

    @property
    def name(self) -> str:
        level = {"sme2": "", "sme": "-sme1", "neon": "-sme2-off"}[self.isa] + ("" if self.kleidiai else "-kleidiai-off")
        return f"{_FOLDERS.get(self.platform, self.platform)}{level}{'-xnnlog' if self.logging else ''}"

    def definitions(self, users: Mapping[str, str]) -> dict[str, str]:
        """The user's come over the defaults, and under those that make the variant what its name says."""
        arm = self.platform in _FOLDERS
        defaults = {"CMAKE_BUILD_TYPE": "Release", **{f"EXECUTORCH_{name}": "ON" for name in _ON}}
        defaults |= dict.fromkeys(SME_OPTIONS.values(), "ON") if arm else {"EXECUTORCH_XNNPACK_ENABLE_KLEIDI": "OFF"}
        # With SME2 alone off, XNNPACK would use the same matrix unit through its SME1 kernels.
        own = {option: "OFF" for level, option in SME_OPTIONS.items() if rank(level) > rank(self.isa)}
        return {**defaults, **users, **own, "EXECUTORCH_XNNPACK_LOG_LEVEL": _LOG_LEVEL if self.logging else "0"}

    def onnxruntime_definitions(self, users: Mapping[str, str]) -> dict[str, str]:
        """The unit tests' option is what defines onnxruntime_perf_test. Only that and the library are compiled."""
        defaults = {
            "CMAKE_BUILD_TYPE": "Release",
            "onnxruntime_BUILD_SHARED_LIB": "ON",
            "onnxruntime_BUILD_UNIT_TESTS": "ON",
        }
        defaults |= {"onnxruntime_CROSS_COMPILING": "ON"} if self.platform != host_platform() else {}
        defaults |= {"ANDROID_PLATFORM": "android-27"} if self.platform == ANDROID else {}
        kleidiai = "ON" if self.kleidiai and self.platform in _FOLDERS else "OFF"
        return {**defaults, **users, "onnxruntime_USE_KLEIDIAI": kleidiai, "onnxruntime_USE_TELEMETRY": "OFF"}


def for_case(platform: str, isa: Isa | None, *, for_phone: bool = False) -> Variant:
    """On macOS a runner cannot hide CPU features, so each level is a build of its own."""
    return Variant(platform, isa if isa and platform == "darwin-arm64" else "sme2", for_phone=for_phone)


def all_of(runtime: Runtime, platform: str, *, logging: bool) -> list[Variant]:
    if runtime == "onnxruntime":
        return [Variant(platform, kleidiai=on) for on in (True, False)[: 1 + (platform in _FOLDERS)]]
    levels: tuple[Isa, ...] = ("sme2", "neon") if platform in _FOLDERS else ("sme2",)
    return [Variant(platform, isa, logs) for logs in (False, True)[: 1 + logging] for isa in levels]


@dataclass(frozen=True)
class Toolchain:
    """`compiler` is None for the NDK."""

    version: str
    definitions: dict[str, str]
    compiler: Compiler | None = None


def ndk() -> Path | None:
    named = os.environ.get("ANDROID_NDK") or os.environ.get("ANDROID_NDK_HOME")
    return Path(named).expanduser().resolve() if named else None


def toolchain(platform: str) -> Toolchain:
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
        raise BuildError(f"Android skipped: {NO_NDK}")
    file = folder / "build/cmake/android.toolchain.cmake"
    if not file.is_file():
        raise BuildError(f"{folder} is no Android NDK: it lacks build/cmake/{file.name}. Mend ANDROID_NDK.")
    properties = folder / "source.properties"
    revision = re.search(r"Pkg.Revision\s*=\s*(\S+)", properties.read_text() if properties.is_file() else "")
    definitions = {"CMAKE_TOOLCHAIN_FILE": str(file), "ANDROID_ABI": "arm64-v8a", "ANDROID_PLATFORM": "android-26"}
    return Toolchain(
        f"Android NDK {revision[1] if revision else 'of no known revision'}",
        definitions | {"ANDROID_STL": "c++_static"},
    )
