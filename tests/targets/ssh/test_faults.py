"""What goes wrong with a machine, done to a real sshd. benchmarks/devices brings each fault at random moments."""

import contextlib
import json
import os
import signal

import pytest

from tests.rig.lab import until
from tests.rig.machines import make_key
from tests.support.cli import assert_no_number, ci_prof


def test_each_refusal_has_its_remedy_and_no_prompt(job, lab, machine, tmp_path):
    off, unknown, changed, locked, odd = boards = [machine() for _ in range(5)]
    off.do("unplug")
    known = lab.folder / "ssh/known_hosts"
    known.write_text(known.read_text().replace(unknown.host_key_line, ""))
    changed.change_host_key()
    (locked.root / "etc/authorized_keys").write_text(make_key(tmp_path / "other").with_suffix(".pub").read_text())
    odd.answers("machine", "armv7l")
    targets = {board.alias: {"kind": "ssh", "host": board.serial, "platform": "linux-x86_64"} for board in boards}
    config = {"models": {"m": {"pte": str(job.models / "fast.pte")}}, "targets": targets}
    (job.folder / "ci_prof.yaml").write_text(json.dumps(config))
    cases = job.run(code=3).cases
    for board, kind, said in (
        (off, "device-unreachable", "(connection refused). Check that it is on"),
        (unknown, "device-refused", "is not known. Connect once with `ssh -l tester -p"),
        (changed, "device-refused", "has changed. If the machine was reinstalled"),
        (locked, "device-refused", "refused the login"),
        (odd, "device-refused", "runs Linux on armv7l"),
    ):
        assert_no_number(case := cases[f"m.{board.alias}"], kind)
        assert said in case["reason"]
    assert unknown.host_key_line not in known.read_text()


@pytest.mark.parametrize(("stage", "fault"), [("push", "unplug"), ("run", "unplug"), ("pull", "hang")])
def test_a_machine_that_is_lost_gives_no_number_and_ends_what_ran_there(stage, fault, job, machine, at):
    board = machine()
    running = at(stage, board, host=board.serial, waits={"answer": "3s", "reconnect": "0.1s"})
    board.do(fault)
    assert_no_number(job.finish(running, 3).case, "device-lost")
    until(lambda: not board.leftovers(), 20)


def test_a_machine_that_comes_back_is_used_again(job, machine, at):
    board = machine()
    running = at("run", board, host=board.serial)
    board.do("unplug")
    until(lambda: "for a machine to come back" in job.log())
    board.do("plug")
    case = job.finish(running, 0).case
    assert (case["launches"] > 0, "run again after a fault. The connection to" in case["notes"][0]) == (True, True)


def test_a_full_disk_is_named(job, machine):
    board = machine(data="8m")
    job.configure("fast", host=board.serial)
    assert_no_number(job.run(code=3).case, "device-full")


def test_a_crash_is_a_result_and_no_lost_connection(job, machine, at):
    board = machine()
    running = at("run", board, host=board.serial)

    def crash_runners():
        for pid in board.runners():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSEGV)
        return running.poll() is not None

    until(crash_runners)
    case = job.finish(running, 3).case
    assert_no_number(case, "runner-crashed")
    assert ("SIGSEGV" in case["reason"], board.logins) == (True, 1)


def test_a_cancelled_job_leaves_nothing(job, machine, at):
    board = machine()
    running = at("run", board, host=board.serial)
    running.send_signal(signal.SIGINT)
    job.finish(running, 130)
    until(lambda: not board.leftovers(), 10)
    assert not [*board.data.glob("*/runs"), *job.folder.glob("run/cases/*")]


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("{kind: ssh}", "names no machine"),
        ("{kind: ssh, host: -oProxyCommand=x}", "is not a host"),
        ("{kind: ssh, host: 'a b'}", "is not a host"),
        ("{kind: ssh, host: 'board:99999'}", "is not a host"),
        ("{kind: ssh, host: board, release: stop}", "goes with `acquire`"),
        ("{kind: ssh, host: board, key-from: KEY}", "no export may have"),
        ("{kind: adb, host: board}", "goes with `kind: ssh`"),
    ],
)
def test_a_bad_target_is_refused_before_anything_is_reached(target, said, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(f"models: {{m: {{zoo: linear, needs: KEY}}}}\ntargets: {{p: {target}}}")
    assert said in ci_prof("plan", cwd=tmp_path, code=2).stderr
