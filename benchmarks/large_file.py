"""ci_prof's own peak memory while it fetches, hashes, caches and pushes a model of 2 GB to the test phone."""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import models
from ci_prof import files, process
from tests.rig import lab as rig

SIZE_BYTES = 2_000_000_000
_MEASURED = """
import atexit, resource, sys
from ci_prof.cli import main
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr))
main()
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name, rig.opened(Path(name, "lab")) as lab:
        scratch = Path(name)
        # A real program with padding after it, which every step but the runner has to go through.
        os.truncate(path := models.export(["kernel"], scratch)["kernel"], SIZE_BYTES)
        fetch = {"m.pte": {"sha256": files.digest_file(path), "command": f'cp {path} "$CI_PROF_FILE"'}}
        config = {"models": {"m": {"pte": "m.pte", "fetch": fetch}}, "targets": {"phone": {"kind": "adb"}}}
        (scratch / "ci_prof.yaml").write_text(json.dumps(config))
        lab.phone(data="3g")
        argv = [*lab.prefix, sys.executable, "-c", _MEASURED, "run", "--budget", "1", "--output", "run"]
        variables = {**os.environ, **lab.variables, "CI_PROF_CACHE": str(scratch / "cache")}
        done = process.run(argv, timeout_s=1800, cwd=scratch, env=variables)
    if not done.ok or "Sending 2.00 GB" not in done.stderr:
        raise SystemExit(done.stdout + done.stderr)
    print(f"Peak memory: {int(done.stderr.split()[-1]) * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
