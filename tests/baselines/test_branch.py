from concurrent.futures import ThreadPoolExecutor

import pytest

from ci_prof.baselines import branch
from ci_prof.errors import CheckoutError
from tests.support import data_branch, records

DAMAGED = "20260101T000000000000Z-none-00000000.json"


def test_writers_that_race_to_make_the_branch_lose_nothing(repository):
    runs = [data_branch.contents(f"{day:040x}", day, records.side("a")) for day in range(4)]
    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(lambda run: data_branch.store(repository, run), runs))
    assert set(repository.git("ls-tree", "-r", "--name-only", data_branch.NAME).split()) == set().union(*runs)
    repository.git("fsck", "--full")


def test_a_protected_branch_is_named_after_a_few_tries(repository, monkeypatch):
    monkeypatch.setattr(branch.time, "sleep", lambda _: None)
    repository.git("config", "receive.hideRefs", f"refs/heads/{data_branch.NAME}")
    with pytest.raises(CheckoutError, match="leave that branch out of the repository's protection rules"):
        data_branch.store(repository, data_branch.contents("a" * 40, 0, records.side("a")))


def test_a_damaged_run_costs_the_history_only_itself(repository):
    data_branch.store(repository, data_branch.contents("a" * 40, 0, records.side("é")), {f"runs/{DAMAGED}": "{"})
    opened = branch.DataBranch.open(repository.path, data_branch.NAME)
    ((name, run),) = opened.runs(opened.run_names())
    whole, missing = opened.baselines([("m", name), ("m", DAMAGED)])
    assert (run.commit, whole.result.model.digest) == ("a" * 40, "é")
    assert DAMAGED in missing.message
