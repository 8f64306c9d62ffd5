"""Every fault of a device, with and without a spare, on phones that are only names. test_faults.py has real ones."""

import contextlib
from types import SimpleNamespace

import pytest

from ci_prof import errors
from ci_prof.records.devices import Waits
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import ledger
from ci_prof.targets.adb import android, pool, server, session

FAULTS = [errors.DeviceLostError, errors.DiskFullError, errors.DeviceUnfitError]


@pytest.fixture
def use(monkeypatch):
    """Runs one piece of work on a pool. Each phone has the faults that it meets in turn, at the named moment."""

    def run(moment, **faults):
        def meet(now, serial):
            if now == moment and faults[serial]:
                raise faults[serial].pop(0)(f"{serial} failed.")

        @contextlib.contextmanager
        def opened(phone, identity, spec, notes, undo):
            meet("opening", phone.name)
            yield SimpleNamespace(serial=phone.name, notes=notes)
            meet("closing", phone.name)

        def work(own):
            meet("working", own.serial)
            return own

        monkeypatch.setattr(server, "states", lambda _: dict.fromkeys(faults, "device"))
        monkeypatch.setattr(android, "identify", lambda phone: SimpleNamespace(hardware=phone.name, fits=lambda _: 1))
        monkeypatch.setattr(session.AdbSession, "opened", opened)
        return pool.Phones(TargetSpec(kind="adb", waits=Waits(reconnect_s=0))).use(work)

    return run


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("moment", ["opening", "working", "closing"])
class TestAFault:
    def test_moves_the_work_to_the_spare_and_is_noted(self, use, moment, fault):
        done = use(moment, a=[fault], b=[])
        assert (done.serial, done.notes) == ("b", ["Both sides were run again after a fault. a failed."])

    def test_is_tried_again_on_the_only_phone_only_if_that_was_lost(self, use, moment, fault):
        with contextlib.nullcontext() if fault is errors.DeviceLostError else pytest.raises(fault):
            assert use(moment, a=[fault]).serial == "a"

    def test_on_every_try_ends_the_case(self, use, moment, fault):
        with pytest.raises(fault):
            use(moment, **{name: [fault] * 9 for name in "abcd"})
        assert ledger.read("d", "failures") == []


def test_a_fault_of_the_model_is_not_tried_again(use):
    with pytest.raises(errors.RunnerCrashError):
        use("working", a=[errors.RunnerCrashError], b=[])
