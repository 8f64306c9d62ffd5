import os

import pytest

from ci_prof import files
from ci_prof.errors import InputError


@pytest.fixture
def verify(tmp_path):
    (tmp_path / "runner").write_text("whole")
    digests = files.digest_folder(tmp_path, but="")
    return lambda folder=tmp_path: files.verify_folder(folder, digests, "Build it again.")


def test_a_file_that_was_verified_is_not_read_again_through_a_link(verify, tmp_path, monkeypatch):
    os.utime(tmp_path / "runner", (0, 0))
    (tmp_path / "run").mkdir()
    files.link_file(tmp_path / "runner", tmp_path / "run/runner")
    read, digest_file = [], files.digest_file
    monkeypatch.setattr(files, "digest_file", lambda path: read.append(path) or digest_file(path))
    verify(), verify(tmp_path / "run")
    assert read == [tmp_path / "runner"]


def test_a_change_after_it_was_verified_is_noticed(verify, tmp_path):
    os.utime(tmp_path / "runner", (0, 0))
    verify()
    (tmp_path / "runner").write_text("other")
    with pytest.raises(InputError, match="has changed"):
        verify()


def test_a_change_within_one_tick_of_the_file_systems_clock_is_noticed(verify, tmp_path):
    written_ns = (tmp_path / "runner").stat().st_mtime_ns + 3600 * 10**9
    os.utime(tmp_path / "runner", ns=(written_ns, written_ns))
    verify()
    (tmp_path / "runner").write_text("other")
    os.utime(tmp_path / "runner", ns=(written_ns, written_ns))
    with pytest.raises(InputError, match="has changed"):
        verify()
