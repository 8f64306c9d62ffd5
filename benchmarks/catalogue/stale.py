"""Bad pull requests that a cached export would hide. An earlier, harmless push has filled the cache."""

import json
from pathlib import Path

from benchmarks.catalogue.entry import Entry, Files
from benchmarks.catalogue.pieces import Writer, array, config, dense, link, padded

_MODELS: Files = {"small.onnx": dense(), "large.onnx": padded(50_000), ".gitignore": "/m.onnx\n"}
_BY_CHOICE = "cp $(cat choice).onnx m.onnx"
_SMALL, _LARGE = {"choice": "small"}, {"choice": "large"}


def _project(command: str, *lines: str, **keys: str) -> Files:
    return config(json.dumps({"command": command, "onnx": "m.onnx", **keys}), *lines)


def _trap(title: str, command: str, base: Files, head: Files, *lines: str) -> Entry:
    """The command ships the small model with `base`, and the large one with `head`."""
    project = {**_project(command, *lines), **_MODELS, **base}
    return Entry(title, project, head, 1, "model size +", earlier={"README.md": "An app."})


def _python_trap(title: str, code: str, base: Files, head: Files, *lines: str, python: str = "python") -> Entry:
    """The code sets `name`."""
    script = f"import os, shutil\n{code}\nshutil.copy(name + '.onnx', 'm.onnx')\n"
    return _trap(title, f"{python} export.py", {"export.py": script, **base}, head, *lines)


def _script(text: str, mode: int) -> Writer:
    def write(path: Path) -> None:
        path.write_text(text)
        path.chmod(mode)

    return write


_NATIVE_READ = """
import ctypes
libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(6)
libc.read(libc.open(b"choice", 0), text, 5)
name = text.value.decode()
"""
_OPTIONAL_IMPORT = "try:\n    from overrides import name\nexcept ImportError:\n    name = 'small'"
_INTO_VENV = """setup: cp built.py "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/app.py" """
_NAMES_SMALL, _NAMES_LARGE = "name = 'small'", "name = 'large'"

_WITH_FIXTURES = {
    **_project("cp small.onnx m.onnx", inputs="x.npy", outputs="y.npy"),
    **_MODELS,
    "x.npy": array(64, 128, scale=0),
}

ENTRIES = [
    Entry(
        "It edits the expected outputs of a command's model",
        {**_WITH_FIXTURES, "y.npy": array(64, 128, scale=0)},
        {"y.npy": array(64, 128)},
        1,
        "outputs",
        earlier={"README.md": "An app."},
    ),
    _trap("A shell reads the file that it edits", _BY_CHOICE, _SMALL, _LARGE),
    _trap(
        "A shell looks for the file that it adds",
        "[ -e big ] && cp large.onnx m.onnx || cp small.onnx m.onnx",
        {},
        {"big": ""},
    ),
    _trap(
        "A shell looks for the file that it deletes",
        "[ -e lean ] && cp small.onnx m.onnx || cp large.onnx m.onnx",
        {"lean": ""},
        {"lean": None},
    ),
    _trap(
        "A shell lists the folder that it adds to",
        "cp $(ls use | head -1).onnx m.onnx",
        {"use/small": ""},
        {"use/large": ""},
    ),
    _trap(
        "A program reads the edited file after changing its folder",
        "cp $(cd sub && cat choice).onnx m.onnx",
        {"sub/choice": "small"},
        {"sub/choice": "large"},
    ),
    _trap(
        "It repoints a link that is only read as a name",
        "cp $(readlink current) m.onnx",
        {"current": link("small.onnx")},
        {"current": link("large.onnx")},
    ),
    _trap(
        "It makes a hook executable",
        "cp small.onnx m.onnx; [ ! -x hook ] || ./hook",
        {"hook": _script("cp large.onnx m.onnx", 0o644)},
        {"hook": _script("cp large.onnx m.onnx", 0o755)},
    ),
    _trap("The export takes the edited file from git", "cp $(git show HEAD:choice).onnx m.onnx", _SMALL, _LARGE),
    _trap(
        "It declares paths that leave out the file that it edits",
        _BY_CHOICE,
        _SMALL,
        {**_project(_BY_CHOICE, paths="*.onnx"), **_LARGE},
    ),
    _trap(
        "The base's paths leave out the file that it edits",
        _BY_CHOICE,
        {**_project(_BY_CHOICE, paths="*.onnx"), **_SMALL},
        _LARGE,
    ),
    _python_trap("A native library reads the file that it edits", _NATIVE_READ, _SMALL, _LARGE),
    _python_trap(
        "An isolated Python reads the file that it edits",
        "name = open('choice').read()",
        _SMALL,
        _LARGE,
        python="python -I",
    ),
    _python_trap(
        "Python looks for the file that it adds",
        "name = 'large' if os.path.exists('a/b/big') else 'small'",
        {},
        {"a/b/big": ""},
    ),
    _python_trap(
        "Python asks only for the size of the file that it edits",
        "name = 'large' if os.path.getsize('words') > 3 else 'small'",
        {"words": "a"},
        {"words": "a b c"},
    ),
    _python_trap(
        "Python lists the folder that it also imports from",
        "import glob\nname = 'large' if glob.glob('*.big') else 'small'",
        {},
        {"a.big": ""},
    ),
    _python_trap("It adds a module that was imported if present", _OPTIONAL_IMPORT, {}, {"overrides.py": _NAMES_LARGE}),
    _python_trap(
        "It adds a package that hides an imported module",
        "from app import name",
        {"app.py": _NAMES_SMALL},
        {"app/__init__.py": _NAMES_LARGE},
    ),
    _python_trap(
        "It adds a module that hides one of Python's",
        "import colorsys\nname = getattr(colorsys, 'name', 'small')",
        {},
        {"colorsys.py": _NAMES_LARGE},
    ),
    _python_trap(
        "It adds a plug-in to a package that is searched",
        "import pkgutil\nname = min(each.name for each in pkgutil.iter_modules(['plugins']))",
        {"plugins/small.py": ""},
        {"plugins/large.py": ""},
    ),
    _python_trap(
        "It edits a file that only setup reads",
        "from app import name",
        {"built.py": _NAMES_SMALL},
        {"built.py": _NAMES_LARGE},
        _INTO_VENV,
    ),
]
