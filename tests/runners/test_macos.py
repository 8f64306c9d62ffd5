"""What can be shown of the Mac's runners without a Mac."""

import shutil
import subprocess

import pytest

from ci_prof.measure import availability
from ci_prof.records.artifacts import PROTOCOL, RunnerFacts
from ci_prof.records.cases import Case
from ci_prof.runners import bundle, compiling
from ci_prof.runtimes.executorch import delegates, release_bundle, sdk
from ci_prof.runtimes.litert import library as litert_library
from ci_prof.runtimes.onnxruntime import library, sources
from ci_prof.targets import macos
from ci_prof.tools import compiler
from tests.rig import tools, zig
from tests.support.cli import FIXTURES, PROJECT

M4 = macos.describe((FIXTURES / "devices/m4.sysctl.txt").read_text(), "15.5", 10, zig.PLATFORM)


@pytest.mark.parametrize("runtime", ["executorch", "onnxruntime", "litert"])
def test_the_runner_links_for_macos_with_the_library_that_hides_sme(runtime, fetched, tmp_path):
    tools.require((tools.RIG / "zig.stamp").exists(), f"there is no zig: {tools.INSTALL_HINT}")
    if runtime == "executorch":
        release_bundle.compile_programs(
            zig.COMPILER, sdk.obtain(sdk.DEFAULT_VERSION, zig.PLATFORM), zig.PLATFORM, tmp_path
        )
    else:
        {"onnxruntime": library, "litert": litert_library}[runtime].RUNNER.compile_programs(
            zig.COMPILER, zig.PLATFORM, tmp_path
        )
    runner = (tmp_path / "runner").read_bytes()
    assert all(part in runner for part in (f"@rpath/{compiling.ISA_LIBRARY}".encode(), b"@loader_path\0"))
    assert b"__interpose\0" in (tmp_path / compiling.ISA_LIBRARY).read_bytes()
    assert (tmp_path / "conductor").read_bytes().startswith(b"\xcf\xfa\xed\xfe")


def test_a_macs_bundle_gets_core_ml_from_the_wheel_only_for_a_model_that_needs_it(fetched, tmp_path):
    shutil.copy(sdk.obtain(sdk.DEFAULT_VERSION, zig.PLATFORM) / "lib/libexecutorch.dylib", tmp_path)
    for program in ("runner", "conductor"):
        (tmp_path / program).write_text(program)
    bundle.seal(tmp_path, sdk.DEFAULT_VERSION, zig.PLATFORM, "none", {})
    bundles = [delegates.added_to(tmp_path, needed) for needed in (["vulkan"], ["coreml"])]
    assert [delegates.in_bundle("coreml", each) for each in bundles] == [False, True]


def test_each_level_hides_what_is_above_it_and_a_loader_that_ignores_that_is_noticed(tmp_path):
    stand_in = PROJECT / "tests/rig/stand_ins/macos"
    sources = [stand_in / "m4.cpp", compiling.SOURCES / "isa_macos.cpp"]
    compiler.find().compile([f"-I{stand_in}", f"-I{compiling.SOURCES}", *sources, f"-o{tmp_path / 'm4'}"])

    def shown(isa, dyld="honours"):
        return subprocess.run([tmp_path / "m4", "--isa", isa, "--dyld", dyld], capture_output=True, text=True).stdout

    assert shown("sme2") == "I8MM SME SME_F16F16 SME2 SME2p1 confirmed\n"
    assert shown("sme") == "I8MM SME SME_F16F16 confirmed\n"
    assert shown("neon") == "I8MM confirmed\n"
    assert shown("neon", "ignores") == "I8MM SME SME_F16F16 SME2 SME2p1 refused\n"


@pytest.mark.parametrize("runtime", ["executorch", "onnxruntime"])
def test_an_m4_runs_every_level_from_a_wheel_unless_the_bundle_is_of_an_earlier_release(runtime):
    stored = RunnerFacts(digest="", runtime=runtime, runtime_version="1", platform=zig.PLATFORM, compiler="")
    case = Case(id="m", model="m", isa="neon", runtime=runtime)
    assert availability.why_unavailable(case, M4, stored.replace(protocol=PROTOCOL)) is None
    assert "cannot hide sme2" in availability.why_unavailable(case, M4, stored)


@pytest.mark.parametrize(
    ("built", "kept"),
    [
        ("libonnxruntime.dylib libonnxruntime.1.dylib libonnxruntime.1.23.2.dylib", 2),
        ("libonnxruntime.so libonnxruntime.so.1 libonnxruntime.so.1.23.2 libonnxruntime_mlas.a", 2),
    ],
)
def test_onnx_runtimes_library_is_bundled_under_the_name_that_perf_test_asks_for(built, kept, tmp_path):
    for name in built.split():
        (tmp_path / name).touch()
    assert {path.name for path in sources.libraries_in(tmp_path)} == set(built.split()[:kept])
