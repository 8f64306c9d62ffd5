"""What the jobs of a workflow hand on, and where. action/job/action.yml names the same folders and artifacts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, PositiveFloat, PositiveInt

from ci_prof import files
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import SideFiles, Sides
from ci_prof.records.base import Document
from ci_prof.records.run_folder import RunFolder
from ci_prof.sections.values import IsaChoice

Flow = Literal["pull-request", "baselines", "nightly"]
# Whose results a job stores.
Part = Literal["hosted", "devices"]

DEVICE_JOB = "device"
DEVICE_ARTIFACT = "ci_prof-device"
INPUTS_ARTIFACT = "ci_prof-inputs"
REPORT_ARTIFACT = "ci_prof-report"
PULL_REQUEST_FILE = "pull-request.txt"


class Request(Document):
    """What the event and the config ask of this run. `withheld` says why no device may be used."""

    noun = "workflow request"

    flow: Flow
    suite: str
    base: str | None = None
    stored: bool = False
    only: tuple[str, ...] = ()
    threads: tuple[PositiveInt, ...] = ()
    isa: tuple[IsaChoice, ...] = ()
    withheld: str | None = None
    wait_s: PositiveFloat
    shard_cases: PositiveInt
    data_branch: str
    committed_at: AwareDatetime
    attempt: PositiveInt = 1
    uses_cache: bool = False

    def options(self, config: Path | None) -> Options:
        return Options(config=config, **self.model_dump(include={"suite", "base", "stored", "only", "threads", "isa"}))


@dataclass(frozen=True)
class Workspace:
    path: Path

    @property
    def inputs(self) -> RunFolder:
        """The plan with its models and runners, for the jobs that measure."""
        return RunFolder(self.path / "inputs")

    @property
    def results(self) -> RunFolder:
        """The plan with the results so far, or a comparison if the run ended early. It holds no model."""
        return RunFolder(self.path / "results")

    @property
    def request_file(self) -> Path:
        return self.results.path / "request.json"

    @property
    def cache_file(self) -> Path:
        return self.path / "cache.json"

    def request(self) -> Request:
        """A job that measures has it among its inputs."""
        return Request.load(self.request_file if self.request_file.exists() else self.inputs.path / "request.json")

    def keep_build_logs(self) -> None:
        """The machine that built is gone when somebody reads of its failure, so its logs travel with the results."""

        def kept(side: SideFiles) -> SideFiles:
            if not (side.failure and side.failure.log and (log := Path(side.failure.log)).is_file()):
                return side
            name = f"logs/{log.parent.name[:12]}.log"
            files.write_bytes(self.results.path / name, log.read_bytes())
            message = side.failure.message.replace(str(log), f"{name} in this run's artifacts")
            return side.replace(failure=side.failure.replace(message=message, log=name))

        cases = {
            case: {name: kept(side) for name, side in own.items()} for case, own in self.inputs.sides().cases.items()
        }
        Sides(cases=cases).save(self.inputs.sides_file)
