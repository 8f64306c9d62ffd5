"""The three ways to get a model's files: our export worker, the user's command, or a ready file."""

import re
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_prof import cache, files, process, progress
from ci_prof.config.accuracy import is_function
from ci_prof.config.models import ModelSection
from ci_prof.errors import DeadlineError, ExportError, SourceMissingError
from ci_prof.exports import forking, store, syscalls, worker_tasks
from ci_prof.exports.environment import WORKER, SideEnvironment, shell
from ci_prof.exports.isolation import Guard
from ci_prof.exports.locating import Locator
from ci_prof.exports.worker import stages
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.uses import Use
from ci_prof.records.cases import Case
from ci_prof.tools import strace

NEEDED_PACKAGES = frozenset({"torch", "executorch"})


@dataclass(frozen=True)
class Export:
    """One export, which may write into `output`."""

    model: ModelSection
    case: Case
    guard: Guard
    import_folders: list[Path]
    output: Path
    timeout_s: float
    # Those of all the cases that share the export.
    uses: Sequence[Use]
    locate: Locator
    fetched: Path
    servers: forking.Servers
    # The path of strace, if the export is to be traced.
    tracer: str | None
    # Raises if the export has to give way to another.
    check_room: Callable[[], None]
    reuses_lowerings: bool
    _traces: list[Path] = field(default_factory=list)
    _codes: list[int] = field(default_factory=list)

    @property
    def was_killed(self) -> bool:
        """As the system does when it runs out of memory."""
        return -signal.SIGKILL in self._codes

    def activity(self) -> syscalls.Activity | None:
        return syscalls.read(self._traces, self.guard.checkout.project) if self.tracer else None

    @property
    def name(self) -> str:
        model = self.model
        return model.source or (f"zoo:{model.zoo}" if model.zoo else f"huggingface:{model.huggingface}")

    def run(self, argv: list[str], subject: str, *, needs_torch: bool = False) -> process.Finished:
        variables = self.guard.variables(self.import_folders) | {
            "CI_PROF_OUTPUT": str(self.output),
            "CI_PROF_FILES": str(self.fetched),
            "CI_PROF_PRECISION": self.case.precision,
            "CI_PROF_BACKEND": self.case.backend,
            "CI_PROF_SEED": str(self.model.seed),
        }
        try:
            finished = self._start(argv, variables, needs_torch=needs_torch)
        except DeadlineError as error:
            message = f"{subject} did not finish within {self.timeout_s:g} s. Fix it, or raise export_timeout."
            raise ExportError(message, error.evidence) from None
        self._codes.append(finished.code)
        self.guard.refuse_trespass()
        return finished

    def _start(self, argv: list[str], variables: dict[str, str], *, needs_torch: bool) -> process.Finished:
        checkout, environment, started = self.guard.checkout, self.guard.environment, time.monotonic()
        self._traces.append(trace := self.guard.scratch / f"trace{len(self._traces)}")

        def meanwhile() -> None:
            self.check_room()
            reached = stages.reached(self.output)
            stage = reached[-1] if reached else "loading torch" if needs_torch else "running"
            progress.tick(f"{stage}, {time.monotonic() - started:.0f} s so far")

        if needs_torch and forking.can_fork(environment, checkout):
            job = forking.ForkedJob(
                argv=argv,
                cwd=str(checkout.project),
                variables=variables,
                installed=environment.installed_code,
                tracer=strace.attaching(self.tracer, trace) if self.tracer else [],
                trace=str(trace),
                warm_up=self.servers.has_lowered,
            )
            finished = self.servers.run(environment, self.guard.scratch / "job", job, self.timeout_s, meanwhile)
            self.servers.has_lowered |= any(each.startswith(stages.LOWERING) for each in stages.reached(self.output))
            return finished
        traced = [*strace.starting(self.tracer, trace), *argv] if self.tracer else argv
        return process.run(traced, timeout_s=self.timeout_s, cwd=checkout.project, env=variables, meanwhile=meanwhile)


def produce(export: Export) -> ModelFiles:
    produced = with_samples(_by_command(export), export) if export.model.command else _by_worker(export)
    return replace(produced, backend=export.case.backend)


def _by_worker(export: Export) -> ModelFiles:
    model, case, output, environment = export.model, export.case, export.output, export.guard.environment
    if missing := sorted(NEEDED_PACKAGES - environment.installation.versions.keys(), reverse=True):
        raise ExportError(
            f"Exporting {export.name} needs {' and '.join(missing)}, which {environment.python} lacks. Install "
            "ci_prof's `export` extra, or name another interpreter with --python."
        )
    request = model.model_dump(mode="json") | {
        "name": export.name,
        "precision": case.precision,
        "backend": case.backend,
        "method": model.method[0],
        "uses": [{"name": use.name, "phase": use.phase, "shapes": use.shapes} for use in export.uses],
        "llm": model.llm and {"prefill": model.llm.prefill, "tokens": export.uses[0].tokens},
        "samples": _origin(export, "samples"),
        "calibration": _origin(export, "calibration"),
        "lowerings": _lowerings(environment) if export.reuses_lowerings else None,
    }
    worker_tasks.ask(
        output, "export", f"{export.name} failed to export as {case.precision} for {case.backend}", request
    )
    subject = f"The export of {export.name}"
    _check_answered(export, export.run(worker_tasks.argv(environment, output), subject, needs_torch=True), subject)
    return replace(
        _collected(output, export.name, worker_tasks.reply(output)["notes"]),
        origins=output / "origins.json",
        layers=output / "layers.json",
        samples=output / "samples" if (output / "samples").exists() else None,
        made_up=not (model.source or model.samples or model.calibration),
    )


def _lowerings(environment: SideEnvironment) -> dict[str, object]:
    """Where the worker keeps its lowerings, and what those depend on beside the graph."""
    installation = environment.installation
    made_by = files.digest_value([files.digest_code(WORKER), installation.python_version, installation.versions])
    return {"folder": str(cache.root() / store.SECTION), "made_by": made_by, "installed": environment.installed_code}


def with_samples(found: ModelFiles, export: Export) -> ModelFiles:
    """For a model that the worker did not export."""
    if (origin := _origin(export, "samples")) is None:
        return found
    if "folder" in origin:
        return replace(found, samples=Path(origin["folder"]))
    subject, request = f"The function {origin['function']}", {"samples": origin, "seed": export.model.seed}
    worker_tasks.ask(export.output, "samples", f"{subject} failed", request)
    _check_answered(export, export.run(worker_tasks.argv(export.guard.environment, export.output), subject), subject)
    try:
        worker_tasks.reply(export.output)
    except SourceMissingError:
        if not export.guard.checkout.head:
            raise
        return found
    return replace(found, samples=export.output / "samples")


def _origin(export: Export, key: str) -> dict[str, str] | None:
    """A base that has borrowed head's config may lack the samples, and is then compared without them."""
    if (written := getattr(export.model, key)) is None:
        return None
    if is_function(written):
        return {"function": written}
    folder = export.locate(written)
    return {"folder": str(folder)} if folder.exists() or key != "samples" else None


def _check_answered(export: Export, finished: process.Finished, subject: str) -> None:
    if not worker_tasks.has_replied(export.output):
        remedy = "Check that the machine has enough memory." if finished.code == -9 else "Fix what it reports."
        raise ExportError(f"{subject} {finished.ending}. {remedy}", finished.evidence)


def _by_command(export: Export) -> ModelFiles:
    model, checkout = export.model, export.guard.checkout
    assert model.command
    declared = checkout.own_path(model.ready_file) if model.ready_file else None
    before = _stamp(declared)
    finished = export.run(shell(model.command, checkout), f"The command `{model.command}`")
    if not finished.ok:
        raise ExportError(f"The command `{model.command}` {finished.ending}. Fix it.", finished.evidence)
    if declared and _stamp(declared) == before:
        left = " The file there is from an earlier run." if before else ""
        raise ExportError(
            f"The command `{model.command}` did not write {model.ready_file}.{left} Make it write that file each time, "
            "as `make -B` does."
        )
    return ready(model, export.locate) if declared else _collected(export.output, f"from `{model.command}`", [])


def use_of(model: ModelSection, case: Case, locate: Callable[[str], Path]) -> Use:
    shapes = tuple(tuple(case.shape[n] if isinstance(n, str) else n for n in shape) for shape in model.dims)
    if model.scenario:
        method = next(call.method for call in model.scenario.calls if call.timed and call.phase == case.phase)
    else:
        method = (model.llm.prefill_method if model.llm and case.phase == "prefill" else None) or case.method
    return Use(method, model.seed, shapes, case.phase, model.llm, model.scenario, locate)


def with_only_method(model: ModelSection, found: ModelFiles, use: Use) -> Use:
    """A ready file of one method needs no `method`."""
    if {"method", "llm", "scenario"} & {key for key in model.model_fields_set if getattr(model, key)}:
        return use
    names = model.runtime.method_names(found.path, found.shown_as)
    return replace(use, method=names[0]) if len(names) == 1 else use


def for_use(produced: ModelFiles, use: Use) -> ModelFiles:
    """Our own export has a folder of inputs and outputs for each use, where they differ."""
    if not (produced.origins and (folder := produced.path.parent / use.name).is_dir()):
        return produced
    return replace(produced, inputs=_numbered(folder, "input"), outputs=_numbered(folder, "output"))


def ready(model: ModelSection, locate: Callable[[str], Path]) -> ModelFiles:
    def existing(written: str) -> Path:
        path = locate(written)
        if not path.exists():
            raise SourceMissingError(f"The file {written} does not exist. Make it, or fix its path in the config.")
        return path

    assert model.ready_file
    return ModelFiles(
        path=existing(model.ready_file),
        shown_as=model.ready_file,
        data=list(map(existing, model.data)),
        inputs=list(map(existing, model.inputs)),
        outputs=list(map(existing, model.outputs)),
        etrecord=existing(model.etrecord) if model.etrecord else None,
        sizes=model.args,
        settings=model.session,
        fetched=tuple(model.fetch),
    )


def _collected(folder: Path, shown_as: str, notes: list[str]) -> ModelFiles:
    programs = sorted(folder.glob("*.pte"))
    if len(programs) != 1:
        raise ExportError(
            f"The export {shown_as} left {len(programs)} .pte files in $CI_PROF_OUTPUT. Write exactly one there, or "
            "name the file under `pte`."
        )

    data, etrecord = sorted(folder.glob("*.ptd")), min(folder.glob("*.etrecord"), default=None)
    return ModelFiles(
        programs[0], shown_as, data, _numbered(folder, "input"), _numbered(folder, "output"), etrecord, notes
    )


def _numbered(folder: Path, prefix: str) -> list[Path]:
    matches = (re.fullmatch(rf"{prefix}[_-]?(\d*)\.(npy|bin)", path.name) for path in folder.iterdir())
    return [folder / match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1] or 0))]


def _stamp(path: Path | None) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path and path.exists() else None
