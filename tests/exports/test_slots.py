import threading

import pytest

from ci_prof.errors import InputError
from ci_prof.exports import slots


@pytest.fixture
def free(monkeypatch):
    gigabytes = [64]
    monkeypatch.setattr(slots, "free_memory_bytes", lambda _: int(gigabytes[0] * 2**30))
    return gigabytes


@pytest.mark.parametrize(("gigabytes", "expected"), [(64, 8), (7, 3), (1, 1)])
def test_there_is_one_export_a_core_as_far_as_the_memory_goes(monkeypatch, free, gigabytes, expected):
    monkeypatch.delenv("CI_PROF_JOBS", raising=False)
    monkeypatch.setattr(slots.host, "cores", lambda: 8)
    free[0] = gigabytes
    assert slots.capacity() == expected


@pytest.mark.parametrize("written", ["0", "two", "-1"])
def test_a_number_of_jobs_that_is_none_is_refused(monkeypatch, written):
    monkeypatch.setenv("CI_PROF_JOBS", written)
    with pytest.raises(InputError, match="CI_PROF_JOBS"):
        slots.capacity()


def test_when_memory_runs_short_the_last_to_start_gives_way_and_the_first_never(free):
    room = slots.Slots()
    with room.taking(is_exclusive=False) as first:
        with room.taking(is_exclusive=False) as second:
            room.check_room(second)
            free[0] = 0.5
            room.check_room(first)
            with pytest.raises(slots.Crowded):
                room.check_room(second)
        room.check_room(first)
    assert first.had_company


@pytest.mark.parametrize("exclusive", [(True, False), (False, True)])
def test_an_export_that_needs_the_machine_has_no_company(free, monkeypatch, exclusive):
    room, taken, is_waiting = slots.Slots(), [], threading.Event()
    monkeypatch.setattr(slots.cancellation, "sleep", lambda _: is_waiting.set())

    def later():
        with room.taking(is_exclusive=exclusive[1]) as slot:
            taken.append(slot)

    with room.taking(is_exclusive=exclusive[0]) as first:
        (thread := threading.Thread(target=later)).start()
        assert is_waiting.wait(60)
    thread.join()
    assert [first.had_company, taken[0].had_company] == [False, False]
