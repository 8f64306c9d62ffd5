"""A runner that loads its runtime's library when it starts, so that the library is no part of its build."""

import contextlib
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ci_prof import cache, files, progress, temporary
from ci_prof.errors import BuildError, InputError
from ci_prof.runners import bundle, compiling, toolchains
from ci_prof.runners.build_tree import BuildTree
from ci_prof.runners.toolchains import ANDROID, Toolchain
from ci_prof.tools import binaries, cmake
from ci_prof.tools.compiler import Compiler

MAX_LIBRARY_BYTES = 2 << 30
_IN_AN_AAR = "jni/arm64-v8a/"
_ANDROID_CXX = "libc++_shared.so"


class OwnLibrary(NamedTuple):
    library: Path
    version: str
    platform: str


@dataclass(frozen=True)
class LibraryRunner:
    """`stem` is the library's name without its ending. `native` has RUNTIME.cpp, observer.cpp and CMakeLists.txt."""

    runtime: str
    title: str
    stem: str
    native: Path

    def file_name(self, platform: str) -> str:
        return f"{self.stem}.{'dylib' if platform.startswith('darwin') else 'so'}"

    def own(self, path: Path) -> OwnLibrary:
        """The user's library, or that of an Android archive. The runner is built for whatever it was."""
        files.checked_size(path, "library")
        library = self._out_of_aar(path) if is_aar(path) else path
        if (platform := binaries.platform_of(library)) is None:
            raise InputError(f"{path} is no library for Linux, Android or macOS. Name a {self.stem}.so, or an .aar.")
        return OwnLibrary(library, f"build {files.digest_file(library)[:7]}", platform)

    def _out_of_aar(self, archive: Path) -> Path:
        name = self.file_name(ANDROID)
        found = {path.name: path for path in out_of_aar(archive, f"{re.escape(name)}|{re.escape(_ANDROID_CXX)}")}
        if name not in found:
            raise InputError(
                f"{archive} has no {_IN_AN_AAR}{name}. Name the archive that holds {self.title}'s library for "
                "64-bit Arm, and not one that only depends on it."
            )
        return found[name]

    def bundle(
        self, library: Path, version: str, platform: str, *, own_libc: bool, beside: Sequence[Path] = (), **facts: Any
    ) -> Path:
        """The cached bundle, which also gets the files `beside`. `facts` are further RunnerFacts."""
        toolchain = toolchains.for_platform(platform)
        cxx = toolchain.compiler
        brings_libc = compiling.brings_libc(cxx, platform, own_libc)
        copied = {each.name: each for each in (*beside, *library.parent.glob(_ANDROID_CXX))}
        copied[self.file_name(platform)] = library

        def fill(folder: Path) -> None:
            progress.step(f"Building the runner for {self.title} {version} on {platform}")
            if cxx:
                self.compile_programs(cxx, platform, folder)
            else:
                self.add_programs(toolchain, platform, folder)
            if cxx and brings_libc:
                compiling.add_system_libraries(cxx, platform, folder, library)
            for name, path in copied.items():
                shutil.copyfile(path, folder / name)
            bundle.seal(folder, version, platform, toolchain.version, {}, runtime=self.runtime, **facts)

        digests = {name: files.digest_file(path) for name, path in copied.items()}
        inputs = [digests, version, toolchain.version, toolchain.definitions, brings_libc]
        return bundle.cached(inputs, fill, self.native.parent)

    def compile_programs(self, compiler: Compiler, platform: str, folder: Path) -> None:
        # Exporting their own symbols lets them stand in for the C library's, for a library that is loaded later.
        on_linux = ["-rdynamic", "-Wl,--disable-new-dtags,-rpath,$ORIGIN", "-ldl", "-pthread"]
        linking = ["-Wl,-rpath,@loader_path"] if platform.startswith("darwin") else on_linux
        linking += compiling.add_common_parts(compiler, platform, folder)
        workload = self.native / f"{self.runtime}.cpp"
        compiling.add_programs(compiler, workload, [], linking, folder, observer=platform == "linux-aarch64")

    def add_programs(self, toolchain: Toolchain, platform: str, folder: Path) -> None:
        """The same through CMake, as a project apart: a runtime's own expects to be the outermost one."""
        observer = "ON" if platform == "linux-aarch64" else "OFF"
        with temporary.folder("build") as place:
            tree = BuildTree(place, self.native, "the runner", cmake.obtain(cmake.Versions()))
            tree.configure({"CMAKE_BUILD_TYPE": "Release", "CI_PROF_OBSERVER": observer} | toolchain.definitions)
            tree.make("all")
            shutil.copytree(tree.folder / "bundle", folder, dirs_exist_ok=True)


def is_aar(path: Path) -> bool:
    return path.suffix.lower() == ".aar"


def out_of_aar(archive: Path, pattern: str) -> list[Path]:
    """Cached copies of its libraries for 64-bit Arm whose names match."""
    entry = cache.entry("sdks", files.digest_value([files.digest_file(archive), pattern]))
    folder = cache.ensure(entry, lambda partial: extract_all(archive, _IN_AN_AAR, pattern, partial))
    return sorted(path for path in folder.iterdir() if re.fullmatch(pattern, path.name))


def extract_all(path: Path, within: str, pattern: str, destination: Path) -> None:
    """Copies the files in that folder of a wheel or an .aar whose names match."""
    with _opened(path) as archive:
        for member in archive.infolist():
            folder, _, name = member.filename.rpartition("/")
            if f"{folder}/" == within and re.fullmatch(pattern, name):
                _copy(archive, member, destination / name)


def extract(path: Path, pattern: str, destination: Path) -> bool:
    """Copies the first file of a wheel or an .aar whose path matches. False if there is none."""
    with _opened(path) as archive:
        if member := next((each for each in archive.infolist() if re.fullmatch(pattern, each.filename)), None):
            _copy(archive, member, destination)
    return member is not None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        if path.suffix == ".whl":
            raise BuildError(f"{path.name} is damaged ({error}). Run `pip cache purge` and try again.") from None
        raise InputError(f"{path} is cut off, or is not an Android archive ({error}). Download it again.") from None


def _copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, destination: Path) -> None:
    if member.file_size > MAX_LIBRARY_BYTES:
        raise InputError(f"{member.filename} in {archive.filename} is larger than 2 GiB. Strip it.")
    with archive.open(member) as source, destination.open("wb") as copy:
        shutil.copyfileobj(source, copy)
