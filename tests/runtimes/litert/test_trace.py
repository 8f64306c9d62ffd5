"""LiteRT's events as operators, with their places in the model."""

import pytest

from ci_prof.errors import InputError
from ci_prof.records.results import Site
from ci_prof.runtimes import trace_files
from ci_prof.runtimes.litert import origins, tflite
from ci_prof.traces import locating
from ci_prof.traces.categories import categorise
from tests.support import tflite_models
from tests.support.cli import FIXTURES

# Of tflite_models.save_loop.
LOOP = FIXTURES / "traces/loop.litert"


def test_a_loops_operators_add_up_over_its_turns_and_each_has_its_layer(tmp_path):
    rows = trace_files.read(LOOP, by_node=True, cold=1).in_order[:-1]
    sites = [Site(name=row.name, kind=row.kind, category=row.category, instruction=row.instruction) for row in rows]
    model = tflite.load(tflite_models.save_loop(tmp_path / "m.tflite"))
    located = locating.located(sites, origins.source_map(model, sites))
    own = [(site, row) for site, row in zip(located, rows, strict=True) if "Reshape" not in row.name]
    assert [(site.source.module, row.kind, row.calls) for site, row in own] == [
        ("before", "delegated", 1), ("turns", "portable", 1), ("goes_on", "portable", 3), ("next", "portable", 2),
        ("inner", "delegated", 2), ("sum", "portable", 2), ("after", "delegated", 1),
    ]  # fmt: skip
    assert next(row.mean_ns for row in rows if row.name == "WHILE") == 0


def test_a_gpus_kernels_count_and_the_profilers_repetitions_of_them_do_not():
    rows = trace_files.read(FIXTURES / "traces/gpu.litert").operators
    times_us = {row.name: row.mean_ns // 1000 for row in rows}
    assert [times_us[name] for name in ("LITERT_WEBGPU", "fully_connected", "LOG_SOFTMAX")] == [0, 272, 7]
    # Nor do its six readings of the memory in use.
    assert sum(times_us.values()) == 93958 - 93581 + 272 - 6 * 27


def test_an_operator_has_no_source_where_the_graph_that_ran_is_not_the_files(tmp_path):
    model = tflite.load(tflite_models.save(tmp_path / "m.tflite", width=4))
    assert not origins.source_map(model, [Site(name="TANH", kind="portable", category="Other", instruction=0)]).calls


@pytest.mark.parametrize("damage", [lambda text: text[:-9], lambda text: text[5:], lambda text: text + "event 2\n"])
def test_a_damaged_trace_is_refused(tmp_path, damage):
    (tmp_path / "t.litert").write_text(damage(LOOP.read_text()))
    with pytest.raises(InputError, match="cut off"):
        trace_files.read(tmp_path / "t.litert")


def test_literts_own_operators_have_their_categories():
    names = ("TRANSPOSE_CONV", "BATCH_MATMUL", "CONCATENATION", "PADV2", "LOGISTIC", "CUMSUM")
    assert list(map(categorise, names)) == ["Convolution", "GEMM", *["Data Movement"] * 2, "Elementwise", "Other"]
