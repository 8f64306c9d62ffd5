"""Working machines, each with a real sshd."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ci_prof.records.artifacts import BUNDLE_FILE
from tests.rig.lab import is_locked, until
from tests.support.cli import FIXTURES, WIDE


@pytest.mark.parametrize("shell", ["dash", "bash", "mksh"])
def test_a_connection_needs_only_a_shell(shell, lab, machine, tmp_path):
    board = machine(shell=shell)
    (file := tmp_path / "file").write_bytes(bytes(range(256)) * 9000)
    argv = [*lab.prefix, sys.executable, Path(__file__).with_name("conversation.py"), board.serial, file]
    subprocess.run(argv, env=os.environ | lab.variables, check=True, timeout=120)
    until(lambda: not board.leftovers(), 10)


def test_two_files_are_compared_with_no_config_over_one_login_and_sent_once(job, machine, models):
    board = machine()
    head = shutil.copy(models / "slow.pte", job.folder / 'it\'s "$(touch owned)" ; x.pte')
    arguments = ("compare", models / "fast.pte", head, "--ssh", board.alias, "--cores", "big", "--json")
    case = job(*arguments, *WIDE, code=1).case
    assert (case["pairing"], case["causes"][0]["operator"]) == ("lockstep", "native_group_norm.out")
    assert (case["environment"]["serial"], case["head_runner"]["libc"], board.logins) == (board.alias, "glibc", 1)
    assert (case["cpus"], case["conditions"]["hottest_c"], case["conditions"]["clock_khz"]) == ([1], 47, 3000000)
    assert "Sending" not in job(*arguments, "--budget", "0.1", code=None).stderr
    until(lambda: not board.leftovers(), 10)
    assert not [*board.data.rglob("owned"), *board.data.glob("*/runs")]


def test_the_machines_of_a_pool_work_at_once_and_one_that_is_off_is_passed_over(job, machine):
    off, *pool = machine(), machine(), machine()
    off.do("unplug")
    for board in pool:
        (board.state / "stall").touch()
    job.configure("a=fast", "b=slow", host=[each.serial for each in (off, *pool)])
    running = job.start()
    until(lambda: all((board.state / "stalled").exists() for board in pool))
    for board in pool:
        (board.state / "stall").unlink()
    cases = job.finish(running, 0).cases
    assert {case["environment"]["serial"] for case in cases.values()} == {board.serial for board in pool}


def test_the_lease_is_on_the_machine_for_all_its_names_and_ends_with_a_killed_holder(job, machine):
    board = machine()
    (board.state / "stall").touch()
    job.configure("fast", host=board.serial)
    holder = job.start(output="first")
    until((board.state / "stalled").exists)
    assert is_locked(board.lease_file)
    job.configure("fast", host=board.alias)
    waiter = job.start()
    until(lambda: f"(held by process {holder.pid} on " in job.log())
    assert "Measuring" not in job.log()
    holder.send_signal(signal.SIGSTOP)
    (board.state / "stall").unlink()
    holder.kill()
    assert job.finish(waiter, 0).case["launches"] > 0
    until(lambda: not board.leftovers(), 10)


def test_a_key_and_a_host_key_come_from_variables_which_no_export_or_report_gets(job, lab, machine, monkeypatch):
    board, home = machine(), lab.folder / "ssh"
    key = (home / "key").read_text()
    for name in ("key", "key.pub", "known_hosts"):
        (home / name).unlink()
    # As a secret that was pasted on Windows.
    monkeypatch.setenv("BOARD_KEY", key.strip().replace("\n", "\r\n"))
    monkeypatch.setenv("BOARD_HOSTS", board.host_key_line)
    monkeypatch.setenv("OTHER", "kept")
    config = {
        "models": {"m": {"command": f'env > seen && cp "{job.models}/fast.pte" "$CI_PROF_OUTPUT"'}},
        "targets": {
            "p": {"kind": "ssh", "host": board.serial, "key-from": "BOARD_KEY", "known-hosts-from": "BOARD_HOSTS"}
        },
        "measure": {"budget": "0.2s"},
    }
    (job.folder / "ci_prof.yaml").write_text(json.dumps(config))
    ran = job.run(code=0)
    seen = (job.folder / "seen").read_text()
    assert (ran.case["launches"] > 0, "OTHER=kept" in seen, "BOARD_" in seen) == (True, True, False)
    written = b"".join(path.read_bytes() for path in job.folder.rglob("*") if path.is_file())
    assert key.splitlines()[2].encode() not in written + (ran.stdout + ran.stderr).encode()


def test_an_arm_machine_executes_sme2_kernels_and_doctor_says_so(job, arm_machine, models):
    board = arm_machine()
    shown = job("kernels", models / "linear.pte", "--ssh", board.serial, "--isa", "sme2,neon", "--json", code=0)
    sme2, neon = shown.json["cases"]
    assert (sme2["kernels"][0]["isa"], sme2["instructions"], neon["kernels"]) == ("sme2", None, [])
    report = job("doctor", "--ssh", board.serial, code=0).stdout
    assert all(part in report for part in ("ISA levels up to sme2", "with the glibc runner, on KleidiAI's sme2 kernel"))


def test_doctor_fails_a_machine_that_lacks_the_targets_cores(job, machine):
    job.configure("fast", host=machine().serial, cores="40")
    assert "has no core 40" in job("doctor", code=3).stdout


def test_a_mac_builds_its_own_runner(job, machine, runner_bundle, tmp_path, monkeypatch):
    """Its `ci_prof build` answers with a runner that this machine has built."""
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "cache"))
    mac = machine()
    mac.become_a_mac((FIXTURES / "devices/m4.sysctl.txt").read_text())
    job.configure("fast", host=mac.serial)
    assert "it has no ci_prof. Install ci_prof" in job.run(code=3).case["reason"]

    built = shutil.copytree(runner_bundle, mac.root / "home/built")
    manifest = json.loads((built / BUNDLE_FILE).read_text())
    manifest["facts"] |= {"platform": "darwin-arm64"}
    (built / BUNDLE_FILE).write_text(json.dumps(manifest))
    (program := mac.root / "home/.local/bin/ci_prof").parent.mkdir(parents=True)
    program.write_text('#!/bin/sh\necho "$*" > /home/asked\necho \'{"runners": [{"path": "/home/built"}]}\'\n')
    program.chmod(0o755)
    case = job.run(code=0).case
    assert (case["environment"]["device"], case["environment"]["isa"], case["launches"] > 0) == (
        "Apple M4",
        "sme2",
        True,
    )
    assert (mac.root / "home/asked").read_text().endswith("--platform darwin-arm64 --json\n")


def test_the_self_test_names_no_host(job, machine):
    board = machine()
    board.do("unplug")
    ran = job("doctor", "--self-test", "--ssh", board.alias, "--json", code=3)
    assert "Cannot connect to HOST" in ran.json["self_test"]["trials"][0]["detail"]
    assert not any(name in ran.stdout + ran.stderr for name in ("127.0.0.1", board.alias))


def test_a_sustained_run_shows_the_heat_and_the_clock_while_it_goes_on(job, machine):
    board = machine()
    config = {
        "models": {"m": {"pte": str(job.models / "fast.pte"), "sustained": "2s"}},
        "targets": {"p": {"kind": "ssh", "host": board.serial, "cores": "big"}},
        "measure": {"budget": "0.2s"},
    }
    (job.folder / "ci_prof.yaml").write_text(json.dumps(config))
    running = job.start()
    until(lambda: "without pause" in job.log() and board.runners())
    (runner,) = board.runners()
    # Held still, so that the run cannot end before the machine has been asked in its hot state.
    os.kill(runner, signal.SIGSTOP)
    (board.root / "sys/class/thermal/thermal_zone0/temp").write_text("81000\n")
    board.set_clock(1, "scaling_cur_freq", 1500000)
    until(lambda: board.logins == 2)
    os.kill(runner, signal.SIGCONT)
    case = job.finish(running, 0).case
    (run,) = case["sustained"]["head"]
    assert (len(run["moments"]), run["moments"][-1]["hottest_c"], run["moments"][-1]["clock_khz"]) == (60, 81, 1500000)
    assert next(each["head"] for each in case["metrics"] if each["name"] == "settled_latency") == run["settled_ns"]
    assert all("81 °C" in (job.folder / "run" / name).read_text() for name in ("report.md", "report.html"))
    until(lambda: not board.leftovers(), 10)
