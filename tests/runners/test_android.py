"""Builds with the test NDK, run on a test phone that has decoys in /system/lib64."""

import json
import shutil
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from ci_prof import cache
from ci_prof.errors import BuildError, InputError
from ci_prof.runners import source_build, toolchains, variants
from ci_prof.runtimes.executorch import sdk
from ci_prof.runtimes.executorch.sources import ExecuTorchSources
from ci_prof.runtimes.litert import library as litert_library
from ci_prof.runtimes.onnxruntime import library
from ci_prof.tools import compiler
from tests.rig import ndk as ndk_rig
from tests.rig import tools
from tests.support import onnx_models, tflite_models
from tests.support.cli import FIXTURES, ci_prof
from tests.support.repository import Repository


@pytest.fixture
def android(ndk, monkeypatch):
    monkeypatch.setenv("ANDROID_NDK", str(ndk))
    monkeypatch.setenv("PATH", str(tools.program("ccache").parent), prepend=":")


def upstream_in(folder):
    """A release's tag, with a submodule that the build needs and one that cannot be fetched."""
    upstream, needed = Repository.create(folder / "upstream"), Repository.create(folder / "xnnpack")
    commit = needed.commit({"present": ""})
    cmake = shutil.copytree(FIXTURES / "executorch", upstream.path, dirs_exist_ok=True) / "CMakeLists.txt"
    own = f'set(SDK "{sdk.obtain(sdk.DEFAULT_VERSION, "linux-aarch64")}")\n'
    own += 'file(READ "${CMAKE_CURRENT_SOURCE_DIR}/backends/xnnpack/third-party/XNNPACK/present" present)\n'
    urls = {"backends/xnnpack/third-party/XNNPACK": needed.path.as_uri(), "extension/llm/tokenizers": "file:///gone"}
    modules = "".join(f'[submodule "{path}"]\npath = {path}\nurl = {url}\n' for path, url in urls.items())
    upstream.commit({cmake: own + cmake.read_text(), ".gitmodules": modules})
    for path in urls:
        upstream.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    upstream.git("commit", "-m", "Add submodules")
    upstream.git("tag", f"v{sdk.DEFAULT_VERSION}")
    return upstream.path


def check_fit_for_android(program):
    with program.open("rb") as stream:
        elf = ELFFile(stream)
        (dynamic,) = elf.iter_segments("PT_DYNAMIC")
        assert [tag.runpath for tag in dynamic.iter_tags("DT_RUNPATH")] == ["$ORIGIN"]
        assert min(segment["p_align"] for segment in elf.iter_segments("PT_LOAD")) == 16384


def test_the_platform_android_builds_a_release_once_and_its_runner_loads_only_its_own_libraries(
    android, lab, arm_phone, models, tmp_path
):
    phone, upstream, project = arm_phone(), upstream_in(tmp_path), tmp_path / "project"
    project.mkdir()
    (project / "mine.cpp").write_text("int mine;")
    compiler.find_cross().compile(["-shared", "-Wl,-soname,libmine.so.1", project / "mine.cpp", f"-o{project}/mine.so"])
    target = {"kind": "adb", "platform": "android-arm64", "isa": ["sme2", "neon"]}
    config = {"models": {"m": f"pte:{models}/linear.pte"}, "targets": {"p": target}, "executorch": {"link": "mine.so"}}
    (project / "ci_prof.yaml").write_text(json.dumps(config))
    env = {"CI_PROF_EXECUTORCH_URL": upstream.as_uri(), "GIT_ALLOW_PROTOCOL": "file"}

    def run(*arguments):
        return ci_prof(*arguments, "--output", "run", cwd=project, env=env, lab=lab, code=0)

    cases = run("run", "--budget", "0.1", "--json").cases
    assert [[use["isa"] for use in cases[f"m.p.{isa}"]["kernels"]] for isa in ("sme2", "neon")] == [["sme2"], []]
    assert cases["m.p.sme2"]["head_runner"]["compiler"].startswith("Android NDK 27")
    (bundle,) = (project / "run/runners").iterdir()
    for name in ("runner", "observer", "conductor", "executor_runner"):
        check_fit_for_android(bundle / name)
    assert (bundle / "libmine.so.1").exists()
    assert not phone.processes()

    # Neither the checkout nor its origin is needed while the runner is cached.
    (checkout,) = (path for path in cache.root().glob("checkouts/*/") if upstream.as_uri() in origin_of(path))
    shutil.rmtree(checkout), shutil.rmtree(upstream)
    assert "Checking out" not in run("export").stderr
    assert [path.name for path in (project / "run/runners").iterdir()] == [bundle.name]


def origin_of(entry):
    return (entry / "executorch/.git/config").read_text()


@pytest.mark.parametrize(
    ("own", "models", "ending"),
    [(library, onnx_models, "onnx"), (litert_library, tflite_models, "tflite")],
    ids=["onnx", "tflite"],
)
def test_an_aar_supplies_the_library_and_the_phones_own_is_never_loaded(
    own, models, ending, android, lab, arm_phone, tmp_path
):
    phone, name = arm_phone(), own.RUNNER.file_name(toolchains.ANDROID)
    ndk_rig.with_newer_libc(phone.root)
    # The wheel's library, with the note by which one of the NDK's is known.
    content = own.library_of(own.DEFAULT_VERSION, "linux-aarch64").read_bytes()
    content = content.replace(b"_ITM_deregisterTMCloneTable", b"/system/bin/linker_for_test", 1)
    with zipfile.ZipFile(tmp_path / "app.aar", "w") as archive:
        archive.writestr(f"jni/armeabi-v7a/{name}", "for another processor")
        archive.writestr(f"jni/arm64-v8a/{name}", content)
    models.save(tmp_path / f"m.{ending}", rows=4, width=8)
    config = {"models": {"m": f"{ending}:m.{ending}"}, own.RUNNER.runtime: {"library": "app.aar"}}
    (tmp_path / "ci_prof.yaml").write_text(json.dumps(config))
    arguments = ("run", "--budget", "0.1", "--output", "run", "--serial", phone.serial, "--json")
    case = ci_prof(*arguments, cwd=tmp_path, lab=lab, code=0).case
    assert (case["failure"], case["head_runner"]["platform"], case["launches"] > 0) == (None, "android-arm64", True)
    check_fit_for_android(next(tmp_path.glob("run/runners/*/runner")))
    assert next(tmp_path.glob(f"run/runners/*/{name}")).read_bytes() == content


def test_an_aar_that_is_cut_off_or_lacks_the_library_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "app.aar", "w") as archive:
        archive.writestr("jni/x86_64/libLiteRt.so", "for an emulator")
    with pytest.raises(InputError, match=r"has no jni/arm64-v8a/libLiteRt\.so"):
        litert_library.RUNNER.own(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="is cut off"):
        litert_library.RUNNER.own(path)


def test_a_build_whose_compiler_drops_sme_is_refused_before_it_compiles(android, tmp_path):
    folder = shutil.copytree(FIXTURES / "executorch", tmp_path / "executorch")
    definitions = {"SDK": str(sdk.obtain(sdk.DEFAULT_VERSION, "linux-aarch64")), "OLDEST_CLANG": "19"}
    with pytest.raises(BuildError, match=r"XNNPACK switched XNNPACK_ENABLE_ARM_SME2 off.*Clang 18"):
        source_build.build(
            ExecuTorchSources(folder, definitions, (), temporary=True),
            variants.BuildVariant(toolchains.ANDROID),
            "python3",
        )


def test_an_ndk_whose_clang_has_no_sme_is_refused(fetched, tmp_path, monkeypatch):
    monkeypatch.setenv("ANDROID_NDK", str(ndk_rig.install(tmp_path / "old", revision="26.3.11579264")))
    with pytest.raises(BuildError, match=r"is r26.*r27 or newer"):
        toolchains.for_platform(toolchains.ANDROID)
