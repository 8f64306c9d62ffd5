"""Fetches Mesa's lavapipe, a Vulkan driver that computes on the CPU, for a machine that has no GPU."""

import os
import sys

from ci_prof.errors import ToolError
from ci_prof.tools import conda

PACKAGES = ("mesa-lavapipe >=25", "libvulkan-loader")
# Vulkan's loader knows the list of drivers under two names.
_DRIVERS, _DRIVERS_FORMERLY = "VK_DRIVER_FILES", "VK_ICD_FILENAMES"
_REMEDY = f"install a Vulkan driver, such as Mesa's lavapipe, and name its manifest in {_DRIVERS}."


def may_stand_in() -> bool:
    """Not for a driver that the user has named: that it does not work is an error."""
    return sys.platform == "linux" and not (os.environ.get(_DRIVERS) or os.environ.get(_DRIVERS_FORMERLY))


def obtain() -> dict[str, str]:
    """The variables that make it a program's only Vulkan device."""
    prefix = conda.fetch("a software GPU", PACKAGES, _REMEDY)
    if (manifest := next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"), None)) is None:
        raise ToolError(f"conda-forge's lavapipe has no manifest. Please {_REMEDY}")
    libraries = filter(None, (str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH")))
    return {_DRIVERS: str(manifest), "LD_LIBRARY_PATH": os.pathsep.join(libraries)}
