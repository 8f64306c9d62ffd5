import sys

import pytest

from ci_prof.checkouts.checkout import Checkout
from ci_prof.pipeline import runner_gaps
from ci_prof.tools import compiler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they build ELF libraries")


def shared_library(path, *flags):
    path.parent.mkdir(exist_ok=True)
    compiler.find().compile(["-shared", "-xc++", "/dev/null", "-xnone", "-Wl,--no-as-needed", *flags, f"-o{path}"])
    return path


def test_the_comment_says_that_the_base_used_heads_library(repository, models, tmp_path):
    config = "models: {m: pte:m.pte}\nexecutorch: {link: build/libcore.so}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "linear.pte", ".gitignore": "build"}, {"core.cpp": ""})
    shared_library(repository.path / "build/libcore.so")
    assert repository.check("--output", tmp_path / "run", code=0).case["state"] == "identical"
    assert "The base has no build/libcore.so, so both sides used head's" in (tmp_path / "run/report.md").read_text()


@pytest.mark.parametrize("search_path", ["$ORIGIN/../lib", "{}/lib"])
def test_a_library_of_the_projects_that_the_runner_does_not_carry_is_named(search_path, repository):
    core = shared_library(repository.path / "lib/libcore.so")
    flags = (f"-L{core.parent}", "-lcore", f"-Wl,-rpath,{search_path.format(repository.path)}")
    wrapper, head = shared_library(repository.path / "bin/libw.so", *flags), Checkout.containing(repository.path)
    (note,) = runner_gaps.notes(head, [wrapper], [wrapper], "Name it.")
    assert note.startswith("libw.so loads lib/libcore.so, which is no part of the runner")
    assert runner_gaps.notes(head, [wrapper], [wrapper, core], "Name it.") == ()
