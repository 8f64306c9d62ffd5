"""What goes wrong in a lab, done to a real adbd and a real adb server. test_pool.py has the permutations."""

import contextlib
import os
import signal
import time

import pytest

from tests.rig.lab import until
from tests.support.cli import assert_no_number

QUICK = {"answer": "3s", "reconnect": "0.2s"}


@pytest.mark.parametrize(("stage", "fault"), [("push", "unplug"), ("run", "hang"), ("pull", "unplug")])
def test_a_case_is_run_again_on_the_spare(stage, fault, job, lab, at):
    phone, spare = lab.phone(), lab.phone()
    lab.adb("disconnect", spare.serial)
    running = at(stage, phone, waits={"answer": "3s"})
    phone.do(fault)
    lab.wait_for(spare.serial)
    case = job.finish(running, 0).case
    assert (case["environment"]["serial"], case["launches"] > 0) == (spare.serial, True)
    assert case["notes"][0].startswith("Both sides were run again after a fault.")
    assert phone.serial in case["notes"][0]


def test_a_phone_that_comes_back_is_used_again_and_what_it_kept_running_is_ended(job, lab, at):
    phone = lab.phone()
    running = at("run", phone)
    left = phone.processes()
    for pid in left:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
    phone.do("unplug")
    until(lambda: "for a phone to come back" in job.log())
    phone.do("plug")
    assert job.finish(running, 0).case["launches"] > 0
    assert phone.processes() == []


def test_a_phone_that_is_still_starting_is_waited_for(job, lab):
    phone = lab.phone(zygote="zygote64")
    job.configure("fast", platform="linux-x86_64")
    running = job.start()
    until(lambda: "for a phone to come back" in job.log())
    with (phone.state / "properties").open("a") as properties:
        properties.write("sys.boot_completed=1\n")
    assert job.finish(running, 0).case["launches"] > 0


def test_a_restart_of_the_adb_server_is_survived(job, lab, at):
    phone = lab.phone()
    running = at("run", phone, tuning={"fixed-performance": True})
    lab.adb("kill-server")
    ran = job.finish(running, 0)
    assert ("was lost" in ran.case["notes"][0], "still tuned" in ran.stderr) == (True, False)


def test_a_dead_phone_hides_no_other_result_and_resume_does_the_rest(job, lab, models):
    dead, alive = lab.phone(), lab.phone()
    targets = {
        name: {"kind": "adb", "serial": each.serial, "waits": QUICK} for name, each in (("a", dead), ("b", alive))
    }
    config = {"models": {"m": {"pte": str(models / "fast.pte")}}, "targets": targets, "measure": {"budget": "0.2s"}}
    (job.folder / "ci_prof.yaml").write_text(str(config))
    job("export", "--output", "run", code=0)
    job("build", "run", code=0)
    dead.do("unplug")
    lab.wait_for(dead.serial, "offline")
    cases = job("run", "run", "--json", code=3).cases
    assert_no_number(cases["m.a"], "device-lost")
    assert ("is offline" in cases["m.a"]["reason"], cases["m.b"]["launches"] > 0) == (True, True)
    kept = job.result("m.b")
    assert job("run", "run", "--resume", "--serial", alive.serial, "--json", code=0).cases["m.a"]["launches"] > 0
    assert job.result("m.b") == kept


def test_a_full_disk_is_not_retried_and_a_phone_that_keeps_failing_is_set_aside_until_doctor(job, lab):
    phone = lab.phone(data="60m")
    (phone.data / "photos").write_bytes(bytes(50 << 20))
    job.configure("a=fast", "b=fast", "c=fast")
    ran = job.run(code=3)
    for case in ran.cases.values():
        assert_no_number(case, "device-full")
    assert "It stays set aside" in job("doctor", code=3).stdout
    (phone.data / "photos").unlink()
    job.configure("fast")
    assert "is set aside after 3 failures in a row (device full)" in job.run(code=3).case["reason"]
    assert "is in use again" in job("doctor", code=0).stdout
    job.run(code=0)


def test_a_disk_that_fills_during_a_run_is_not_blamed_on_the_model(job, lab, at):
    phone = lab.phone(data="60m")
    running = at("run", phone)
    # Until the end, since the job frees a little whenever it collects a file.
    with (phone.data / "photos").open("ab", buffering=0) as photos:
        while running.poll() is None:
            try:
                photos.write(bytes(1 << 20))
            except OSError:
                time.sleep(0.005)
    assert_no_number(job.finish(running, 3).case, "device-full")


def test_phones_that_are_unauthorised_or_absent_get_their_remedy(job, lab):
    job.configure("fast", platform="linux-x86_64")
    assert "No phone is attached" in job.run(code=3).case["reason"]
    assert "Cannot connect to 127.0.0.1:9" in job.run("--remote-device", "127.0.0.1:9", code=3).case["reason"]
    assert "no chosen case runs on an adb" in job.run("--target", "local", "--serial", "A", code=2).stderr
    serial = lab.distrustful_phone()
    assert "accept the USB debugging prompt" in job.run(code=3).case["reason"]
    (device,) = job("doctor", "--json", code=3).json["devices"]
    assert (device["serial"], "has not authorised this host" in device["problems"][0]) == (serial, True)


def test_a_runner_that_dies_is_a_result_with_the_log_and_is_not_retried(job, lab, at):
    logged = "I lowmemorykiller: Kill 'runner' (4242), uid 2000 to free 912340kB rss"
    phone = lab.phone()
    phone.answers("logcat", f"12-25 10:00:00.000  4242  4242 {logged}", "F libc    : Fatal signal 6 in tid 7 (camera)")
    running = at("run", phone)

    def kill_runners():
        for pid in phone.runners():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return running.poll() is not None

    until(kill_runners)
    ran = job.finish(running, 3)
    assert_no_number(ran.case, "runner-crashed")
    assert ("out of memory" in ran.case["reason"], ran.stderr.count("Measuring")) == (True, 1)
    assert (logged in ran.case["failure"]["evidence"], "camera" in ran.case["failure"]["evidence"]) == (True, False)
    assert logged in (job.folder / "run/cases/m.p/logcat.txt").read_text()


def test_a_cancelled_job_keeps_its_finished_cases_and_leaves_the_phone_as_it_was(job, lab):
    phone = lab.phone()
    job.configure("a=fast", "b=medium", tuning={"fixed-performance": True})
    running = job.start()
    until(lambda: "Measuring b.p" in job.log() and phone.runners())
    running.send_signal(signal.SIGINT)
    running.send_signal(signal.SIGTERM)
    job.finish(running, 130)
    until(lambda: not phone.processes(), 5)
    assert (phone.state / "fixed_performance").read_text() == "false\n"
    assert [path.name for path in (job.folder / "run/cases").iterdir()] == ["a.p"]
    assert "with other flags" in job.run("--resume", "--threshold", "9", code=2).stderr
    resumed = job.run("--resume", code=0)
    assert ("Measuring a.p" in resumed.stderr, len(resumed.cases)) == (False, 2)
