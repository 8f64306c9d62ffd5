import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
from hypothesis import settings

from ci_prof import files
from ci_prof.runners import bundle, sdk
from ci_prof.tools.host import host_platform
from tests.rig import tools
from tests.support.cli import FIXTURES
from tests.support.repository import Repository

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    """One folder for all workers of a session. The cache lives there, so the user's own is never touched."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CI_PROF_CACHE", str(folder / "cache"))
        for name in ("CI_PROF_DEBUG", "EXECUTORCH_DIR", "ANDROID_NDK", "ANDROID_NDK_HOME"):
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture(autouse=True)
def own_devices(tmp_path_factory, monkeypatch):
    """Tests run side by side, so each has leases of its own. Outside a lab, none can reach or start an adb server."""
    monkeypatch.setenv("CI_PROF_DEVICES", str(tmp_path_factory.mktemp("devices")))
    monkeypatch.setenv("ADBUTILS_ADB_PATH", "/bin/false")
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)


@pytest.fixture(scope="session")
def models(shared_folder):
    """The folder of real models that fixtures/make_models.py exports."""
    folder = shared_folder / "models"
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            with files.building(folder) as partial:
                made = subprocess.run([sys.executable, FIXTURES / "make_models.py", partial], capture_output=True)
                assert made.returncode == 0, made.stderr.decode()
    return folder


@pytest.fixture(scope="session")
def runner_bundle() -> Path:
    return bundle.build(sdk.DEFAULT_VERSION, host_platform())


@pytest.fixture(scope="session")
def arm_bundle(shared_folder) -> Path:
    """The cross-built bundle, with the rig's emulator and cross compiler in the cache."""
    tools.require((tools.RIG / "emulator.stamp").exists(), f"there is no emulator: {tools.INSTALL_HINT}")
    with filelock.FileLock(shared_folder / "arm.lock"):
        for entry in filter(Path.is_dir, tools.ARM_CACHE.glob("*/*")):
            link = shared_folder / "cache" / entry.relative_to(tools.ARM_CACHE)
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(entry)
    return bundle.build(sdk.DEFAULT_VERSION, "linux-aarch64")


@pytest.fixture
def repository(tmp_path):
    return Repository.create(tmp_path / "my project é")
