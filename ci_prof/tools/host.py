"""The machine that ci_prof runs on, by the name that bundles and targets use."""

import platform
import sys


def host_platform() -> str:
    return f"{sys.platform}-{platform.machine().lower()}"
