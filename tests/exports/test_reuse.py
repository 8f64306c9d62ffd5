"""An export is not repeated for an edit that it cannot depend on. The catalogue has the edits that it can."""

import contextlib
import json
import os
import re
import shutil
import socketserver
import sqlite3
import threading
from pathlib import Path

import numpy as np
import pytest

from ci_prof.pipeline import exporting, planning, projects
from ci_prof.pipeline.options import Options
from ci_prof.records.run_folder import RunFolder
from ci_prof.tools import strace
from tests.rig import tools

SCRIPT = """
    import importlib.metadata, os, shutil, sys
    from app import choice
    list(importlib.metadata.distributions())
    shutil.copy(f"{sys.argv[1]}/{os.environ.get('MODEL', choice.NAME)}.pte", os.environ["CI_PROF_OUTPUT"])
"""
PROJECT = {"export.py": SCRIPT, "app/__init__.py": "", "app/choice.py": "NAME = 'fast'", "app/unused.py": ""}


@pytest.fixture(autouse=True)
def traced():
    tools.require(strace.obtain(), "this machine cannot trace a process")


@pytest.fixture
def project(repository, models):
    def commit(command=None, others=(), setup=None, **keys):
        model = {"command": command or f"python export.py {models}", **keys}
        config = json.dumps({"models": {"m": model}} | ({"setup": setup} if setup else {}))
        repository.commit({**PROJECT, "ci_prof.yaml": config, ".gitignore": "*.log", **dict(others)})

    return commit


@pytest.fixture
def export(repository, models):
    """The models by name, head first, and how many of them had to be exported."""
    names = {(models / f"{name}.pte").read_bytes(): name for name in ("fast", "slow")}

    def exported(*flags):
        outcome = repository.run("export", "--json", *flags, code=0)
        found = [names[Path(each["path"]).read_bytes()] for each in outcome.json["models"]]
        assert not re.search("Waiting for another .*/cache/exports/", outcome.stderr) or not flags
        return *found, outcome.stderr.count("Exporting")

    return exported


@pytest.mark.parametrize("setup", [None, 'cp app/choice.py "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)"'])
def test_other_files_come_change_and_go_and_the_base_takes_the_export_of_main(repository, project, export, setup):
    project(setup=setup)
    assert export() == ("fast", 1)
    repository.git("switch", "-q", "-c", "change")
    repository.commit({"README.md": "", "app/unused.py": None, "app/new.py": "", "docs/a.md": "", "run.log": ""})
    assert export("--base", "main") == ("fast", "fast", 0)
    repository.write({"app/choice.py": "NAME = 'slow'"})
    assert export("--base", "main") == ("slow", "fast", 1)


def test_each_branch_keeps_its_export(repository, project, export):
    project()
    for name, exports in (("fast", 1), ("slow", 1), ("fast", 0), ("slow", 0)):
        repository.write({"app/choice.py": f"NAME = '{name}'"})
        assert export() == (name, exports)


def test_a_variable_counts_if_the_users_code_reads_it(project, export, monkeypatch):
    project()
    assert export() == ("fast", 1)
    monkeypatch.setenv("UNREAD", "1")
    assert export() == ("fast", 0)
    monkeypatch.setenv("MODEL", "slow")
    assert export() == ("slow", 1)


def test_a_file_that_changes_during_the_export_is_not_taken_for_what_was_read(repository, project, export, models):
    fifo = repository.path.parent / "edit now"
    os.mkfifo(fifo)

    def edit():
        with fifo.open("w"):
            repository.write({"choice": "slow"})

    project(f'cp {models}/$(cat choice).pte "$CI_PROF_OUTPUT"; cat "../edit now"', {"choice": "fast"})
    for name in ("fast", "slow"):
        threading.Thread(target=edit, daemon=True).start()
        assert export() == (name, 1)


def test_an_export_that_changes_what_it_has_read_is_never_reused(project, export, models):
    project(f'cp {models}/$(cat choice).pte "$CI_PROF_OUTPUT"; echo slow > choice', {"choice": "fast"})
    assert [export(), export()] == [("fast", 1), ("slow", 1)]


def test_a_file_that_an_export_makes_when_it_is_missing_counts(repository, project, export, models):
    project(f'[ -e kept.log ] || echo fast > kept.log; cp {models}/$(cat kept.log).pte "$CI_PROF_OUTPUT"')
    assert [export(), export()] == [("fast", 1), ("fast", 0)]
    repository.write({"kept.log": "slow"})
    assert export() == ("slow", 1)


def test_a_server_on_this_machine_may_have_read_any_file(repository, project, export, models):
    class Builder(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall((repository.path / "choice").read_bytes())

    with socketserver.TCPServer(("127.0.0.1", 0), Builder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        asked = f"$(cat < /dev/tcp/127.0.0.1/{server.server_address[1]})"
        project(f'cp {models}/{asked}.pte "$CI_PROF_OUTPUT"', {"choice": "fast"})
        assert [export(), export()] == [("fast", 1), ("fast", 0)]
        repository.write({"choice": "slow"})
        assert export() == ("slow", 1)
        server.shutdown()


def test_a_command_that_cannot_be_traced_runs_again_without(project, export, models):
    project(f'{strace.obtain()} -o /dev/null cp {models}/fast.pte "$CI_PROF_OUTPUT"')
    assert export() == ("fast", 2)


@pytest.mark.parametrize("tracer", ["none", "/bin/false"])
def test_untraced_every_file_counts_but_for_a_model_with_paths(repository, project, export, monkeypatch, tracer):
    monkeypatch.setenv("CI_PROF_STRACE", tracer)
    project()
    assert [export(), export()] == [("fast", 1), ("fast", 0)]
    for name in ("README.md", "run.log"):
        repository.write({name: ""})
        assert export() == ("fast", 1)
    project(paths=["export.py", "app/un*.py"])
    assert export() == ("fast", 1)
    for name, exports in (("README.md", 0), ("run.log", 0), ("app/unused.py", 1), ("app/unheard.py", 1)):
        repository.write({name: "1"})
        assert export() == ("fast", exports)
    # Python's own reads count, whatever the paths say.
    repository.write({"app/choice.py": "NAME = 'slow'"})
    assert export() == ("slow", 1)


def test_paths_that_match_nothing_are_refused(repository, project):
    project(paths="ap/**")
    outcome = repository.run("export", code=2)
    assert "`paths` lists ap/**, which matches no file" in outcome.stdout + outcome.stderr


def test_a_fresh_machine_with_mains_cache_and_no_downloads_exports_nothing(
    repository, project, export, models, monkeypatch, tmp_path
):
    """As a hosted job is, once the Actions cache has been unpacked."""
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "first"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    repository.write({"../hub/weights": "fast"})
    project(f'cp {models}/$(cat "$HF_HOME/weights").pte "$CI_PROF_OUTPUT"; cat app/choice.py')
    assert export() == ("fast", 1)

    shutil.copytree(tmp_path / "first/exports", tmp_path / "second/exports", copy_function=shutil.copy)
    monkeypatch.setenv("CI_PROF_CACHE", str(tmp_path / "second"))
    shutil.rmtree(tmp_path / "hub")
    shutil.rmtree(repository.path / "app")
    repository.git("checkout", "-q", "-b", "change")
    repository.git("restore", ".")
    repository.commit({"README.md": ""})
    assert export("--base", "main") == ("fast", "fast", 0)
    repository.write({"../hub/weights": "slow"})
    assert export() == ("slow", 1)


def test_installed_packages_keep_their_bytecode_and_the_repository_gets_none(repository, project, export, models):
    site = repository.path.parent / "site-packages"
    repository.write({"../site-packages/library.py": ""})
    project(f"PYTHONPATH=$PYTHONPATH:{site} python export.py {models}", {"app/__init__.py": "import library"})
    assert export() == ("fast", 1)
    assert [path.name.partition(".")[0] for path in repository.path.parent.rglob("*.pyc")] == ["library"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make -s", {"Makefile": "VARIANT ?= fast\nall:\n\t@echo $(VARIANT)"}),
        ('. ./.env; echo "$V"', {".env": "V=${VARIANT:-fast}"}),
        ("python v.py", {"v.py": "import os; print({'VARIANT': 'fast', **os.environ}['VARIANT'])"}),
        ("python v.py", {"v.py": "import os; print(*[v for k, v in os.environ.items() if 'MY_' in k] or ['fast'])"}),
    ],
)
def test_a_variable_counts_however_a_script_names_it(project, export, models, monkeypatch, command, files):
    project(f'cp {models}/$({command}).pte "$CI_PROF_OUTPUT"', files)
    assert [export(), export()] == [("fast", 1), ("fast", 0)]
    monkeypatch.setenv("MY_CHOICE" if "MY_" in str(files) else "VARIANT", "slow")
    assert export() == ("slow", 1)


def test_a_database_that_is_only_read_is_a_file_like_any_other(repository, project, export, models):
    def store(name):
        with contextlib.closing(sqlite3.connect(repository.path / "a.db")) as database:
            database.executescript(f"drop table if exists t; create table t as select '{name}'")

    ask = "import sqlite3; print(*sqlite3.connect('a.db').execute('select * from t').fetchone())"
    store("fast")
    project(f'cp {models}/$(python ask.py).pte "$CI_PROF_OUTPUT"', {"ask.py": ask})
    assert [export(), export()] == [("fast", 1), ("fast", 0)]
    store("slow")
    assert export() == ("slow", 1)


@pytest.mark.parametrize("tracer", ["strace", "none"])
def test_the_files_that_its_keys_name_count_unless_it_writes_them(
    repository, project, export, models, monkeypatch, tracer
):
    monkeypatch.setenv("CI_PROF_STRACE", strace.obtain() if tracer == "strace" else tracer)
    command = f"cp {models}/fast.pte m.log; cp {models}/fast.output.npy o.npy"
    keys = {"pte": "m.log", "inputs": "i.npy", "outputs": "o.npy", "paths": "export.py"}
    project(command, {"i.npy": models / "fast.input.npy"}, **keys)
    assert [export(), export()] == [("fast", 1), ("fast", 0)]
    np.save(repository.path / "i.npy", np.load(models / "fast.input.npy") + 1)
    assert export() == ("fast", 1)


def test_an_input_that_the_user_edits_during_a_command_is_not_taken_for_the_commands_own(
    repository, project, export, models
):
    fifo = repository.path.parent / "edit now"
    os.mkfifo(fifo)

    def edit():
        with fifo.open("w"):
            np.save(repository.path / "i.npy", np.load(repository.path / "i.npy") + 1)

    project(
        f'cp {models}/fast.pte m.pte; cat "../edit now"',
        {"i.npy": models / "fast.input.npy"},
        pte="m.pte",
        inputs="i.npy",
    )
    for _ in range(2):
        threading.Thread(target=edit, daemon=True).start()
        assert export() == ("fast", 1)


@pytest.mark.parametrize("ending", ["", "; echo >> app/choice.py"], ids=["reusable", "never reused"])
def test_two_commits_that_are_both_checked_out_each_get_their_own(repository, project, models, tmp_path, ending):
    """As in a bisection."""
    project(f"python export.py {models}{ending}")
    commits = repository.commit({}), repository.commit({"app/choice.py": "NAME = 'slow'"})
    head, folder = projects.open_head(repository.path / "ci_prof.yaml"), RunFolder(tmp_path / "run")
    with projects.open_commit(head, commits[0], "a") as old, projects.open_commit(head, commits[1], "b") as new:
        exporting.export(planning.make_plan(new, old, Options()), new, old, Options(), folder)
    for side, name in (("base", "fast"), ("head", "slow")):
        model = folder.models / folder.sides().cases["m"][side].model / "model.pte"
        assert model.read_bytes() == (models / f"{name}.pte").read_bytes()
