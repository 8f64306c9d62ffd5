"""`python launch.py FOLDER` does the task that FOLDER/request.json describes. With no folder, it is the server."""

import importlib
import importlib.util
import sys
from pathlib import Path

# Not "ci_prof": the side may have none, or a version of its own.
PACKAGE = "_ci_prof_worker"

if __name__ == "__main__":
    here = Path(__file__).parent
    # Our module names must not shadow the user's.
    sys.path = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py")
    assert spec
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    # Users' modules may parse the arguments as they load.
    sys.argv, folders = sys.argv[:1], list(map(Path, sys.argv[1:]))
    if folders:
        importlib.import_module(f"{PACKAGE}.main").main(*folders)
    importlib.import_module(f"{PACKAGE}.server").serve()
