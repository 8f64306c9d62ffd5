"""A checkout of ONNX Runtime, and its build."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_prof import progress
from ci_prof.errors import BuildError
from ci_prof.runners import toolchains, variants
from ci_prof.runners.build_tree import BuildTree
from ci_prof.runners.sources import Compiled, Sources
from ci_prof.runners.variants import BuildVariant
from ci_prof.runtimes.onnxruntime import library
from ci_prof.tools.host import host_platform

# Our runner opens the first. onnxruntime_perf_test asks for the one with the major version.
_LIBRARY = re.compile(r"libonnxruntime(\.so(\.\d+)?|(\.\d+)?\.dylib)")


@dataclass(frozen=True)
class OnnxRuntimeSources(Sources):
    title = "ONNX Runtime"
    # It has KleidiAI.
    first_release = (1, 22)
    version_file = "VERSION_NUMBER"

    @property
    def own_project(self) -> Path:
        return self.folder / "cmake"

    def variants(self, platform: str, *, logging: bool) -> list[BuildVariant]:
        usual = BuildVariant(platform)
        return [usual, BuildVariant(platform, kleidiai=False)] if usual.is_arm else [usual]

    def options(self, variant: BuildVariant) -> dict[str, str]:
        defaults = {
            "CMAKE_BUILD_TYPE": "Release",
            "onnxruntime_BUILD_SHARED_LIB": "ON",
            # This is what defines onnxruntime_perf_test. Only that and the library are compiled.
            "onnxruntime_BUILD_UNIT_TESTS": "ON",
            # As its build.py does. It takes effect on Arm Linux alone.
            "onnxruntime_USE_SVE": "ON",
        }
        if variant.platform != host_platform():
            defaults["onnxruntime_CROSS_COMPILING"] = "ON"
        if variant.platform == toolchains.ANDROID:
            defaults["ANDROID_PLATFORM"] = "android-27"
            # This is not our project, so only CMake's own variables reach its linker.
            for kind in ("EXE", "SHARED"):
                defaults[f"CMAKE_{kind}_LINKER_FLAGS"] = "-Wl,-z,max-page-size=16384"
        kleidiai = "ON" if variant.kleidiai and variant.is_arm else "OFF"
        return defaults | self.definitions | {"onnxruntime_USE_KLEIDIAI": kleidiai, "onnxruntime_USE_TELEMETRY": "OFF"}

    def compile(self, tree: BuildTree, variant: BuildVariant, definitions: dict[str, str], folder: Path) -> Compiled:
        tree.configure(definitions | {"Python_EXECUTABLE": definitions["PYTHON_EXECUTABLE"]})
        _confirm_mlas(tree, definitions)
        tree.make("onnxruntime", "onnxruntime_perf_test")
        for path in (*libraries_in(tree.folder), tree.folder / "onnxruntime_perf_test"):
            shutil.copy(path, folder / path.name)
        library.RUNNER.add_programs(toolchains.for_platform(variant.platform), variant.platform, folder)
        has_kleidiai = variants.is_on(definitions["onnxruntime_USE_KLEIDIAI"])
        kleidiai = (
            library.kleidiai_in(folder / library.RUNNER.file_name(variant.platform)) if has_kleidiai else "absent"
        )
        return Compiled({"runtime": "onnxruntime", "kleidiai": kleidiai}, {})


def libraries_in(build_folder: Path) -> list[Path]:
    return sorted(path for path in build_folder.iterdir() if _LIBRARY.fullmatch(path.name))


def _confirm_mlas(tree: BuildTree, options: Mapping[str, str]) -> None:
    """Fails unless ONNX Runtime's kernel library has KleidiAI exactly if the options ask for it."""
    macros = tree.macros(lambda file: "/mlas/" in file)
    if macros is None:
        progress.warn(f"The compile commands of {tree.subject} do not show whether it has KleidiAI.")
    elif ("USE_KLEIDIAI" in macros) != variants.is_on(options["onnxruntime_USE_KLEIDIAI"]):
        raise BuildError(
            f"ONNX Runtime ignored onnxruntime_USE_KLEIDIAI={options['onnxruntime_USE_KLEIDIAI']} in {tree.subject}. "
            "Use newer sources, or a newer compiler."
        )
