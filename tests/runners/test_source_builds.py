"""The driver of source builds, with real CMake, Ninja, ccache and cross compiler, on fixtures/executorch."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ci_prof.checkouts import worktree
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config import loader
from ci_prof.errors import BuildError
from ci_prof.runners import source_build
from ci_prof.runners.variants import BuildVariant
from ci_prof.runtimes.executorch import sdk
from ci_prof.runtimes.executorch.section import ExecutorchSection
from ci_prof.runtimes.executorch.sources import ExecuTorchSources
from ci_prof.tools import qemu
from tests.rig import tools
from tests.support.cli import FIXTURES, ci_prof
from tests.support.repository import Repository


@pytest.fixture
def checkout(arm_bundle, models, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools.program('ccache').parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CCACHE_STATSLOG", str(tmp_path / "ccache.log"))
    repository = Repository.create(tmp_path / "my work" / "executorch")
    shutil.copytree(FIXTURES / "executorch", repository.path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "delegate", repository.path / "delegate")
    section = {"checkout": ".", "cmake": {"SDK": str(sdk.obtain(sdk.DEFAULT_VERSION, "linux-aarch64"))}}
    config = {"models": {"m": {"pte": "m.pte"}}, "targets": {"qemu": {"kind": "qemu"}}}
    config["executorch"] = section | {"delegates": ["./delegate", "vulkan"]}
    repository.commit({"ci_prof.yaml": json.dumps(config), "m.pte": models / "linear.pte"})
    return repository


def stock_runner(folder):
    loader = [folder / "ld-linux-aarch64.so.1", "--library-path", folder]
    ran = subprocess.run([qemu.find().path, *loader, folder / "executor_runner"], capture_output=True, text=True)
    return (ran.stderr + ran.stdout).strip()


def test_build_makes_each_variant_once_and_says_that_android_was_skipped(checkout, tmp_path):
    built = checkout.run("build", code=0)
    assert "Android skipped" in built.stdout
    assert {folder.name: stock_runner(folder) for folder in (checkout.path / "cmake-out").iterdir()} == {
        "linux-arm64": "own delegate\nsme2=1 sme=1 log=0",
        "linux-arm64-sme2-off": "own delegate\nsme2=0 sme=0 log=0",
        "linux-arm64-xnnlog": "own delegate\nsme2=1 sme=1 log=4",
        "linux-arm64-sme2-off-xnnlog": "own delegate\nsme2=0 sme=0 log=4",
    }
    manifest = json.loads((checkout.path / "cmake-out/linux-arm64-sme2-off/bundle.json").read_text())
    assert manifest["provenance"]["commit"] == checkout.git("rev-parse", "HEAD")
    assert (manifest["provenance"]["XNN_ENABLE_ARM_SME2"], manifest["provenance"]["XNN_ENABLE_KLEIDIAI"]) == ("0", "1")
    assert (manifest["provenance"]["-DEXECUTORCH_BUILD_VULKAN"], manifest["facts"]["built_for"]) == ("ON", "neon")
    assert "gemm-config.c" in (tmp_path / "ccache.log").read_text()

    again = checkout.run("build", "--json", code=0)
    assert ("Building" in again.stderr, list(again.json["skipped"])) == (False, ["android-arm64"])
    checkout.write({"executor_runner.c": '#include <stdio.h>\nint main(void) { puts("edited"); }'})
    assert ".dirty for linux-aarch64" in checkout.run("build", "--timing-only", code=0).stdout
    assert stock_runner(checkout.path / "cmake-out/linux-arm64").endswith("edited")


def test_a_change_to_executorch_itself_is_built_on_both_sides_and_judged(checkout):
    source = (checkout.path / "gemm-config.c").read_text()
    checkout.change({}, {"gemm-config.c": source.replace("XNN_ENABLE_ARM_SME2 && features", "0 && features")})
    before = checkout.state()
    cases = checkout.run("check", "--base", "main", "--isa", "sme2,neon", "--json", code=1).cases
    (lost,) = cases["m.qemu.sme2"]["kernel_checks"]
    assert lost["kernel"].endswith("2vlx2vl_sme2_mopa")
    assert [(use["isa"], use["calls"]) for use in cases["m.qemu.sme2"]["kernels"]] == [("sme", 3)]
    assert (cases["m.qemu.neon"]["verdict"], cases["m.qemu.neon"]["kernels"]) == ("unchanged", [])
    assert checkout.state() == before


def test_a_change_that_reaches_no_binary_gives_the_same_runner(checkout):
    checkout.change({}, {"NOTES.md": "No code."})
    assert checkout.run("check", "--base", "main", "--json", code=0).case["state"] == "identical"


def test_a_clone_in_the_workspace_that_git_does_not_hold_serves_both_sides(repository):
    repository.commit({".gitignore": "executorch"})
    repository.write({"executorch/CMakeLists.txt": ""})
    head, section = Checkout.containing(repository.path), ExecutorchSection(checkout="executorch")
    with worktree.base_checkout(head, "main") as base:
        assert section.sources(base) == section.sources(head)


def test_android_by_name_needs_an_ndk(checkout, tmp_path):
    arguments = ("build", "--platform", "android-arm64", "--timing-only", "--json")
    assert "Android skipped" in checkout.run(*arguments, code=3).stderr
    assert "is no Android NDK" in checkout.run(*arguments, env={"ANDROID_NDK_HOME": str(tmp_path)}, code=3).stderr


def test_old_sources_are_refused_or_built_without_what_they_lack(checkout):
    checkout.write({"version.txt": "1.1.0a0"})
    assert "are 1.1.0a0, and ci_prof builds 1.2 or newer" in checkout.run("build", code=3).stderr
    checkout.write({"version.txt": "1.3.1"})
    sources = loader.load(checkout.path / "ci_prof.yaml").executorch.sources(Checkout.containing(checkout.path))
    with pytest.raises(BuildError, match="would log nothing"):
        source_build.build(sources, BuildVariant("linux-aarch64", logging=True), "python3")


def test_a_failed_link_shows_the_linkers_reason_and_names_the_whole_log(checkout):
    checkout.write({"delegate/CMakeLists.txt": "target_link_libraries(executorch_kernels INTERFACE no_such_library)"})
    said = checkout.run("build", "--timing-only", code=3).stderr
    assert "cannot find -lno_such_library" in said
    assert "Linking CXX executable" in Path(re.search(r"The whole log is (.*\.log)", said)[1]).read_text()


def test_a_failed_configure_shows_cmakes_error_and_leaves_no_runner(checkout, tmp_path):
    failed = ci_prof("build", cwd=tmp_path, env={"EXECUTORCH_DIR": "my work/executorch"}, code=3)
    assert "CMake failed while configuring linux-arm64" in failed.stderr
    assert "Name the folder of a wheel's SDK" in failed.stderr
    assert not (checkout.path / "cmake-out").exists()
    assert "has no CMakeLists.txt" in ci_prof("build", cwd=tmp_path, env={"EXECUTORCH_DIR": "my work"}, code=2).stderr


@pytest.mark.parametrize("platform", ["darwin-arm64", "android-arm64", "linux-aarch64"])
@pytest.mark.parametrize("logging", [False, True])
def test_on_and_off_differ_in_the_two_sme_options_alone(platform, logging):
    on, off = (
        ExecuTorchSources(Path(), {"XNNPACK_ENABLE_ARM_SME2": "ON"}, (), False)
        .options(BuildVariant(platform, sme, logging))
        .items()
        for sme in (True, False)
    )
    assert dict(off - on) == {"XNNPACK_ENABLE_ARM_SME2": "OFF", "XNNPACK_ENABLE_ARM_SME": "OFF"}
    assert dict(on - off).keys() == dict(off - on).keys()
