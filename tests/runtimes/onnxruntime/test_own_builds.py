"""A user's onnxruntime_perf_test, by a stand-in with its documented formats, and builds from a toy checkout."""

import json
import os
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from ci_prof.errors import InputError
from ci_prof.records.artifacts import RunnerBundle
from ci_prof.records.cases import Case
from ci_prof.runtimes.onnxruntime import OnnxRuntime, library
from ci_prof.tools import compiler
from ci_prof.tools.host import host_platform
from tests.rig import tools
from tests.support import onnx_models
from tests.support.cli import FIXTURES, PROJECT, ci_prof

# Reads its peak as the real program does, and leaves the rest to the stand-in.
PEAK = """
#include <cstdlib>
#include <string>
#include <sys/resource.h>
#include <unistd.h>
int main(int, char** argv) {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  setenv("PEAK", std::to_string(usage.ru_maxrss * 1024).c_str(), 1);
  return execv(getenv("SCRIPT"), argv);
}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    onnx_models.save(folder / "m.onnx")
    shutil.copy(PROJECT / "tests/rig/stand_ins/onnxruntime_perf_test", folder)
    runner = {"path": "onnxruntime_perf_test", "runs": 20, "warmup": 2, "threads": [1, 2]}
    config = {"models": {"m": {"onnx": "m.onnx"}}, "runners": {"own": runner}}
    (folder / "ci_prof.yaml").write_text(
        json.dumps(config | {"pairs": [{"base": {"threads": 1}, "head": {"threads": 2}}]})
    )
    return folder


def check_figures(case):
    figures = {metric["name"]: (metric["base"], metric["head"]) for metric in case["metrics"]}
    assert (figures["latency"], figures["load_time"][0]) == (pytest.approx((1e6, 2e6)), 42.1e6)
    assert (case["operators"][0]["name"], case["operators"][0]["head"]) == ("MatMul", 80e3)


def test_perf_test_runs_on_the_host(project):
    check_figures(ci_prof("run", "--json", cwd=project, code=0).case)


@pytest.mark.slow
def test_perf_test_does_not_report_the_peak_memory_of_ci_prof(project):
    (project / "peak.cpp").write_text(PEAK)
    compiler.find().compile([project / "peak.cpp", f"-o{project / 'onnxruntime_perf_test'}"])
    shutil.copy(PROJECT / "tests/rig/stand_ins/onnxruntime_perf_test", project / "script.sh")
    env = {"SCRIPT": str(project / "script.sh")}
    metrics = ci_prof("run", "--json", cwd=project, env=env, code=0).case["metrics"]
    assert next(metric["head"] for metric in metrics if metric["name"] == "peak_memory") < 20e6


def test_perf_test_runs_on_a_phone(project, lab):
    script = project / "onnxruntime_perf_test"
    script.write_text(script.read_text().replace("/bin/sh", "/system/bin/sh"))
    arguments = ("run", "--json", "--serial", lab.phone().serial)
    check_figures(ci_prof(*arguments, cwd=project, lab=lab, code=0).case)


def test_a_library_of_the_users_is_loaded(project, fetched):
    shutil.copy(library.library_of(library.DEFAULT_VERSION, host_platform()), project / "mine.so")
    case = ci_prof(
        "compare", "m.onnx", "m.onnx", "--onnxruntime", "mine.so", "--budget", "0.1", "--json", cwd=project, code=0
    ).case
    assert case["head_runner"]["runtime_version"].startswith("build ")


def test_build_makes_kleidiai_on_and_off_and_an_old_release_cannot_switch(ndk, tmp_path):
    checkout = shutil.copytree(FIXTURES / "onnxruntime", tmp_path / "onnx runtime")
    env = {"PATH": f"{tools.program('ccache').parent}{os.pathsep}{os.environ['PATH']}"}
    env |= {"ONNXRUNTIME_DIR": str(checkout), "ANDROID_NDK": str(ndk)}
    ci_prof("build", "--platform", "android-arm64", cwd=tmp_path, env=env, code=0)
    on, off = sorted((checkout / "cmake-out").iterdir())
    for folder, setting in ((on, b"KleidiAI ON"), (off, b"KleidiAI OFF")):
        assert setting in (folder / "libonnxruntime.so").read_bytes()
        assert (folder / "onnxruntime_perf_test").exists()
    with (on / "libonnxruntime.so").open("rb") as stream:
        assert {segment["p_align"] for segment in ELFFile(stream).iter_segments("PT_LOAD")} == {16384}
    without = Case(id="m", model="m", runtime="onnxruntime", kleidiai=False)
    OnnxRuntime().check_built_for(without, RunnerBundle.load(off / "bundle.json").facts)
    with pytest.raises(InputError, match=r"before 1\.25"):
        OnnxRuntime().check_built_for(without, RunnerBundle.load(on / "bundle.json").facts)

    (tmp_path / "ci_prof.yaml").write_text(
        "models: {m: 'onnx:m.onnx'}\nonnxruntime: {cmake: {KLEIDIAI_UNSUPPORTED: on}}"
    )
    ignored = ci_prof("build", "--platform", "android-arm64", cwd=tmp_path, env=env, code=3)
    assert "ignored onnxruntime_USE_KLEIDIAI=ON" in ignored.stderr
