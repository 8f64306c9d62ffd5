import collections
import functools
import gc
import itertools
import os
import shutil
from pathlib import Path

import filelock
import pytest
from hypothesis import settings

from ci_prof import files
from ci_prof.github import api
from ci_prof.runtimes.executorch import release_bundle, sdk
from ci_prof.tools import qemu
from ci_prof.tools.host import host_platform
from tests.rig import act, machines, namespace, tools
from tests.rig import lab as lab_rig
from tests.rig import ndk as ndk_rig
from tests.rig.fake_github import FakeGitHub
from tests.support import shared_server, stock_runner
from tests.support.repository import Repository

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
# As in the export worker, which some tests call in this process.
gc.set_threshold(100_000, 20, 20)


# Whatever asks for one of these needs an exported model, a compiled runner, the emulator, a phone or `act`.
SLOW_FIXTURES = {"models", "runner_bundle", "phone_bundle", "fetched", "actions", "export"}


def pytest_ignore_collect(collection_path, config):
    """Tests that import torch export with it, and merely collecting them takes seconds."""
    if config.option.markexpr == "not slow" and collection_path.suffix == ".py":
        return "import torch" in collection_path.read_text().splitlines() or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Those that run whole commands come first, so that no worker ends alone with a long one.

    Their files take turns. Neighbours need the same things, and side by side would each make them or wait for them.
    """
    places, turns = collections.defaultdict(itertools.count), {}
    for item in items:
        is_slow = not SLOW_FIXTURES.isdisjoint(item.fixturenames)
        turns[item] = next(places[item.path]) if is_slow else 0
        if is_slow:
            item.add_marker("slow")
    items.sort(key=turns.get)
    for fixtures in ({"tmp_path"}, {"models", "export"}, {"arm_bundle", "repository"}):
        items.sort(key=lambda item: fixtures.isdisjoint(item.fixturenames))


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    """One folder for all workers of a session. The cache lives there, so the user's own is never touched."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CI_PROF_CACHE", str(folder / "cache"))
        # numpy's idle threads spin as it loads, in each of a thousand short processes.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        patch.setenv("CCACHE_DIR", str(folder / "ccache"))
        if (tools.BIN / "ccache").exists():
            patch.setenv("CXX", tools.cached_compiler())
        patch.setenv("PATH", str(lab_rig.HERE / "offline"), prepend=os.pathsep)
        for name in ("CI_PROF_DEBUG", "EXECUTORCH_DIR", "ONNXRUNTIME_DIR", "ANDROID_NDK", "ANDROID_NDK_HOME"):
            patch.delenv(name, raising=False)
        _link_from_rig("runners/*", folder)
        with shared_server.serving(folder) as requests:
            patch.setenv(shared_server.VARIABLE, str(requests))
            yield folder


@pytest.fixture(autouse=True)
def own_devices(tmp_path_factory, monkeypatch):
    """Tests run side by side, so each has leases of its own. Outside a lab, none can reach or start an adb server."""
    monkeypatch.setenv("CI_PROF_DEVICES", str(tmp_path_factory.mktemp("devices")))
    monkeypatch.setenv("ADBUTILS_ADB_PATH", "/bin/false")
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The folder of real models that rig/make_models.py exports."""
    tools.require((tools.RIG / "models.stamp").exists(), f"there are no models: {tools.INSTALL_HINT}")
    return shutil.copytree(tools.MODELS, tmp_path_factory.mktemp("models"), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def runner_bundle() -> Path:
    return release_bundle.build(sdk.DEFAULT_VERSION, host_platform())


@pytest.fixture(scope="session")
def fetched(shared_folder):
    """Puts the rig's emulator, cross compiler and wheels in the cache."""
    tools.require((tools.RIG / "emulator.stamp").exists(), f"there is no emulator: {tools.INSTALL_HINT}")
    _link_from_rig("*/*", shared_folder)


def _link_from_rig(pattern, shared_folder):
    with filelock.FileLock(shared_folder / "arm.lock"):
        for entry in filter(Path.is_dir, tools.ARM_CACHE.glob(pattern)):
            link = shared_folder / "cache" / entry.relative_to(tools.ARM_CACHE)
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(entry)


@pytest.fixture(scope="session")
def arm_bundle(fetched) -> Path:
    return release_bundle.build(sdk.DEFAULT_VERSION, "linux-aarch64")


@pytest.fixture(scope="session")
def executor_runner(shared_folder, phone_bundle):
    folder = shared_folder / "executor_runner"
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            with files.building(folder) as partial:
                stock_runner.build(phone_bundle, partial)
    return folder


@pytest.fixture(scope="session")
def ndk(fetched, shared_folder):
    with filelock.FileLock(shared_folder / "ndk.lock"):
        return ndk_rig.install(shared_folder / "ndk")


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "my project é")


@pytest.fixture(scope="session")
def phone_bundle():
    return release_bundle.build(sdk.DEFAULT_VERSION, host_platform(), own_libc=True)


@pytest.fixture
def lab(tmp_path, phone_bundle):
    tools.require((tools.RIG / "phone.stamp").exists(), "the test phone needs Debian 12 on x86-64, and `make setup`")
    tools.require(namespace.available(), "the test phone needs the right to make namespaces")
    with lab_rig.opened(tmp_path / "lab") as opened:
        yield opened


@pytest.fixture
def machine(lab):
    """Makes machines to ssh to."""
    tools.require((tools.RIG / "sshd.stamp").exists(), f"there is no sshd: {tools.INSTALL_HINT}")
    return functools.partial(machines.add, lab)


@pytest.fixture
def arm_machine(machine, arm_bundle):
    """Makes SME2 machines."""

    def make():
        try:
            return machine(qemu=Path(qemu.find().path).parents[1])
        except OSError:
            tools.require(False, "an Arm test machine needs Linux 6.7")

    return make


@pytest.fixture
def arm_phone(lab, arm_bundle):
    """Makes SME2 phones. They have the test NDK's loader, and decoys under the names of the runtimes' libraries."""

    def make(**options):
        try:
            phone = lab.phone(qemu=Path(qemu.find().path).parents[1], **options)
        except OSError:
            tools.require(False, "an Arm test phone needs Linux 6.7")
        ndk_rig.furnish(phone.root, arm_bundle)
        return phone

    return make


@pytest.fixture(autouse=True)
def outside_a_workflow(monkeypatch):
    """These tests may themselves run on GitHub, and must not publish to that run."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "RUNNER_")):
            monkeypatch.delenv(name)


@pytest.fixture
def sleeps(monkeypatch):
    """The waits that publishing asked for, in seconds. None of them takes any time."""
    asked = []
    monkeypatch.setattr(api, "sleep", asked.append)
    return asked


@pytest.fixture
def github(request, monkeypatch, sleeps, tmp_path):
    server = FakeGitHub(prefix=getattr(request, "param", ""), artifacts=tmp_path / "artifacts")
    with server.serving():
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", "workflow-token")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture(scope="session")
def tool_cache(shared_folder):
    (shared_folder / "tool cache").mkdir(exist_ok=True)
    return shared_folder / "tool cache"


@pytest.fixture
def actions(repository, tool_cache, tmp_path, runner_bundle):
    """GitHub Actions, with `repository` as the remote. With a bundle in their cache, its jobs keep to that one."""
    return act.Actions(FakeGitHub(git=repository.path, artifacts=tmp_path / "artifacts"), tmp_path, tool_cache)
