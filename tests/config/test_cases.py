import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from ci_prof.config import cases
from ci_prof.config.schema import Config
from ci_prof.errors import InputError
from ci_prof.records.cases import Case
from ci_prof.records.metrics import Gate


def config(text):
    return Config.model_validate(YAML(typ="safe").load(text))


def ids(text):
    return [case.id for case in cases.expand(config(text))]


def test_ids_leave_defaults_out_so_a_longer_matrix_renames_nothing():
    assert ids("models: {a: zoo:mlp}") == ["a"]
    assert ids("models: {a: zoo:mlp}\nmatrix: {precision: [fp32, int8], threads: [1, 4, 4]}") == [
        "a", "a.t4", "a.int8", "a.int8.t4",
    ]  # fmt: skip


def test_an_id_names_every_other_setting():
    text = "models: {a: {zoo: mlp, method: run, precision: fp16, backend: portable, threads: 2}}\ntargets: {box: {}}"
    assert ids(text) == ["a.run.fp16.portable.box.t2"]


def test_the_matrix_does_not_relabel_a_ready_file():
    assert ids("models: {a: {pte: a.pte}, b: {command: make}}\nmatrix: {precision: int8}") == ["a", "b"]


@given(st.text(min_size=1))
def test_any_name_gives_a_valid_id_that_is_one_shell_word(name):
    case_id = cases.with_id(Case(id="_", model=name, threads=2)).id
    assert Case(id=case_id, model=name).id == case_id
    assert shlex.split(case_id) == [case_id]


def test_selection_takes_ids_model_names_and_globs():
    every = list(cases.expand(config("models: {a: zoo:mlp, my b: zoo:mlp}\nmatrix: {threads: [1, 2]}")))

    def chosen(*only):
        return [case.id for case in cases.select(every, only)]

    assert chosen("a.t2") == ["a.t2"]
    assert chosen("my b") == ["my_b", "my_b.t2"]
    assert chosen("*.t2", "a.t2") == ["a.t2", "my_b.t2"]
    with pytest.raises(InputError, match=r"Did you mean 'a\.t2'"):
        chosen("a", "a.t3")


def test_gates_are_layered_from_global_to_model_to_case():
    loaded = config(
        """
        gates: {latency: 3%, size: off, outputs: 1%}
        matrix: {threads: [1, 2]}
        models:
          a: {zoo: mlp, gates: {latency: 30ms, peak_memory: {limit: 1 GiB, floor: 1MB}, portable_operators: 0}}
        overrides:
        - {cases: a.t2, gates: {latency: 5%, outputs: off}}
        """
    )
    one, two = (cases.gates_of(case, loaded) for case in cases.expand(loaded))
    assert one.metrics["latency"] == Gate(change_pct=3, limit=30e6)
    assert two.metrics["latency"] == Gate(change_pct=5, limit=30e6)
    assert one.metrics["peak_memory"] == Gate(change_pct=10, floor=1e6, limit=2**30)
    assert one.metrics["portable_operators"] == Gate(change_pct=0, limit=0)
    assert one.metrics["size"].change_pct is None
    assert (one.output_tolerance_pct, two.output_tolerance_pct) == (1, None)


def test_the_output_tolerance_follows_the_precision():
    loaded = config("models: {a: {zoo: mlp, precision: [fp32, fp16, int8, int4]}}")
    tolerances = [cases.gates_of(case, loaded).output_tolerance_pct for case in cases.expand(loaded)]
    assert tolerances == sorted(set(tolerances))


def test_shapes_and_levels_are_cases_and_an_emulated_one_has_one_thread():
    config = Config.model_validate(
        {
            "models": {"m": {"zoo": "linear", "shapes": {"width": 8, "rows": [1, 64]}, "expect": "sme2"}},
            "targets": {"local": {"isa": "native"}, "arm": {"kind": "qemu"}},
            "matrix": {"isa": ["sme2", "neon"], "threads": [2, 4]},
            "overrides": [{"cases": "*rows1.*", "expect": []}],
        }
    )
    found = list(cases.expand(config))
    assert [case.id.removeprefix("m.rows64.width8.") for case in found[4:]] == ["t2", "t4", "arm.sme2", "arm.neon"]
    assert [len(cases.gates_of(case, config).expect) for case in found] == [0] * 4 + [1] * 4


def test_a_models_case_on_the_gpu_is_not_held_to_the_kernels_of_its_case_on_the_cpu():
    loaded = config("models: {a: {tflite: a.tflite, backend: [xnnpack, gpu], expect: sme2}}")
    assert {case.id: len(cases.gates_of(case, loaded).expect) for case in cases.expand(loaded)} == {"a": 1, "a.gpu": 0}
