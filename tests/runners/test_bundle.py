import shlex
import shutil
import subprocess
import zipfile

import pytest

from ci_prof import process
from ci_prof.errors import BuildError
from ci_prof.runners import bundle, wheels
from ci_prof.runtimes.executorch import release_bundle, sdk
from ci_prof.tools import compiler
from ci_prof.tools.host import host_platform
from tests.support.cli import ci_prof


def test_a_cached_bundle_is_not_built_again(runner_bundle):
    built = ci_prof("build", "--json", code=0)
    (runner,) = built.json["runners"]
    assert (runner["runtime_version"], runner["path"]) == (sdk.DEFAULT_VERSION, str(runner_bundle))
    assert "Building" not in built.stderr


def test_a_bundle_runs_from_anywhere_after_losing_its_execute_bits(runner_bundle, models, tmp_path):
    moved = shutil.copytree(runner_bundle, tmp_path / "else where", copy_function=shutil.copyfile)
    bundle.open_bundle(moved)
    (tmp_path / "libexecutorch.so").write_text("another ExecuTorch")
    argv = [moved / "runner", "--model", models / "fast.pte"]
    ran = subprocess.run(argv, env={"LD_LIBRARY_PATH": str(tmp_path)}, input=b"", capture_output=True)
    assert int(ran.stdout.split()[0]) > 0
    assert str(runner_bundle).encode() not in (moved / "runner").read_bytes()


def test_a_damaged_bundle_is_rebuilt_to_the_same_bytes_in_another_cache(runner_bundle, tmp_path, monkeypatch):
    damaged = shutil.copytree(runner_bundle, tmp_path / "runners" / runner_bundle.name)
    (damaged / "runner").write_bytes(b"half a file")
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path))
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    assert release_bundle.build(sdk.DEFAULT_VERSION, host_platform()) == damaged
    assert bundle.open_bundle(damaged) == bundle.open_bundle(runner_bundle)


def test_without_cxx_the_compiler_is_the_one_on_path(monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    assert compiler.find().argv == (shutil.which("c++"),)


@pytest.mark.parametrize(
    ("env", "message"),
    [({"PATH": "", "CXX": ""}, "There is no C++ compiler on PATH"), ({"CXX": "no-such-c++"}, "does not run")],
)
def test_no_compiler_is_explained(env, message):
    failed = ci_prof("build", env=env, code=3)
    assert message in failed.stderr
    assert "apt-get install g++" in failed.stderr


def test_other_flags_are_another_bundle_and_a_failed_build_leaves_nothing(runner_bundle, tmp_path):
    (tmp_path / "sdks").symlink_to(runner_bundle.parents[1] / "sdks")
    failed = ci_prof(
        "build",
        env={"CI_PROF_CACHE": str(tmp_path), "CXX": f"{shlex.join(compiler.find().argv)} -include no_such_header.h"},
        code=3,
    )
    assert "no_such_header.h" in failed.stderr
    assert not list(tmp_path.glob("runners/.partial-*"))


def test_a_release_that_is_not_installed_comes_from_its_wheel(runner_bundle, tmp_path, monkeypatch):
    installed = sdk.obtain(sdk.DEFAULT_VERSION, host_platform())
    tag = wheels.WHEEL_PLATFORMS[host_platform()][0]
    with zipfile.ZipFile(tmp_path / f"executorch-9.0.0-py3-none-{tag}.whl", "w") as wheel:
        for path in filter(lambda path: path.is_file(), installed.rglob("*")):
            wheel.write(path, f"executorch/{path.relative_to(installed)}")
        wheel.writestr("executorch-9.0.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: executorch\nVersion: 9.0.0")
        wheel.writestr("executorch-9.0.0.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: py3-none-{tag}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    def listing(folder):
        return sorted(path.relative_to(folder) for path in folder.glob("*/**/*") if path.is_file())

    fetched = sdk.obtain("9.0.0", host_platform())
    assert listing(fetched) == listing(installed)
    assert sdk.origin(fetched).startswith(f"executorch-9.0.0-py3-none-{tag}.whl sha256:")
    with pytest.raises(BuildError, match=r"could not download executorch 9\.9\.9"):
        sdk.obtain("9.9.9", host_platform())


def test_a_wheel_without_an_sdk_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.whl", "w") as wheel:
        wheel.writestr("executorch/__init__.py", "")
    with pytest.raises(BuildError, match=r"old\.whl holds no C\+\+ SDK"):
        sdk.unpack(tmp_path / "old.whl", tmp_path / "sdk")


@pytest.mark.parametrize(
    ("installed", "used"), [("1.6.0", "1.6.0"), ("1.10.2+cpu", "1.10.2"), ("1.4.1", "1.5.1"), ("1.7.0a0+abc", "1.5.1")]
)
def test_the_runner_follows_the_installed_release_when_that_has_an_sdk(installed, used):
    assert sdk.version_for(installed) == used


def test_a_runner_refuses_a_library_from_outside_its_bundle(runner_bundle, models, tmp_path):
    other = shutil.copy(runner_bundle / "libexecutorch_etdump.so", tmp_path)
    model = models / "fast.pte"
    failure = ci_prof(
        "compare", model, model, "--json", env={"LD_PRELOAD": str(other), "LD_LIBRARY_PATH": str(runner_bundle)}, code=3
    ).case["failure"]
    assert "refuses a library from outside its bundle" in failure["message"]
    assert str(other) in failure["evidence"]


@pytest.mark.parametrize("name", ["junk.so", "junk.a"])
def test_a_link_error_keeps_the_linkers_reason(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "main.cpp").write_text("int main() {}")
    argv = [*compiler.find().argv, tmp_path / "main.cpp", tmp_path / name, "-o", tmp_path / "main"]
    assert name in compiler.failure("It failed.", argv, process.run(argv, timeout_s=60)).evidence
