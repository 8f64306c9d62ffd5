"""The required status while device jobs queue, run, die and are run again, which act cannot play."""

import pytest

from ci_prof.ci import gathering, pull_requests
from ci_prof.ci.workspace import Request, Workspace
from ci_prof.records.plan import TargetSpec
from ci_prof.records.run_folder import RESULT_FILE
from tests.rig.fake_github import PULL_REQUEST, OtherJob
from tests.rig.github_server import REPOSITORY, Reply
from tests.rig.step_files import read_outputs
from tests.support import records

JOB, ARTIFACT, MEMBER = "device (phone-1)", "ci_prof-device-phone-1-", f"cases/m/{RESULT_FILE}"
LABELS = ("self-hosted", "android")
SAME = records.result(records.side("a"), records.side("b")).model_dump_json()
SLOWER = records.result(records.side("a"), records.side("b", records.launches(2e6))).model_dump_json()


class Clock:
    """Sleeping takes no time. `at` has what happens once so many seconds have passed."""

    def __init__(self):
        self.now, self.at = 0, {}

    def sleep(self, seconds):
        self.now += seconds
        for moment in [moment for moment in self.at if moment <= self.now]:
            self.at.pop(moment)()


@pytest.fixture
def clock(monkeypatch):
    own = Clock()
    monkeypatch.setattr(gathering, "sleep", own.sleep)
    monkeypatch.setattr(gathering, "monotonic", lambda: own.now)
    return own


@pytest.fixture
def conclude(github, event, clock, tmp_path):
    def run(required=True, head_size=10**6, planned_in=1):
        branch = {"sha": "0" * 40, "repo": {"full_name": REPOSITORY}}
        event("pull_request", pull_request={"number": PULL_REQUEST, "base": branch, "head": branch})
        workspace, target = Workspace(tmp_path / "ci_prof"), TargetSpec(runs_on=LABELS, required=required)
        records.plan(records.planned(target=target, shard="phone-1")).save(workspace.results.plan_file)
        unmeasured = records.result(records.side("a", ()), records.side("b", (), model={"size_bytes": head_size}))
        unmeasured.save(workspace.results.path / MEMBER)
        settings = {"wait_s": 3600, "shard_cases": 1, "data_branch": "d", "committed_at": records.START}
        Request(flow="pull-request", suite="pull-request", attempt=planned_in, **settings).save(workspace.request_file)
        return pull_requests.conclude(workspace, None), read_outputs(tmp_path / "outputs")["stragglers"]

    return run


def test_a_late_result_is_taken_when_it_comes_even_after_an_outage(conclude, clock, upload, github):
    github.fail("actions/list-jobs-for-workflow-run", Reply(502, "Bad Gateway"), times=10)
    clock.at[600] = lambda: upload(f"{ARTIFACT}1", {MEMBER: SLOWER})
    assert conclude() == (1, "false")
    assert clock.now < 700
    assert "latency +100%" in github.comments[0].body


@pytest.mark.parametrize(
    ("jobs", "outcome", "waited_s", "said"),
    [
        ({JOB: "queued"}, (3, "true"), 3600, "took the job within 60 minutes"),
        ({JOB: "in_progress"}, (3, "true"), 3600, "still running after 60 minutes"),
        ({JOB: "completed"}, (3, "false"), 0, "ended without a result"),
        ({"device": "completed"}, (3, "false"), 0, "ended without a result"),
    ],
)
def test_a_missing_shard_fails_by_the_deadline_and_says_why(conclude, clock, github, jobs, outcome, waited_s, said):
    github.jobs = jobs
    assert (conclude(), clock.now) == (outcome, waited_s)
    assert said in github.comments[0].body
    assert len(github.calls) < 100


@pytest.mark.parametrize(("head_size", "code"), [(10**6, 0), (2 * 10**6, 1)])
def test_an_optional_target_is_soon_given_up_and_its_exact_gates_hold(conclude, clock, head_size, code):
    assert conclude(required=False, head_size=head_size) == (code, "true")
    assert clock.now < 2 * gathering.IDLE_S


@pytest.mark.parametrize("required", [False, True])
def test_a_runner_that_is_only_busy_is_waited_for(conclude, clock, upload, github, required):
    github.other_runs = [OtherJob("in_progress", ["Android", "sme2"]), OtherJob("queued", list(LABELS), 7200)]
    clock.at[1800] = lambda: upload(f"{ARTIFACT}1", {MEMBER: SLOWER})
    assert conclude(required=required) == (1, "false")


@pytest.mark.parametrize(
    ("other", "is_soon"),
    [
        (OtherJob("queued", list(LABELS), 7200), True),
        (OtherJob("queued", list(LABELS), 600), False),
        (OtherJob("queued", ["self-hosted", "gpu"], 7200), False),
        (OtherJob("queued", list(LABELS), 30 * 86400), False),
    ],
    ids=["overdue", "not overdue yet", "for another runner", "stuck"],
)
def test_a_lab_that_has_kept_another_job_waiting_too_long_costs_no_full_wait(conclude, clock, github, other, is_soon):
    github.other_runs = [other, OtherJob("in_progress", ["ubuntu-latest"])]
    assert conclude() == (3, "true")
    assert (clock.now < 2 * gathering.IDLE_S) == is_soon
    assert ("Another job has waited 2 hours" in github.comments[0].body) == is_soon


def test_a_result_from_before_the_plan_does_not_count(conclude, upload, github, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    github.jobs = {JOB: "completed"}
    upload(f"{ARTIFACT}1", {MEMBER: SAME})
    assert conclude(planned_in=2)[0] == 3


@pytest.mark.parametrize(("status", "code"), [("completed", 1), ("in_progress", 0)])
def test_an_earlier_attempts_result_stands_unless_its_job_runs_again(
    conclude, clock, upload, github, monkeypatch, status, code
):
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    github.jobs = {JOB: status}
    upload(f"{ARTIFACT}1", {MEMBER: SLOWER})
    clock.at[60] = lambda: (upload(f"{ARTIFACT}2", {MEMBER: SAME}), github.jobs.update({JOB: "completed"}))
    assert conclude()[0] == code


@pytest.mark.parametrize("files", [{"../../escaped": SAME}, {MEMBER: "{"}, {MEMBER: SAME.replace('"m"', '"other"')}])
def test_a_shard_that_does_not_match_the_plan_never_passes(conclude, upload, tmp_path, files):
    upload(f"{ARTIFACT}1", files)
    assert conclude()[0] == 3
    assert not list(tmp_path.rglob("escaped"))


def test_a_run_that_a_push_cancelled_does_not_cry_failure(conclude, github):
    github.jobs, github.head = {JOB: "completed"}, ("1" * 40, REPOSITORY)
    assert conclude()[0] == 3
    assert "Failed" not in github.comments[0].body
