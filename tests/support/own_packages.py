"""No test changes the packages of the tests' own Python, so the forked commands share one listing of them."""

import os
import sys
from pathlib import Path

from ci_prof.exports import environment

_MOVE_PACKAGES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE")


def list_once():
    take_inventory, own = environment.take_inventory, _setting(sys.executable, os.environ)
    listed = take_inventory(Path(sys.executable))

    def shared(python, variables=None):
        return listed if _setting(python, variables or os.environ) == own else take_inventory(python, variables)

    environment.take_inventory = shared


def _setting(python, variables):
    return [str(python), *map(variables.get, _MOVE_PACKAGES)]
