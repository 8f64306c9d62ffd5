"""Each way in which the base could quietly become head. The scripts choose a real model without importing torch."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.repository import Repository

CONFIG = "models: {m: {command: python export.py}}\n"


@pytest.fixture
def script(models):
    """An export script that ships the model whose name `expression` gives."""

    def text(imports, expression):
        source = f"{str(models)!r} + '/' + {expression} + '.pte'"
        return f"import os, shutil\n{imports}\nshutil.copy({source}, os.environ['CI_PROF_OUTPUT'])\n"

    return text


def exported(repository, *arguments, code=0, **options):
    """Each side's model by name, or its failure."""
    outcome = repository.run("export", "--base", "main", "--json", *arguments, code=code, **options)
    return {
        each["side"]: each["failure"] or Path(each["path"]).read_bytes() for each in outcome.json["models"]
    }, outcome


@pytest.fixture
def expect_own_sides(models):
    def check(repository, *arguments, **options):
        sides, outcome = exported(repository, *arguments, **options)
        assert sides == {"base": (models / "fast.pte").read_bytes(), "head": (models / "slow.pte").read_bytes()}
        return outcome

    return check


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


def pip_install(python, *arguments):
    """With this environment's pip and build backends, so that nothing is downloaded."""
    wheel_of = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", "--no-index"]
    subprocess.run([*wheel_of, *arguments], check=True, capture_output=True)


def build_wheel(project, kind, folder):
    code = f"import setuptools.build_meta as backend; print(backend.{kind})"
    built = subprocess.run([sys.executable, "-c", code % str(folder)], cwd=project, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder / built.stdout.splitlines()[-1]


LAYOUTS = {
    # setuptools puts the folder on sys.path for the first, and installs an import hook for the second.
    "path": ('package-dir = {"" = "lib"}', "lib/app/__init__.py", "build_editable(%r)"),
    "hook": ('package-dir = {"app" = "lib/code"}\npackages = ["app"]', "lib/code/__init__.py", "build_editable(%r)"),
    "links": ('package-dir = {"" = "lib"}', "lib/app/__init__.py", "build_editable(%r, {'editable_mode': 'strict'})"),
    "copy": ('package-dir = {"" = "lib"}', "lib/app/__init__.py", "build_wheel(%r)"),
    "copy of src": ('package-dir = {"" = "src"}', "src/app/__init__.py", "build_wheel(%r)"),
}


def installed_project(repository, script, layout):
    """Head is installed into a virtual environment inside the repository, as is usual."""
    setting, module, kind = LAYOUTS[layout]
    base = {
        "pyproject.toml": f'[project]\nname = "app"\nversion = "1"\n[tool.setuptools]\n{setting}\n',
        ".gitignore": ".venv\nbuild\ndist\n*.egg-info\n",
        "ci_prof.yaml": CONFIG,
        "export.py": script("import app", "app.MODEL"),
        module: "MODEL = 'fast'",
    }
    repository.change(base, {module: "MODEL = 'slow'"})
    python = make_venv(repository.path / ".venv")
    pip_install(python, build_wheel(repository.path, kind, repository.path / "dist"))
    if "editable" in kind:
        # pip marks an install as editable only when it has built the wheel itself.
        (origin,) = repository.path.glob(".venv/lib/*/site-packages/app-*/direct_url.json")
        origin.write_text(f'{{"url": "{repository.path.as_uri()}", "dir_info": {{"editable": true}}}}')
    return python


@pytest.mark.parametrize("layout", ["path", "hook", "links", "copy of src"])
def test_an_installed_head_does_not_stand_in_for_the_base(repository, script, expect_own_sides, layout):
    expect_own_sides(repository, "--python", installed_project(repository, script, layout))


def test_a_copy_of_head_that_cannot_be_traced_to_the_base_is_refused(repository, script):
    sides, _ = exported(repository, "--python", installed_project(repository, script, "copy"), code=3)
    assert "head's installed package app" in sides["base"]["message"]


def test_a_module_that_only_head_has_is_missing_from_the_base(repository, script):
    python = installed_project(repository, script, "hook")
    repository.git("switch", "-q", "main")
    repository.commit({"export.py": script("import app.added", "app.MODEL")})
    repository.git("switch", "-q", "-C", "change")
    repository.commit({"lib/code/added.py": ""})
    sides, _ = exported(repository, "--python", python, code=3)
    assert "No module named 'app.added'" in sides["base"]["evidence"]


def test_variables_that_point_into_head_point_into_the_base(repository, script, expect_own_sides):
    files = {
        "ci_prof.yaml": CONFIG,
        "export.py": script("import app", "open(os.environ['WORKSPACE'] + app.FILE).read()"),
    }
    repository.change(
        files | {"lib/app.py": "FILE = '/a'", "a": "fast"}, {"lib/app.py": "FILE = '/b'", "b": "slow", "a": None}
    )
    expect_own_sides(repository, env={"PYTHONPATH": str(repository.path / "lib"), "WORKSPACE": str(repository.path)})


def test_opening_heads_file_fails_the_base_even_if_the_script_carries_on(repository, script):
    careless = f"try: name = open({str(repository.path / 'name')!r}).read()\nexcept OSError: name = 'fast'"
    repository.change({"ci_prof.yaml": CONFIG, "export.py": script(careless, "name"), "name": "fast"}, {"name": "slow"})
    assert "tried to use head's file name" in exported(repository, code=3)[0]["base"]["message"]


def test_absolute_paths_in_the_config_never_lead_the_base_into_head(repository, models, expect_own_sides):
    path = repository.path / "m.pte"
    repository.change(
        {"ci_prof.yaml": f"models: {{m: 'pte:{path}'}}", "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"}
    )
    expect_own_sides(repository)
    repository.git("switch", "-q", "main")
    repository.commit({"ci_prof.yaml": f"""models: {{m: {{command: 'cp "{path}" "$CI_PROF_OUTPUT"'}}}}"""})
    repository.write({"m.pte": models / "slow.pte"})
    assert "would run head's files" in exported(repository, code=2)[0]["base"]["message"]


@pytest.mark.parametrize("in_head", ["moved", "removed"])
def test_the_base_has_its_own_commit_of_a_submodule(repository, script, expect_own_sides, tmp_path, in_head):
    library = Repository.create(tmp_path / "library")
    library.commit({"name": "fast"})
    repository.git("submodule", "add", library.path, "vendor")
    repository.change({"ci_prof.yaml": CONFIG, "export.py": script("", "open('vendor/name').read()")}, {})
    if in_head == "moved":
        Repository(repository.path / "vendor").commit({"name": "slow"})
        repository.commit({})
    else:
        repository.git("rm", "-q", "vendor")
        repository.commit({"vendor/name": "slow"})
    before = repository.state()
    local_clones = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "protocol.file.allow", "GIT_CONFIG_VALUE_0": "always"}
    expect_own_sides(repository, env=local_clones)
    assert repository.state() == before
    assert not list(repository.path.glob(".git/**/worktrees/*"))


def test_ignored_weights_reach_the_base_only_when_declared_and_the_report_says_so(repository, script):
    repository.change(
        {"ci_prof.yaml": CONFIG, ".gitignore": "weights", "export.py": script("", "open('weights/w').read()")}, {}
    )
    repository.write({"weights/w": "fast"})
    case = repository.check(code=3).case
    assert case["state"] == "base-failed"
    assert "Head uses weights/w, which git does not hold" in case["notes"][0]

    repository.commit({"ci_prof.yaml": "models: {m: {command: python export.py, files: weights}}"})
    case = repository.check(code=0).case
    assert (case["state"], case["notes"]) == (
        "identical",
        ["Both sides used the same weights/w, which git does not hold."],
    )


def test_a_tracked_file_is_never_shared_even_if_declared(repository, script, expect_own_sides):
    config = "models: {m: {command: python export.py, files: ['*.w']}}"
    repository.change(
        {"ci_prof.yaml": config, "export.py": script("", "open('a.w').read()"), "a.w": "fast"}, {"a.w": "slow"}
    )
    expect_own_sides(repository)


def test_an_ignored_pte_is_not_compared_with_itself(repository, models):
    repository.change({"ci_prof.yaml": "models: {m: pte:build/m.pte}", ".gitignore": "build"}, {})
    repository.write({"build/m.pte": models / "fast.pte"})
    assert "Git does not hold build/m.pte" in repository.check(code=2).case["notes"][0]


def test_setup_gives_each_side_its_own_dependencies_and_installs_nothing_here(
    repository, script, expect_own_sides, tmp_path
):
    for version, model in ((1, "fast"), (2, "slow")):
        with zipfile.ZipFile(tmp_path / f"model_choice-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("model_choice.py", f"MODEL = {model!r}")
            info = f"model_choice-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: model-choice\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    base = {
        "ci_prof.yaml": CONFIG + f"setup: pip install --no-index --find-links {tmp_path} -r requirements.txt",
        # numpy comes from the environment underneath.
        "export.py": script("import model_choice, numpy", "model_choice.MODEL"),
        "requirements.txt": "model-choice==1",
    }
    repository.change(base, {"requirements.txt": "model-choice==2"})
    expect_own_sides(repository)
    assert subprocess.run([sys.executable, "-c", "import model_choice"], capture_output=True).returncode == 1
    repository.write({"requirements.txt": "model-choice==3"})
    assert exported(repository, code=3)[0]["head"]["kind"] == "setup-failed"


def test_the_cache_follows_every_file_read_and_installed_versions(repository, script, tmp_path):
    reads = f"[open(name).read() for name in ('ignored/undeclared', {str(tmp_path / 'outside')!r})]"
    config = "models: {m: {command: python export.py, files: ignored/declared}}"
    repository.commit({"ci_prof.yaml": config, ".gitignore": "ignored", "export.py": script(reads, "'fast'")})
    inputs = ("ignored/declared", "ignored/undeclared", "../outside")
    repository.write(dict.fromkeys(inputs, "0"))
    python = make_venv(tmp_path / "venv")
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")

    def exports_again(*flags):
        return "Exporting" in repository.run("export", "--python", python, *flags, code=0).stderr

    assert [exports_again(), exports_again(), exports_again("--no-cache")] == [True, False, True]
    for name in (*inputs, site / "dependency-1.dist-info/METADATA"):
        repository.write({name: "Name: dependency\nVersion: 1\n"})
        assert exports_again(), name
    repository.write(
        {
            "ignored/venv/pyvenv.cfg": "",
            "ignored/__pycache__/a.pyc": "",
            "baselines/m/20260101T000000000000Z-abc-01234567.json": "1",
        }
    )
    (repository.path / "ignored/declared").touch()
    assert not exports_again()


def test_what_a_shell_reads_unseen_is_never_stale_in_the_cache(repository, models):
    config = "models: {m: {command: 'cp ${CHOICE:-ignored.pte} $CI_PROF_OUTPUT'}}"
    repository.change({"ci_prof.yaml": config, ".gitignore": "*.pte"}, {})

    def head(**env):
        (model,) = repository.run("export", "--json", env=env, code=0).json["models"]
        return Path(model["path"]).read_bytes()

    for name in ("fast.pte", "slow.pte"):
        repository.write({"ignored.pte": models / name})
        assert head() == (models / name).read_bytes()
    assert head(CHOICE=str(models / "finite.pte")) == (models / "finite.pte").read_bytes()
    # The base has the same tracked files, and must not be served head's entry.
    assert "Head uses ignored.pte" in repository.check(code=3).case["notes"][0]


def test_a_tracked_link_into_head_leads_into_the_base(repository, models, expect_own_sides):
    (repository.path / "current.pte").symlink_to(repository.path / "m.pte")
    config = "models: {m: {command: cp current.pte $CI_PROF_OUTPUT}}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"})
    expect_own_sides(repository)


@pytest.mark.parametrize(("source", "code"), [('"ROOT/m.pte"', 3), ('"ROOT"/m.pte', 0)])
def test_a_script_that_spells_out_heads_path_is_noticed(repository, models, source, code):
    script = f"cp {source} $CI_PROF_OUTPUT".replace("ROOT", str(repository.path))
    base = {"ci_prof.yaml": "models: {m: {command: sh export.sh}}", "export.sh": script, "m.pte": models / "fast.pte"}
    repository.change(base, {"m.pte": models / "slow.pte"})
    case = repository.check("--budget", "1ms", code=code).case
    assert "the base may have read head's files" in (case["reason"] if code else case["notes"][0])


def test_heads_path_in_a_file_that_no_export_uses_fails_nothing(repository, script):
    base = {"ci_prof.yaml": CONFIG, "export.py": script("", "'fast'"), "server.py": "old"}
    repository.change(base | {"Dockerfile": f"CMD python {repository.path}/server.py"}, {"server.py": "new"})
    case = repository.check(code=0).case
    assert (case["state"], case["notes"]) == ("identical", [])


def test_the_base_never_writes_through_to_a_shared_file(repository, script):
    config = "models: {m: {command: python export.py, files: weights}}"
    writes = script("open('weights/w', 'w').write('base')", "'fast'")
    repository.change(
        {"ci_prof.yaml": config, ".gitignore": "weights", "export.py": writes}, {"export.py": script("", "'fast'")}
    )
    repository.write({"weights/w": "the user's"})
    assert "head's file weights/w" in exported(repository, code=3)[0]["base"]["message"]
    assert (repository.path / "weights/w").read_text() == "the user's"
