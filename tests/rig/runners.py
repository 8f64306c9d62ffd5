"""`python -m tests.rig.runners`: builds the runners that many tests use, unless they are up to date."""

import os
import sys

from ci_prof import runtimes
from ci_prof.tools import compiler
from ci_prof.tools.host import host_platform
from tests.rig.tools import ARM_CACHE, cached_compiler

if __name__ == "__main__" and sys.platform == "linux":
    # A bundle's key has the compiler's command.
    os.environ |= {"CI_PROF_CACHE": str(ARM_CACHE), "CXX": cached_compiler(), "CCACHE_DISABLE": "1"}
    for runtime in runtimes.RUNTIMES.values():
        for name, own_libc in ((host_platform(), False), (host_platform(), True), (compiler.CROSS_PLATFORM, False)):
            runtime.from_release(runtime.release_for(None), name, own_libc=own_libc, link=())
