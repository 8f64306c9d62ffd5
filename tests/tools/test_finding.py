import shlex

import pytest

from ci_prof.errors import BuildError, ToolError
from ci_prof.tools import cmake, compiler, conda, qemu
from tests.support.cli import ci_prof


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "cache"))


def pretend_qemu(folder, version, options="-plugin"):
    path = folder / "qemu-aarch64"
    path.write_text(f'#!/bin/sh\n[ "$1" = -version ] && echo "qemu-aarch64 version {version}" || echo "{options}"\n')
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("version", "options", "problem"),
    [("7.2.9 (Debian 1:7.2)", "-plugin", "is QEMU 7.2.9, and SME2 needs 10.1"), ("10.1.0", "-cpu", "without plugins")],
)
def test_a_named_qemu_that_will_not_do_is_an_error(version, options, problem, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_PROF_QEMU", pretend_qemu(tmp_path, version, options))
    with pytest.raises(ToolError, match=problem):
        qemu.obtain()


def test_a_new_qemu_on_the_path_is_used_and_an_old_one_is_passed_over(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    path = pretend_qemu(tmp_path, "11.0.1")
    assert qemu.obtain() == qemu.Qemu(path, "11.0.1")
    pretend_qemu(tmp_path, "10.0.5")
    with pytest.raises(ToolError, match=r"is QEMU 10\.0\.5.*ci_prof fetches one"):
        qemu.find()


def test_a_failed_fetch_names_the_remedy_and_leaves_nothing(empty_cache, tmp_path):
    with pytest.raises(ToolError, match=r"Could not fetch a tool from conda-forge\. Check the network, or do without"):
        conda.fetch("a tool", ["not a [ spec"], "do without.")
    assert not [path for path in (tmp_path / "cache/tools").iterdir() if path.is_dir()]


def test_a_cross_compiler_for_another_machine_is_refused(monkeypatch):
    monkeypatch.setenv("CI_PROF_CROSS_CXX", shlex.join(compiler.find().argv))
    with pytest.raises(BuildError, match=r"compiles for x86_64.*not aarch64"):
        compiler.obtain("linux-aarch64")


def test_platforms_that_need_another_machine_or_the_sources_say_so():
    assert "Build it on darwin-arm64" in ci_prof("build", "--platform", "darwin-arm64", code=3).stderr
    assert "ANDROID_NDK" in ci_prof("build", "--platform", "android-arm64", code=3).stderr


@pytest.mark.parametrize(("version", "suits"), [("3.25.1", False), ("3.31.6", True), ("4.4.0", False)])
def test_the_machines_cmake_is_used_only_if_it_suits(version, suits, fetched, tmp_path, monkeypatch):
    for name in ("cmake", "ninja"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho cmake version {version}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (cmake.obtain(cmake.Versions()).cmake == tmp_path / "cmake") == suits


def test_sources_that_declare_a_newer_cmake_get_one(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("# Lower this\nCMAKE_MINIMUM_REQUIRED(VERSION 4.1 FATAL_ERROR)")
    assert cmake.Versions.for_project(tmp_path).requirements[0] == "cmake>=4.1,<5"


def test_a_mac_fetches_the_cross_compiler_and_is_never_sent_to_debian(empty_cache, monkeypatch):
    def fail(title, specs, remedy):
        raise ToolError(f"Could not fetch {title}, or {remedy}")

    monkeypatch.setattr(compiler, "host_platform", lambda: "darwin-arm64")
    monkeypatch.setattr(conda, "fetch", fail)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ToolError, match=r"Could not fetch a cross compiler, or name a GCC.*platform: android-arm64"):
        compiler.obtain("linux-aarch64")


def test_doctor_explains_an_old_qemu(runner_bundle, tmp_path):
    env = {"CI_PROF_QEMU": pretend_qemu(tmp_path, "9.2.2")}
    checks = {check["name"]: check for check in ci_prof("doctor", "--json", env=env, code=0).json["checks"]}
    assert (checks["qemu"]["status"], checks["android"]["status"]) == ("missing", "missing")
    assert "SME2 needs 10.1" in checks["qemu"]["detail"]
    assert "no target 'qmeu'" in ci_prof("doctor", "--target", "qmeu", code=2).stderr
