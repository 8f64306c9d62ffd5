import json
import zipfile

import pytest

from tests.rig.github_server import REPOSITORY


@pytest.fixture
def event(monkeypatch, tmp_path):
    """Sets the event of run 1."""

    def happen(name, ref="refs/heads/main", **payload):
        repository = {"repository": {"full_name": REPOSITORY, "default_branch": "main"}}
        (tmp_path / "event.json").write_text(json.dumps(repository | payload))
        variables = {"EVENT_NAME": name, "EVENT_PATH": tmp_path / "event.json", "REF": ref, "RUN_ID": 1}
        variables |= {"REPOSITORY": REPOSITORY, "OUTPUT": tmp_path / "outputs", "STEP_SUMMARY": tmp_path / "summary"}
        for key, value in variables.items():
            monkeypatch.setenv(f"GITHUB_{key}", str(value))
        monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))

    return happen


@pytest.fixture
def upload(github):
    def write(name, files):
        (github.artifacts / "1").mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(github.artifacts / f"1/{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for member, text in files.items():
                archive.writestr(member, text)

    return write
