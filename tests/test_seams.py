"""A copy of ci_prof gains a runtime and a kind of target, each by one module and one line."""

import shutil

import pytest

from tests.support.cli import FIXTURES, PROJECT, WIDE, ci_prof

pytestmark = pytest.mark.slow
# The toy runtime fills it.
METRIC = [
    ("records/artifacts.py", "    delegate_calls: NonNegativeInt\n", "    additions: int | None = None\n"),
    ("records/metrics.py", "MetricName = Literal[", "'additions',"),
    (
        "records/metrics.py",
        "METRICS: dict[MetricName, Metric] = {",
        "'additions': Metric('additions', 'count', exact=True, of_files='additions', gate=Gate()),",
    ),
]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    package = shutil.copytree(PROJECT / "ci_prof", tmp_path_factory.mktemp("extended") / "ci_prof")
    for room, toy, last in (("runtimes", "runtime", "OnnxRuntime()"), ("targets", "target", "AdbKind()")):
        shutil.copy(FIXTURES / f"toys/{toy}.py", package / room / "toy.py")
        listing = package / room / "__init__.py"
        added = f"{last}, __import__('ci_prof.{room}.toy', fromlist='Toy').Toy()"
        listing.write_text(listing.read_text().replace(last, added))
    for file, after, added in METRIC:
        (package / file).write_text((package / file).read_text().replace(after, after + added, 1))
    return {"PYTHONPATH": str(package.parent)}


def test_a_check_runs_the_new_runtime_on_the_new_kind_of_target(extended, repository):
    config = "models: {m: 'count:m.count'}\ntargets: {mine: {kind: bench}}\ncounting: 1.2.3"
    repository.change({"ci_prof.yaml": config, "m.count": "100000"}, {"m.count": "300000"})
    case = repository.check(env=extended, code=1).case
    assert (case["id"], case["reason"][:9], case["operators"][0]["name"]) == ("m.mine", "latency +", "Add")
    assert (case["environment"]["device"], case["head_runner"]["runtime_version"]) == ("The toy bench", "1.2.3")


def test_they_work_with_no_config_and_are_in_the_manual(extended, tmp_path):
    (tmp_path / "a.count").write_text("100000")
    flags = ("--target", "bench", "--counting", "1.2.3", "--output", "run", *WIDE)
    said = ci_prof("compare", "a.count", "a.count", *flags, cwd=tmp_path, env=extended, code=0).stdout
    assert "Counting 1.2.3" in said
    assert "Add" in ci_prof("analyze", "run", cwd=tmp_path, env=extended, code=0).stdout
    keys = ci_prof("schema", "--markdown", cwd=tmp_path, env=extended, code=0).stdout
    assert ("A file with one number." in keys, "`bench` is a toy." in keys) == (True, True)


def test_the_new_metric_has_a_gate(extended, repository):
    config = "models: {m: 'count:m.count'}\nmeasure: {budget: 0.1s}\ngates: {latency: off, additions: 10%}"
    repository.change({"ci_prof.yaml": config, "m.count": "1000"}, {"m.count": "1200"})
    case = repository.run("check", "--base", "main", "--json", env=extended, code=1).case
    assert case["reason"].startswith("additions +20")


def test_a_key_that_the_new_runtime_would_ignore_is_refused(extended, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text("models: {m: {count: m.count, inputs: x.npy}}")
    assert "this key goes with `pte`" in ci_prof("plan", cwd=tmp_path, env=extended, code=2).stderr
