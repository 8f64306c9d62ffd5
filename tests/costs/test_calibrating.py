"""Profiles are fitted to simulated devices, whose true prices the tests know."""

import json

import numpy as np
import pytest

from ci_prof.costs import estimates, fitting, profiles
from ci_prof.records.cases import Case
from ci_prof.records.results import CaseResult, Node, Observation
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.records.work import CostProfile
from tests.support import records
from tests.support.cli import ci_prof

PHONE = records.ENVIRONMENT.replace(device="Test phone", platform="android-arm64", isa="sme2")
EMULATOR = records.ENVIRONMENT.replace(device="QEMU", platform="linux-aarch64", isa="sme2", emulated=True)


def device(random):
    """Up to three times dearer than a built-in core, in each resource by itself."""
    prices = profiles.BUILT_IN["c1-ultra"].high
    ns = {resource: price * random.uniform(0.7, 3) for resource, price in prices.ns.items()}
    return prices.replace(ns=ns | {"operators": 900}, overlap=random.uniform(0, 1))


def model(random, operators=30):
    def work():
        size, kind = 10 ** random.uniform(4, 6.5), random.integers(4)
        amounts = [
            {"outer_products_32": 200, "streaming_bytes": 20, "bytes_loaded": 20, "distinct_bytes": 1},
            {"outer_products_32": 1, "streaming_bytes": 4, "bytes_loaded": 4, "distinct_bytes": 4},
            {"vector": 4, "scalar": 1, "bytes_loaded": 8, "distinct_bytes": 1},
            {"scalar": 20, "bytes_loaded": 8, "distinct_bytes": 1},
        ][kind]
        return {name: int(size * each * random.uniform(0.5, 2)) for name, each in amounts.items()}

    return [work() for _ in range(operators)]


def timed(works, prices, random, noise=0.05):
    return [fitting.Timed(work, estimates.time_ns(work, prices) * random.lognormal(0, noise)) for work in works]


def nodes(works):
    return [
        Node(name=f"Op{at}", kind="delegated", category="Other", instructions=1, work=own)
        for at, own in enumerate(works)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_a_fitted_range_is_narrow_and_holds_a_model_that_it_never_saw(seed):
    random = np.random.default_rng(seed)
    prices = device(random)
    fit = fitting.fit({name: timed(model(random), prices, random) for name in "abcd"}, "phone", "", "sme2")
    new = model(random)
    low, high = estimates.range_ns(nodes(new), fit.profile)
    assert low < sum(estimates.time_ns(work, prices) for work in new) < high < 1.4 * low
    assert "outer_products_8" in fit.unseen


def test_a_model_that_the_prices_cannot_explain_shows_in_the_error_and_widens_the_range():
    random = np.random.default_rng(0)
    prices = device(random)
    models = {name: timed(model(random), prices, random) for name in "abcd"}
    models["d"] = [each._replace(time_ns=2 * each.time_ns) for each in models["d"]]
    fit = fitting.fit(models, "phone", "", "sme2")
    assert fit.held_out[-1].error == pytest.approx(-0.5, abs=0.05)
    assert fit.margin > 0.9


def run_folder(path, environment, sides):
    folder = RunFolder(path)
    path.mkdir()
    records.plan(*map(records.planned, sides)).save(folder.plan_file)
    for name, side in sides.items():
        result = CaseResult(case=Case(id=name, model=name), environment=environment, pairing="solo", head=side)
        result.save(folder.cases / name / RESULT_FILE)
    return path


def runs(tmp_path, names="abc", environment=PHONE):
    random = np.random.default_rng(1)
    prices, on_device, counted = device(random), {}, {}
    for name in names:
        works = model(random)
        times = enumerate(timed(works, prices, random))
        on_device[name] = records.side(
            name, operators=[records.operator(f"Op{at}", each.time_ns) for at, each in times]
        )
        counted[name] = records.side(name, (), observation=Observation(isa="sme2", counted=True, nodes=nodes(works)))
    return run_folder(tmp_path / "timed", environment, on_device), run_folder(tmp_path / "counted", EMULATOR, counted)


def test_calibrate_writes_a_profile_that_a_config_can_name(tmp_path):
    shown = ci_prof("calibrate", *runs(tmp_path), "--output", tmp_path / "phone.json", "--json", code=0).json
    assert [each["model"] for each in shown["held_out"]] == ["a", "b", "c"]
    assert all(abs(each["error_pct"]) < 10 for each in shown["held_out"])
    assert profiles.named(["phone.json"], tmp_path) == (CostProfile.load(tmp_path / "phone.json"),)
    assert json.loads((tmp_path / "phone.json").read_text())["about"] == "Test phone, fitted to 3 models"


@pytest.mark.parametrize(
    ("made", "problem"),
    [
        ({"names": "ab"}, "these runs have 2"),
        ({"environment": records.ENVIRONMENT}, "only an Arm processor"),
        ({"environment": PHONE.replace(isa="neon")}, "this runtime and Neon"),
    ],
)
def test_runs_that_cannot_give_a_profile_are_refused(made, problem, tmp_path):
    assert problem in ci_prof("calibrate", *runs(tmp_path, **made), "--output", tmp_path / "p.json", code=2).stderr
    assert not (tmp_path / "p.json").exists()


def test_calibrate_replaces_no_other_file(tmp_path):
    (kept := tmp_path / "ci_prof.yaml").write_text("models: {}")
    assert "is no profile" in ci_prof("calibrate", *runs(tmp_path), "--output", kept, code=2).stderr
    assert kept.read_text() == "models: {}"
