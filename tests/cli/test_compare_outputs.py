"""Every kind of output and of file, through `compare --same-outputs`."""

import numpy as np
import onnx
import pytest

from benchmarks.catalogue.pieces import graph, matrix
from tests.support import onnx_models
from tests.support.cli import BRIEF, FIXTURES, ci_prof

pytestmark = pytest.mark.slow
FLAGS = ("--same-outputs", "1", *BRIEF, "--json")


def compare(base, head, *flags):
    """Only the outputs' outcomes and words, since times this short are noise."""
    case = ci_prof("compare", base, head, *FLAGS, *flags).case
    assert case["verdict"] != "failed", case["reason"]
    return {check["against"]: (check["outcome"], check["detail"]) for check in case["outputs"]}


def pair(folder, base, head):
    for name, write in (("a", base), ("b", head)):
        write(folder / f"{name}.onnx")
    return folder / "a.onnx", folder / "b.onnx"


def zipped(factor):
    def write(path):
        text = """<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 3]>
            main (float[1, 2] x) => (seq(map(int64, float)) y)
            { t = Mul(x, k) y = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (t) }"""
        model = onnx.parser.parse_model(text)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(factor), "k"))
        onnx.save(model, path)

    return write


def scaled(output, body):
    return lambda factor: graph(f"(float[4] x) => ({output} y) {{ t = Mul(x, k) {body} }}", k=np.float32(factor))


KINDS = {
    "sequence": scaled("seq(float[4])", "y = SequenceConstruct(x, t)"),
    "optional": scaled("optional(float[4])", "y = Optional(t)"),
    "strings": scaled("string[4]", "y = Cast <to = 8> (t)"),
    "scalar": scaled("float", "y = ReduceSum <keepdims = 0> (t)"),
    "map": zipped,
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_output_is_compared(tmp_path, kind):
    same, other = pair(tmp_path, KINDS[kind](1), KINDS[kind](-1))
    assert (compare(same, same)["base"][0], compare(same, other)["base"][0]) == ("agrees", "wrong")


def test_an_optional_that_is_now_absent_is_wrong(tmp_path):
    absent = graph("(float[4] x) => (optional(float[4]) y) { y = Optional <type: type_proto = float[4]> () }")
    assert "is nothing, not float32" in compare(*pair(tmp_path, KINDS["optional"](1), absent))["base"][1]


def test_generated_inputs_are_signed(tmp_path):
    sides = (graph(f"(float[8] x) => (float[8] y) {{ y = {name}(x) }}") for name in ("Relu", "Abs"))
    assert compare(*pair(tmp_path, *sides))["base"][0] == "wrong"


def test_generated_ids_are_spread_over_the_table(tmp_path, models):
    table = matrix(100, 4)
    text = "(int64[1, 5] ids) => (float[1, 5, 4] y) { own = Cast <to = 6> (ids) y = Gather(w, own) }"
    sides = graph(text, w=table), graph(text, w=table * (np.arange(100) < 50)[:, None].astype(np.float32))
    assert compare(*pair(tmp_path, *sides))["base"][0] == "wrong"
    assert compare(models / "table.pte", models / "emptied_table.pte")["base"][0] == "wrong"


def test_outputs_that_may_differ_are_still_not_said_to_agree(models):
    flags = (*BRIEF, "--json")
    (check,) = ci_prof("compare", models / "table.pte", models / "emptied_table.pte", *flags, code=0).case["outputs"]
    assert (check["outcome"], check["error_pct"]) == ("differs", 100)


def test_inputs_are_bound_by_name(tmp_path):
    def side(order, operands):
        return graph(f"(float[4] {order[0]}, float[4] {order[1]}) => (float[4] y) {{ y = Sub({operands}) }}")

    assert compare(*pair(tmp_path, side("ab", "a, b"), side("ba", "a, b")))["base"][0] == "agrees"
    assert compare(*pair(tmp_path, side("ab", "a, b"), side("ba", "b, a")))["base"][0] == "wrong"


def test_a_programs_scalars_and_later_calls_are_compared(models):
    assert compare(models / "item.pte", models / "other_item.pte")["base"][0] == "wrong"
    assert "after the first call" in compare(models / "counter.pte", models / "forgetful.pte")["base"][1]


def test_the_first_wrong_operator_of_a_program_is_named(models):
    case = ci_prof("compare", models / "table.pte", models / "emptied_table.pte", *FLAGS).case
    assert case["divergence"]["operator"] == "embedding.out"


def test_a_bundled_program_brings_its_inputs_and_outputs(models):
    found = [compare(*[models / f"{name}.bpte"] * 2)["reference"] for name in ("bundled", "bundled_wrongly")]
    assert (found[0][0], "by 50%" in found[1][1]) == ("agrees", True)


def test_an_ort_file_gives_what_its_onnx_gave(tmp_path):
    """The fixture is this model, as ONNX Runtime saved it with `session.save_model_format`."""
    onnx_models.save(tmp_path / "m.onnx", rows="rows", width=4)
    assert compare(tmp_path / "m.onnx", FIXTURES / "matmul.ort", "--dim", "rows=3")["base"][0] == "agrees"


def test_test_data_may_hold_sequences_and_nan(tmp_path):
    graph("(float[2] x) => (seq(float[2]) y) { t = Sqrt(x) y = SequenceConstruct(x, t) }")(model := tmp_path / "m.onnx")
    onnx_models.save_tensor(tmp_path / "test_data_set_0/input_0.pb", given := np.float32([4, -1]))
    for root, words in ((2, "within"), (4, "by 50%")):
        expected = onnx.numpy_helper.from_list([given, np.float32([root, np.nan])])
        (tmp_path / "test_data_set_0/output_0.pb").write_bytes(expected.SerializeToString())
        found = compare(model, model)
        assert (words in found["reference"][1], "finite" in found) == (True, False)


def test_a_size_may_be_zero_and_a_rank_unknown(tmp_path):
    text = "(float[past, 4] cache, float[1, 4] x) => (float[?, 4] y) { y = Concat <axis = 0> (cache, x) }"
    assert compare(*pair(tmp_path, graph(text), graph(text)), "--dim", "past=0")["base"][0] == "agrees"
    unranked = graph("(float[] x) => (float[] y) { y = MatMul(x, w) }", w=matrix(4, 4))
    np.save(tmp_path / "x.npy", matrix(3, 4))
    assert compare(*pair(tmp_path, unranked, unranked), "--input", tmp_path / "x.npy")["base"][0] == "agrees"
    failed = ci_prof("compare", tmp_path / "a.onnx", tmp_path / "b.onnx", "--json", code=3)
    assert ("gives no shape for x" in failed.stderr, "\x1b" in failed.case["failure"]["evidence"]) == (True, False)
