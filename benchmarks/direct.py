"""Runs the runner with none of ci_prof's method around it: one process at a time, as other tools do."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ci_prof import runtimes
from ci_prof.exports import placing
from ci_prof.launching.conductor import Conductor
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Turn
from ci_prof.models import artifact
from ci_prof.models.uses import Use
from ci_prof.runners import bundle
from ci_prof.runtimes.executorch import release_bundle, sdk
from ci_prof.targets import local
from ci_prof.tools.host import host_platform


@dataclass(frozen=True)
class Solo:
    conductor: Conductor
    side: Side

    @classmethod
    def of(cls, model: Path, scratch: Path, threads: int = 1) -> "Solo":
        runner = release_bundle.build(sdk.DEFAULT_VERSION, host_platform())
        folder = (
            scratch
            / "solo"
            / placing.place(runtimes.DEFAULT, artifact.ModelFiles(model, model.name), Use(), scratch / "solo")
        )
        opened = artifact.open_artifact(folder), bundle.open_bundle(runner)
        side = Side(
            "head",
            *opened,
            PurePosixPath(folder, runtimes.DEFAULT.model_file),
            PurePosixPath(folder),
            PurePosixPath(runner),
            threads,
        )
        return cls(Conductor(local.LocalSession(scratch, local.environment()), side, 600), side)

    def samples_ns(self, seconds: float, warm_up_s: float = 0.005) -> list[int]:
        turn = Turn(keep_count=1, keep_ns=round(seconds * 1e9))
        return self.conductor.launch([self.side], Turn(round(warm_up_s * 1e9)), turn, [0])["head"].samples_ns

    def trace(self, inferences: int, destination: Path) -> Path:
        self.conductor.launch([self.side], Turn(), Turn(keep_count=inferences), [0], save="trace")
        self.conductor.session.take("head.trace", destination)
        return destination
