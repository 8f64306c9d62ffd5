"""ONNX Runtime's own onnxruntime_perf_test, as a user may bring it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ci_prof import process, temporary
from ci_prof.errors import RunnerError
from ci_prof.launching.stock import StockProgram
from ci_prof.launching.timings import Timings
from ci_prof.records.artifacts import ModelArtifact
from ci_prof.runtimes.onnxruntime import library

_NUMBER = r"\d+\.?\d*(?:e[-+]?\d{1,2})?"


class PerfTest(StockProgram):
    """It appends to its result file, and names its profile by the time of day."""

    name, known_by = "onnxruntime_perf_test", "perf_test"

    @classmethod
    def inputs_of(cls, model: ModelArtifact) -> list[str]:
        return [file for file in model.digests if file.endswith(".pb")]

    @classmethod
    def facts_of(cls, program: Path, beside: Sequence[Path]) -> dict[str, Any]:
        # It may have ONNX Runtime linked in.
        holder = next((each for each in beside if each.name.startswith("libonnxruntime.")), program)
        return {"runtime": "onnxruntime", "kleidiai": library.kleidiai_in(holder)}

    @property
    def cold(self) -> int:
        """It makes one inference by itself, which its profile has and its result file has not."""
        return self.procedure.warmup + 1

    @cached_property
    def model(self) -> str:
        """It wants the model in a folder of its own, with the inputs in a folder inside that."""
        model, source, folder = self.side.artifact, self.side.model.parent, f"{self.side.name}-model"
        places = {source / name: folder for name in (self.side.model.name, *model.data_files)}
        inputs = (self.side.inputs_folder / name for name in self.inputs_of(model))
        places |= dict.fromkeys(inputs, f"{folder}/test_data_set_0")
        steps = [
            f"{{ ln {pair} || cp {pair}; }}" for pair in (shlex.join([str(path), to]) for path, to in places.items())
        ]
        made = self.session.run(
            ["sh", "-c", " && ".join([f"rm -rf {folder}", f"mkdir -p {folder}/test_data_set_0", *steps])],
            self.timeout_s,
        )
        if not made.ok:
            raise RunnerError(
                "Could not lay the model out for onnxruntime_perf_test. Check the free space.", made.evidence
            )
        return f"{folder}/{self.side.model.name}"

    def _execute(self, argv: list[str], timeout_s: float) -> process.Finished:
        """As a shell's child. Peak memory outlasts exec, so a process that ci_prof starts would report ci_prof's."""
        if self.side.on_phone:
            return self.session.run(argv, timeout_s)
        finished = self.session.run(["sh", "-c", '"$@"; exit $?', "sh", *argv], timeout_s)
        return replace(finished, code=process.ending_from_shell(finished.code))

    def _repeat(self, kept: int, *more: str) -> process.Finished:
        count = self.procedure.warmup + kept
        settings = " ".join(f"{key}|{text}" for key, text in self.side.settings.items())
        flags = ["-e", "cpu", "-m", "times", "-r", str(count), "-s", "-Z", "-x", str(self.side.threads)]
        return self.run(
            [*flags, *(["-C", settings] if settings else []), *more, *self.procedure.args, self.model, "result.csv"],
            count,
        )

    def time(self, kept: int, trace: Path) -> Timings:
        said = self._repeat(kept).stdout
        with temporary.folder("outputs") as scratch:
            self.take("result.csv", scratch / "result", "Check the free space.")
            text = (scratch / "result").read_text(errors="replace")
        rows = re.findall(rf"^.*,({_NUMBER}),(\d+),-?\d+,\d+\s*$", text, re.MULTILINE)[self.procedure.warmup :]
        if len(rows) != kept:
            raise self.failure(f"reported {len(rows)} runs of {kept}. Check its `args`.")
        load_ns, first_ns = (
            _figure(said, "Session creation time cost", 1e9),
            _figure(said, "First inference time cost", 1e6),
        )
        # It takes the system's figure for kilobytes, and macOS gives bytes.
        peak_bytes = int(rows[-1][1]) // (1024 if self.on_a_mac else 1)
        return Timings(load_ns, first_ns, peak_bytes, [[max(1, round(float(row[0]) * 1e9))] for row in rows])

    def trace(self, kept: int, trace: Path) -> None:
        self._repeat(kept, "-p", "traced")
        self.session.run(["sh", "-c", "rm -f result.csv; mv traced_*.json profile.json"], self.timeout_s)
        self.take("profile.json", trace, "Build it with its profiler.")


def _figure(text: str, title: str, scale: float) -> int:
    found = re.search(rf"^{title}: *({_NUMBER})", text, re.MULTILINE)
    return round(float(found[1]) * scale) if found else 0
