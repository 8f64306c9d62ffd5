"""`python -m tests.fuzz PARSER SECONDS`: fuzzes one with Atheris, and prints each kind of fault with its input."""

import os
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ci_prof"]):
    from ci_prof.errors import CiProfError
    from tests.fuzz.parsers import PARSERS

parse, seeds = PARSERS[sys.argv[1]]
corpus, seen = Path(tempfile.mkdtemp(prefix="ci_prof-fuzz-")), set()


def attempt(data):
    try:
        parse(data)
    except CiProfError:
        pass
    except Exception as error:  # noqa: BLE001
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "ci_prof/" in frame.filename]
        if (kind := (type(error), frames[-1].filename, frames[-1].lineno)) not in seen:
            seen.add(kind)
            (path := corpus / f"fault-{len(seen)}").write_bytes(data)
            print(f"FAULT at {os.path.relpath(kind[1])}:{kind[2]} {repr(error)[:200]} from {path}", flush=True)


(corpus / "inputs").mkdir()
for number, seed in enumerate(seeds):
    (corpus / "inputs" / str(number)).write_bytes(seed)
limits = [f"-max_total_time={sys.argv[2]}", "-timeout=5", "-rss_limit_mb=1500", f"-artifact_prefix={corpus}/"]
atheris.Setup([sys.argv[0], str(corpus / "inputs"), *limits], attempt)
atheris.Fuzz()
