"""Cores, clocks and memory on a test phone."""

import contextlib
import os
import signal
from dataclasses import replace
from pathlib import Path

from ci_prof import runtimes
from ci_prof.launching import failures
from ci_prof.launching.side import Side
from ci_prof.runners import bundle
from tests.rig.lab import until


def test_both_sides_and_the_conductor_share_the_fastest_core_and_die_first(job, lab, models):
    phone = lab.phone()
    phone.answers("deviceidle", "false")
    job.configure("medium")
    running, seen = job.start(), {}

    def look():
        for name in ("/conductor", "/runner"):
            for pid in phone.processes(name):
                seen[name] = os.sched_getaffinity(pid), Path(f"/proc/{pid}/oom_score_adj").read_text()
        return phone.runners() and seen == dict.fromkeys(("/conductor", "/runner"), ({1}, "1000\n"))

    until(look, ignoring=OSError)
    case = job.finish(running, 0).case
    assert (case["id"], case["cpus"], case["environment"]["method"]) == ("medium.p", [1], "shared-cores")
    assert (case["conditions"]["clock_khz"], case["conditions"]["screen_on"]) == (3000000, False)
    assert "cores 1 at 3.00 GHz, screen off" in (job.folder / "run/report.md").read_text()

    job.configure("fast", cores="any")
    assert job.run(code=0).case["cpus"] == []


def test_the_conductor_keeps_a_slow_core_busy_first_and_a_clock_that_stays_low_is_noted(job, lab):
    """Its second thread is the one that does it."""
    phone = lab.phone()
    phone.set_clock(1, "scaling_cur_freq", 500000)
    job.configure("fast")
    running = job.start()
    until(
        lambda: any(len([*Path(f"/proc/{pid}/task").iterdir()]) == 2 for pid in phone.processes("/conductor")),
        ignoring=OSError,
    )
    notes = job.finish(running, 0).case["notes"]
    assert "The cores ran at 17% of the clock that they were allowed" in notes[0]


def test_a_launch_in_which_the_cap_falls_is_repeated_and_the_cap_is_noted(job, lab):
    phone = lab.phone()
    job.configure("medium", measure={"budget": "0.1s"})
    running = job.start()
    # The first runner is the probe's. The next is held still, so that the cap falls within its launch.
    probe = until(phone.runners)

    def stop_the_next():
        for runner in set(phone.runners()) - set(probe):
            with contextlib.suppress(ProcessLookupError):
                os.kill(runner, signal.SIGSTOP)
                return runner
        return None

    timed = until(stop_the_next)
    for name in ("scaling_max_freq", "scaling_cur_freq"):
        phone.set_clock(1, name, 2200000)
    os.kill(timed, signal.SIGCONT)
    repeated, capped = job.finish(running, 0).case["notes"]
    assert "1 launch was discarded and repeated" in repeated
    assert "capped at 73% of their highest (cores 1)" in capped
    (fell,) = (launch for launch in job.result("medium.p")["conditions"] if launch["discarded"])
    assert (fell["clocks"]["cpu1"]["first_cap_khz"], fell["clocks"]["cpu1"]["lowest_cap_khz"]) == (3000000, 2200000)


def test_only_a_runner_that_ended_before_it_began_is_said_not_to_start(phone_bundle):
    side = Side(
        "head",
        None,
        bundle.open_bundle(phone_bundle),
        None,
        None,
        None,
        on_phone=True,
        remedies=runtimes.DEFAULT.remedies,
    )

    def explained(log, ending=-signal.SIGSYS, **changes):
        return failures.explain(replace(side, **changes), "load", ending, log, 1).error

    assert "`platform: android-arm64`" in explained("").message
    assert explained("the runner has started").kind == "runner-crashed"
    assert "out of memory" in explained("", -signal.SIGKILL).message
    assert explained("", -signal.SIGTERM).kind == "runner-crashed"
    assert "the code under `link`" in explained("Re-registering mine::twice.out", -signal.SIGABRT).message
    too_new = explained("libc.so.6: version `GLIBC_2.38' not found", on_phone=False)
    assert "`platform: linux-x86_64`" in too_new.message


def test_a_phone_that_executes_nothing_from_its_storage_names_the_android_build_too(job, lab):
    lab.phone(data="1g,noexec")
    job.configure("fast")
    assert "`platform: android-arm64`" in job.run(code=3).case["reason"]
    assert "does not start on this phone" in job("doctor", code=3).stdout.replace("\n", " ")
