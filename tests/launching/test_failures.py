import signal

import pytest

from ci_prof import process
from ci_prof.errors import RunnerStartError
from ci_prof.launching import failures
from ci_prof.launching.side import Side
from ci_prof.records.artifacts import RunnerBundle
from ci_prof.runtimes import DEFAULT
from tests.support import records

SIDE = Side("head", None, RunnerBundle(facts=records.RUNNER, digests={}), None, None, None, remedies=DEFAULT.remedies)


@pytest.mark.parametrize(
    ("ending", "log", "kind", "said"),
    [
        (-signal.SIGKILL, "", "runner-crashed", "out of memory"),
        (-signal.SIGSEGV, "", "runner-crashed", "SIGSEGV"),
        (-signal.SIGILL, "", "runner-crashed", "an instruction that the processor lacks"),
        (-signal.SIGABRT, "std::bad_alloc", "runner-crashed", "ran out of memory"),
        (None, "", "runner-hung", "no answer in 9 s"),
        (1, "E 00:01 executorch:Missing operator: [0] mine::twice", "runner-failed", "lacks the operator mine::twice"),
        (1, "".join(f"Missing operator: [{n}] my::op{n}\n" for n in range(12)), "runner-failed", "my::op0, my::op1,"),
        (1, "PTE file relies on the constant_buffer path, which is disabled", "runner-failed", "too old"),
        (1, "Backend VulkanBackend is not registered", "runner-failed", "lacks the backend VulkanBackend"),
    ],
)
def test_each_ending_of_a_runner_has_its_remedy(ending, log, kind, said):
    error = failures.explain(SIDE, "inference", ending, log, timeout_s=9).error
    assert (error.kind, said in error.message, "executorch:" in error.evidence) == (kind, True, False)


@pytest.mark.parametrize(
    ("ending", "kind", "said"),
    [
        (-signal.SIGKILL, "device-lost", "free memory"),
        (-signal.SIGTERM, "device-lost", "killed by SIGTERM"),
        (-signal.SIGINT, "device-lost", "killed by SIGINT"),
        (-signal.SIGHUP, "device-lost", "killed by SIGHUP"),
        (-signal.SIGSEGV, RunnerStartError.kind, "does not start here"),
    ],
)
def test_a_conductor_that_another_process_ended_is_not_said_to_be_built_wrongly(ending, kind, said):
    error = failures.of_conductor(SIDE, process.Finished(ending, "", ""))
    assert (error.kind, said in error.message) == (kind, True)
