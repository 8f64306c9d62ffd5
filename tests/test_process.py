import uuid

import pytest

from ci_prof import files, process
from ci_prof.errors import DeadlineError
from tests.support.cli import processes_mentioning, wait_until


def lingering_child():
    """A shell command that leaves a child behind, and the word that finds it."""
    word = uuid.uuid4().hex
    return f"sh -c 'sleep 600; : {word}' &", word


def test_a_deadline_ends_the_process_and_its_children():
    command, word = lingering_child()
    with pytest.raises(DeadlineError, match=r"sh did not finish within 0\.2 s"):
        process.run(["sh", "-c", f"{command} wait"], timeout_s=0.2)
    assert wait_until(lambda: not processes_mentioning(word))


def test_a_child_that_holds_the_output_open_neither_blocks_nor_survives():
    command, word = lingering_child()
    assert process.run(["sh", "-c", f"{command} echo done"], timeout_s=600).stdout == "done\n"
    assert wait_until(lambda: not processes_mentioning(word))


def test_endings_are_described():
    assert process.run(["sh", "-c", "kill -TERM $$"], timeout_s=60).ending == "was killed by SIGTERM"
    assert process.run(["no-such-program"], timeout_s=60).ending == "exited with code 127"


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    with files.building(tmp_path / "folder") as partial:
        (partial / "old").touch()
    with pytest.raises(KeyboardInterrupt), files.building(tmp_path / "folder") as partial:
        (partial / "new").touch()
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["folder", "old"]
