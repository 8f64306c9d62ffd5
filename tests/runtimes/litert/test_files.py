"""What ci_prof reads from a .tflite file and packs for its runner."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given
from hypothesis import strategies as st

from ci_prof import runtimes
from ci_prof.errors import InputError
from ci_prof.models import tensors
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.uses import Use
from ci_prof.runtimes.litert import graphs, library, operator_names, tflite, watching
from tests.support import tflite_models
from tests.support.cli import PROJECT

LITERT = runtimes.named("litert")
SMOKE = (PROJECT / "ci_prof/runtimes/litert/smoke.tflite").read_bytes()


def pack(path, method="forward", **about):
    (folder := path.parent / "artifact").mkdir(exist_ok=True)
    artifact = LITERT.pack(ModelFiles(path, path.name, **about), Use(method), folder, None)
    return artifact, [tensors.read(folder, each) for each in artifact.inputs]


def test_the_operators_have_the_names_of_the_schema():
    known = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    assert known == operator_names.BY_CODE


def test_the_shipped_sample_is_up_to_date(tmp_path):
    assert tflite_models.save(tmp_path / "m.tflite", rows=32, width=16).read_bytes() == SMOKE


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\0\0PK\3\4 and the rest", "MediaPipe .task"),
        (b"\x08", "not a .tflite"),
        (SMOKE[:200], "cut off"),
        (SMOKE[:-8], "cut off"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused(tmp_path, content, said):
    (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(InputError, match=said):
        LITERT.check_readable(tmp_path / "m.tflite", "forward")


@given(
    st.lists(st.tuples(st.integers(0, 400), st.binary(min_size=1, max_size=4)), min_size=1, max_size=3), st.booleans()
)
def test_a_damaged_file_is_packed_or_refused(tmp_path_factory, edits, at_the_end):
    content = bytearray(SMOKE)
    for at, written in edits:
        start = len(content) - 4 - at if at_the_end else at
        content[start : start + len(written)] = written
    (path := tmp_path_factory.mktemp("damaged") / "m.tflite").write_bytes(content)
    try:
        artifact, _ = pack(path)
    except InputError as error:
        assert error.message.endswith(".")
    else:
        assert artifact.facts.size_bytes == len(SMOKE)


def test_a_signature_is_chosen_by_name_and_the_only_one_needs_none(tmp_path):
    assert pack(tflite_models.save(tmp_path / "one.tflite", width=4))[0].method == "serving_default"
    path = tflite_models.save_two_signatures(tmp_path / "two.tflite")
    assert [each.name for each in pack(path, "subtract")[0].facts.inputs] == ["right", "left"]
    with pytest.raises(InputError, match="has the signatures double, subtract"):
        pack(path)
    with pytest.raises(InputError, match="'subtract'"):
        pack(path, "substract")


def test_free_dimensions_are_named_by_input_and_axis_or_as_the_batch(tmp_path):
    path = tflite_models.save_two_signatures(tmp_path / "m.tflite")
    assert "right_0=1, left_0=1" in pack(path, "subtract")[0].notes[0]
    artifact, arrays = pack(path, "subtract", sizes={"batch": 3, "left_0": 5})
    assert ([each.shape for each in arrays], artifact.notes) == ([(3, 2), (5, 2)], ())
    for sizes, said in (({"bach": 3}, "'batch'"), ({"left_1": 3}, "no free dimension"), ({"batch": 0}, "above 0")):
        with pytest.raises(InputError, match=said):
            pack(path, "subtract", sizes=sizes)


def test_a_quantised_input_takes_its_integers_or_real_numbers_and_is_generated_over_its_range(tmp_path):
    path = tflite_models.save_quantised(tmp_path / "m.tflite", scale=0.5, zero=-28)
    integers = np.full((4, 32), -26, np.int8)
    integers.tofile(tmp_path / "raw.bin")
    np.save(tmp_path / "integers.npy", integers), np.save(tmp_path / "real.npy", np.ones((4, 32)))
    for name in ("raw.bin", "integers.npy", "real.npy"):
        assert (pack(path, inputs=[tmp_path / name])[1][0] == 1).all()
    (feed,) = LITERT.feeder(ModelFiles(path, "m"), Use())({"x": integers})
    assert (feed.arrays[0] == 1).all()
    artifact, (generated,) = pack(path)
    assert artifact.value_ranges == {"x": (-50, 77.5)}
    assert -50 <= generated.min() < -40 < 70 < generated.max() <= 77.5


def test_ids_state_and_weights_are_found(tmp_path):
    model = tflite_models.Model()
    graph = model.graph()
    ids, table = graph.input("ids", [3], "int32"), graph.constant(np.zeros((50, 8), np.float32))
    rows = graph.apply("GATHER", [table, ids], graph.tensor("rows", [3, 8]), "GatherOptions")
    graph.returns(graph.linear("y", rows, tflite_models.weights(8)))
    artifact, _ = pack(model.save(tmp_path / "m.tflite"))
    assert (artifact.id_limits, artifact.stateful) == ({"ids": 50}, False)
    assert (artifact.facts.weights.in_place_bytes, artifact.facts.weights.packed_bytes) == (1600, 256)
    assert not graphs.follows_values(tflite.load(tmp_path / "m.tflite"))

    graph.own.tensors[rows].isVariable = True
    best = graph.apply("ARG_MAX", [rows, graph.constant(np.int32(1))], graph.tensor("best", [3], "int32"))
    graph.apply("GATHER", [table, best], graph.tensor("again", [3, 8]), "GatherOptions")
    assert pack(model.save(tmp_path / "m.tflite"))[0].stateful
    assert graphs.follows_values(tflite.load(tmp_path / "m.tflite"))


def test_the_watched_copy_gives_each_layer_to_literts_own_interpreter(tmp_path):
    path = tflite_models.save(tmp_path / "m.tflite", layers=2, rows=1, width=4)
    assert watching.write(path, "serving_default", tmp_path / "watched.tflite")
    x = np.ones((1, 4), np.float32)
    given = Interpreter(str(tmp_path / "watched.tflite")).get_signature_runner()(x=x)
    assert given.keys() == {"y", "net/layer0"}
    np.testing.assert_allclose(given["net/layer0"], x @ tflite_models.weights(4).T, rtol=1e-5)


def test_a_release_with_an_older_abi_is_refused_by_name():
    with pytest.raises(InputError, match=r"LiteRT 2\.1\.0 has an ABI that ci_prof does not know"):
        library.library_of("2.1.0", "linux-x86_64")


def test_signatures_that_nobody_chose_to_leave_out_are_named(tmp_path):
    model = tflite_models.Model()
    for key in ("serving_default", "decode"):
        graph = model.graph()
        x = graph.input("x", [1, 2])
        graph.sign(key, {"x": x}, {"y": graph.running_sum("y", x)})
    path = model.save(tmp_path / "m.tflite")
    assert pack(path)[0].notes[0].startswith("Only its signature serving_default is checked, and not decode.")
    assert pack(path, "serving_default")[0].notes == ()
