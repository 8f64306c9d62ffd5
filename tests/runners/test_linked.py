import subprocess

import pytest
from pydantic import ValidationError

from ci_prof import files
from ci_prof.records.artifacts import LinkedFiles
from ci_prof.runners import linked
from tests.support.cli import FIXTURES


def project(folder, source, others):
    for name, text in ({"ops/op.cpp": source} | others).items():
        files.write_text(folder / name, text)
    return [folder / "ops/op.cpp"]


@pytest.mark.parametrize(
    ("source", "between", "edited"),
    [
        ('#include "loop.inl"', {}, "ops/loop.inl"),
        ('\ufeff#include"detail/table"\r\n', {}, "ops/detail/table"),
        ('int a;\n  # include "../include/up.h"', {}, "include/up.h"),
        (
            '#include "../include/up.h"',
            {"include/up.h": '#include "../ops/op.cpp"\n#include "é 1.cc"'},
            "include/é 1.cc",
        ),
        ('#define TABLE \\\n  "table.def"\n#include TABLE', {}, "ops/table.def"),
        ('#if __aarch64__\n#include "neon.hh"\n#endif', {}, "ops/neon.hh"),
        ("#include <inner/size.h>", {}, "ops/inner/size.h"),
    ],
)
def test_an_included_file_counts_and_travels(source, between, edited, tmp_path):
    paths = project(tmp_path / "head", source, between | {edited: "1"})
    before = linked.fingerprint(paths)
    assert linked.fingerprint(project(tmp_path / "base", source, between | {edited: "1"})) == before
    (tmp_path / "head" / edited).write_text("2")
    after = linked.fingerprint(paths)
    assert after != before
    assert linked.fingerprint(linked.unpack(tmp_path / linked.pack(paths, tmp_path))) == after
    (tmp_path / "head" / edited).unlink()
    assert linked.fingerprint(paths) not in (before, after)


def test_the_sources_of_one_folder_share_its_headers(tmp_path):
    paths = [*project(tmp_path, '#include "size.h"', {"ops/size.h": "1", "ops/two.cpp": ";"}), tmp_path / "ops/two.cpp"]
    assert [name for name, _ in linked.fingerprint(paths)] == ["op.cpp", "two.cpp", "size.h"]
    assert linked.fingerprint(linked.unpack(tmp_path / linked.pack(paths, tmp_path))) == linked.fingerprint(paths)


def test_a_header_in_a_linked_folder_counts(tmp_path):
    paths = project(tmp_path, '#include "shared/size.h"', {"elsewhere/size.h": "1"})
    (tmp_path / "ops/shared").symlink_to("../elsewhere")
    before = linked.fingerprint(paths)
    (tmp_path / "elsewhere/size.h").write_text("2")
    assert linked.fingerprint(paths) != before


def test_a_file_that_nothing_includes_does_not_count(tmp_path):
    source = f'#define TEXT "{"long " * 100}"\n#include "missing.h"\nauto name = "notes.txt";'
    assert len(linked.fingerprint(project(tmp_path, source, {"ops/notes.txt": "", "include/up.h": ""}))) == 1


@pytest.mark.parametrize("path", ["0/../op.cpp", "0/a/../../../op.cpp", "/0/op.cpp", "0/.."])
def test_a_list_of_files_to_link_stays_within_its_folder(path):
    with pytest.raises(ValidationError):
        LinkedFiles(paths=(path,))


def test_a_change_to_an_included_file_alone_is_built_and_judged(repository, models):
    source = (FIXTURES / "twice.cpp").read_text()
    base = {"ops/twice.cpp": '#include "../include/factor.inl"\n' + source.replace("= 2 *", "= kFactor *")}
    base["ci_prof.yaml"] = "models: {m: pte:m.pte}\nexecutorch: {link: ops/twice.cpp}\ngates: {latency: off}"
    factor = "constexpr int kFactor = {};".format
    base |= {"m.pte": models / "custom.pte", "include/factor.inl": factor(2)}
    repository.change(base, {"include/factor.inl": factor(3)})
    case = repository.run("check", "--base", "main", "--budget", "0.1", "--json", code=1).case
    assert [check["outcome"] for check in case["outputs"]] == ["wrong"]


def test_a_thin_archive_counts_with_its_objects(tmp_path):
    files.write_text(tmp_path / "objects/core é.o", "1")
    subprocess.run(["ar", "rcTD", "libcore.a", "objects/core é.o"], cwd=tmp_path, check=True)
    before = linked.fingerprint([tmp_path / "libcore.a"])
    (tmp_path / "objects/core é.o").write_text("2")
    assert linked.fingerprint([tmp_path / "libcore.a"]) != before
