"""A target's `acquire` and `release`."""

import json
import signal

import pytest

from ci_prof import targets
from ci_prof.commands.doctor import device_checks
from ci_prof.errors import NotAcquiredError
from ci_prof.pipeline import planning, projects
from ci_prof.pipeline.options import Options
from ci_prof.records.devices import Rental, Waits
from ci_prof.records.plan import TargetSpec
from ci_prof.targets.remote import rentals
from tests.rig.lab import until
from tests.support.cli import assert_no_number, processes_mentioning

RELEASE = 'echo "released $CI_PROF_ADDRESS" >> log'


@pytest.fixture
def reached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def reach(acquire, release=RELEASE, kind="ssh", limit_s=60):
        spec = TargetSpec(kind=kind, rental=Rental(acquire=acquire, release=release), waits=Waits(acquire_s=limit_s))
        return targets.kind_of(spec).reached(spec)

    return reach


def test_a_device_is_acquired_once_and_released_after_an_error_with_its_tunnel_still_up(reached, tmp_path):
    acquire = f"echo acquired >> log; sh -c 'sleep 600; : {tmp_path}' & echo $! > \"$CI_PROF_STATE/id\"; echo pi@b:22"
    release = f'kill -0 "$(cat "$CI_PROF_STATE/id")"; {RELEASE}'
    with pytest.raises(KeyError), rentals.kept():
        for _ in range(2):
            with reached(acquire, release) as spec:
                assert spec.access.hosts == ("pi@b:22",)
        raise KeyError
    assert (tmp_path / "log").read_text() == "acquired\nreleased pi@b:22\n"
    until(lambda: not processes_mentioning(f": {tmp_path}"), 10)


@pytest.mark.parametrize(
    ("acquire", "limit_s", "said"),
    [("exit 7", 60, "exited with code 7"), ("sleep 600", 0.2, "did not end within"), ("echo all ok", 60, "no address")],
)
def test_an_acquire_that_fails_is_released_and_not_repeated(acquire, limit_s, said, reached, tmp_path):
    with rentals.kept():
        for _ in range(2):
            with pytest.raises(NotAcquiredError, match=said), reached(acquire, limit_s=limit_s):
                pass
    assert (tmp_path / "log").read_text().count("released") == 1


@pytest.mark.parametrize(
    ("printed", "serial", "remote"), [("localhost:7", None, "localhost:7"), ("3A20", "3A20", None), ("", None, None)]
)
def test_a_phone_is_named_by_its_address_or_its_serial_or_is_simply_attached(printed, serial, remote, reached):
    with reached(f"echo {printed}", kind="adb") as spec:
        assert (spec.serial, spec.remote) == (serial, remote)


def test_a_release_that_fails_is_told(reached, monkeypatch):
    warnings = []
    monkeypatch.setattr(rentals.progress, "warn", warnings.append)
    with reached("echo board", "echo no such reservation; exit 1"):
        pass
    assert (warnings[0], "may still be rented" in warnings[1]) == ("no such reservation", True)


def test_a_new_machine_is_waited_for_and_released_even_if_the_job_is_killed(job, lab, machine):
    board = machine()
    board.do("unplug")
    (lab.folder / "ssh/known_hosts").unlink()
    acquire = f"echo '{board.host_key_line}' > \"$CI_PROF_STATE/known_hosts\"; echo {board.serial}"
    job.configure("medium", host=[], platform="linux-x86_64", acquire=acquire, release=RELEASE)
    running = job.start()
    until(lambda: "for a machine to answer" in job.log())
    board.do("plug")
    until(board.runners)
    running.send_signal(signal.SIGKILL)
    until(lambda: (job.folder / "log").read_text() == f"released {board.serial}\n", ignoring=OSError)
    until(lambda: not board.leftovers(), 10)


def test_a_rented_phone_serves_all_cases_and_the_secret_stays_out_of_a_failure(job, lab, monkeypatch):
    phone = lab.phone(connect=False)
    acquire = f"echo acquired >> log; echo {phone.serial}"
    job.configure("a=fast", "b=fast", platform="linux-x86_64", acquire=acquire, release=RELEASE)
    assert all(case["launches"] for case in job.run(code=0).cases.values())
    assert (job.folder / "log").read_text() == f"acquired\nreleased {phone.serial}\n"

    monkeypatch.setenv("CLOUD_TOKEN", "very-secret")
    job.configure("fast", platform="linux-x86_64", acquire='echo "bad $CLOUD_TOKEN" >&2; exit 1', needs="CLOUD_TOKEN")
    ran = job.run(code=3)
    assert_no_number(ran.case, "device-not-acquired")
    assert ("bad very-secret" in ran.stderr, "very-secret" in ran.stdout) == (True, False)


def test_nothing_is_acquired_for_a_model_that_has_not_changed(repository, models, phone_bundle):
    def config(acquire):
        target = {"kind": "ssh", "platform": "linux-x86_64", "acquire": acquire}
        return json.dumps({"models": {"m": {"pte": "m.pte"}}, "targets": {"p": target}})

    edited = {"ci_prof.yaml": config("touch acquired; false")}
    repository.change({"ci_prof.yaml": config("touch acquired; exit 1"), "m.pte": models / "fast.pte"}, edited)
    ran = repository.run("check", "--base", "main", "--json")
    assert (ran.code, ran.case["state"], (repository.path / "acquired").exists()) == (0, "identical", False)
    assert "The base's commands, hosts and secrets apply" in " ".join(ran.json["notes"])


def test_from_a_subfolder_a_secret_address_is_not_reported_and_a_failed_release_is(job, machine, monkeypatch):
    monkeypatch.setenv("ADDRESS", (board := machine()).alias)
    job.configure("fast", host=[], platform="linux-x86_64", acquire="sh start.sh", release="exit 4", needs="ADDRESS")
    (job.folder / "start.sh").write_text('echo "$ADDRESS"')
    job.folder /= "inner"
    job.folder.mkdir()
    assert job.run(code=0).case["launches"] > 0
    written = {path.name: path.read_bytes() for path in job.folder.rglob("*") if path.is_file()}
    assert [name for name, content in written.items() if board.alias.encode() in content] == []
    assert b"may still be rented" in written["report.md"]


def test_doctor_tells_of_a_release_that_fails_and_of_a_secret_that_is_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = TargetSpec(kind="ssh", rental=Rental(acquire="exit 1", release="exit 4", needs=("UNSET_TOKEN",)))
    (acquiring,), (releasing,) = (each.problems for each in device_checks.examine([spec]))
    assert ("UNSET_TOKEN, which it needs, is empty" in acquiring, "may still be rented" in releasing) == (True, True)


def test_nothing_is_acquired_if_the_change_moves_the_script_that_releases(repository, tmp_path, monkeypatch):
    def project(script):
        target = {"kind": "ssh", "platform": "linux-x86_64", "acquire": "touch acquired", "release": f"./{script}"}
        return {"ci_prof.yaml": json.dumps({"models": {"m": "zoo:mlp"}, "targets": {"p": target}}), script: ""}

    repository.change(project("stop.sh"), project("scripts/stop.sh") | {"stop.sh": None})
    head = projects.open_head(repository.path / "ci_prof.yaml")
    with projects.open_base(head, "main") as base:
        rental = planning.make_plan(head, base, Options()).cases[0].target.rental
    monkeypatch.chdir(tmp_path)
    with rentals.kept(), pytest.raises(NotAcquiredError, match=r"removes \./stop\.sh"):
        rentals.acquire(rental, 60)
    assert not (tmp_path / "acquired").exists()
