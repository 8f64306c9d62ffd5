"""The rules of docs/how-it-works/architecture.md that import-linter cannot express."""

import ast
from collections import Counter

import pytest
from pydantic import ValidationError

from ci_prof import naming, runtimes, targets
from ci_prof.config.schema import Config
from ci_prof.models import artifact
from ci_prof.records.metrics import Gate, Metric
from ci_prof.sections.values import with_keys
from tests.support.cli import PROJECT

PACKAGE = PROJECT / "ci_prof"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("room", "names"), [("runtimes", runtimes.RUNTIMES), ("targets", targets.KINDS.keys() - {"local"})]
)
def test_no_code_outside_its_room_tests_for_a_name(room, names):
    """`local` is also the name of the target that a config has by default."""
    found = [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if path.parts[0] != room and isinstance(node, ast.Compare | ast.MatchValue)
        if any(isinstance(each, ast.Constant) and each.value in names for each in ast.walk(node))
    ]
    assert found == []


def test_a_new_kind_cannot_take_the_name_of_another():
    class Impostor(type(targets.KINDS["local"])):
        name = "qemu"

    with pytest.raises(TypeError, match="Impostor and QemuKind are both named 'qemu'"):
        naming.by_name(*targets.KINDS.values(), Impostor())


@pytest.mark.parametrize(
    ("name", "key", "said"),
    [("new", "pte", "both take .pte files"), ("new", ".new", "only letters"), ("new-rt", "new", "only letters")],
)
def test_a_new_runtime_needs_a_plain_name_and_an_ending_of_its_own(name, key, said):
    added = type("Added", (type(runtimes.RUNTIMES["litert"]),), {"name": name, "key": key, "other_endings": ()})
    with pytest.raises(TypeError, match=said):
        runtimes.table_of(runtimes.DEFAULT, added())


def test_a_key_from_a_table_cannot_take_the_place_of_a_sections_own():
    with pytest.raises(TypeError, match="already has the key gates"):
        with_keys({"gates": (str, "")}, before="runners")(Config)


@pytest.mark.parametrize(
    ("unit", "others", "said"), [("%", {}, "its unit must be"), ("count", {"higher_is_better": True}, "the inverse")]
)
def test_a_metric_that_its_gate_would_misjudge_is_refused(unit, others, said):
    with pytest.raises(TypeError, match=said):
        Metric("throughput", unit, of_launch="latency_ns", gate=Gate(), **others)


def test_a_misspelt_figure_of_a_model_is_an_error(tmp_path):
    (tmp_path / "model.pte").write_text("model")
    parts = artifact.Parts("model.pte", (), (), None, None, False)
    with pytest.raises(TypeError, match="has no field planned_memory"):
        artifact.seal(tmp_path, "forward", "executorch", parts, {"planned_memory": 3000}, ())


def test_a_class_name_stands_for_one_thing():
    names = Counter(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


@pytest.mark.parametrize(
    ("change", "error"), [({"limt": 3}, TypeError), ({"limit": "3"}, ValidationError), ({"limit": -1}, ValidationError)]
)
def test_replacing_a_field_that_is_not_there_or_with_a_wrong_value_is_an_error(change, error):
    assert Gate(floor=1).replace(limit=3) == Gate(floor=1, limit=3)
    with pytest.raises(error):
        Gate().replace(**change)
