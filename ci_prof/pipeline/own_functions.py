"""Runs a user's own function for accuracy. It is the repository's code, so only a job that exports may."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from ci_prof import process, temporary
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError, DeadlineError, InputError
from ci_prof.exports import environment, worker_tasks
from ci_prof.exports.environment import SideEnvironment
from ci_prof.measure.case_run import OwnFunction
from ci_prof.pipeline import projects
from ci_prof.pipeline.projects import Project
from ci_prof.records.plan import Plan, PlannedCase

TIMEOUT_S = 1800


@contextlib.contextmanager
def of_project(head: Project, plan: Plan | None, python: str | None) -> Iterator[OwnFunction]:
    """With a `plan`, the function is its base's wherever that names it, so that a change cannot score itself."""
    with contextlib.ExitStack() as opened:
        yield _Scorer(opened, python, head.checkout, head, plan.base.commit if plan and plan.base else None)


@contextlib.contextmanager
def of_this_folder() -> Iterator[OwnFunction]:
    with contextlib.ExitStack() as opened:
        yield _Scorer(opened, None, Checkout.containing(Path.cwd()), None, None)


class _Scorer:
    """It opens the base and prepares an environment only when a case asks."""

    def __init__(
        self, opened: contextlib.ExitStack, python: str | None, own: Checkout, head: Project | None, base: str | None
    ) -> None:
        self._opened, self._python, self._own, self._head, self._base_commit = opened, python, own, head, base
        self._base: Project | None = None
        self._environments: dict[Path, SideEnvironment] = {}
        # Phones are measured from several threads.
        self._lock = threading.Lock()

    def __call__(self, planned: PlannedCase, folder: Path) -> list[float]:
        assert planned.gates.accuracy
        name = planned.gates.accuracy.metric
        with self._lock:
            checkout, config = self._owner(planned, name)
            setup = config.setup if config else None
            own = self._environment(checkout, setup)
        try:
            return _scores(name, folder, own, checkout, setup)
        except CiProfError as error:
            whose = (
                " The base's copy of it is used. If this change fixes it, merge despite this check."
                if checkout.head
                else ""
            )
            raise InputError(error.message + whose, error.evidence) from None

    def _owner(self, planned: PlannedCase, name: str) -> tuple[Checkout, Config | None]:
        if self._head and self._base_commit:
            opening = projects.open_commit(self._head, self._base_commit, self._base_commit)
            base = self._base = self._base or self._opened.enter_context(opening)
            model = base.config.models.get(planned.case.model)
            if not base.borrowed and model and model.accuracy and model.accuracy.metric == name:
                return base.checkout, base.config
        return self._own, self._head.config if self._head else None

    def _environment(self, checkout: Checkout, setup: str | None) -> SideEnvironment:
        if checkout.root not in self._environments:
            python = environment.find_python(self._python or sys.executable)
            scratch = self._opened.enter_context(temporary.folder("side"))
            self._environments[checkout.root] = environment.prepare(checkout, python, setup, TIMEOUT_S, scratch)
        return self._environments[checkout.root]


def _scores(name: str, folder: Path, own: SideEnvironment, checkout: Checkout, setup: str | None) -> list[float]:
    worker_tasks.ask(folder, "score", f"The function {name} failed", {"function": name})
    path = environment.prepend(own.variables, "PYTHONPATH", *environment.import_folders(checkout, setup))
    argv, variables = worker_tasks.argv(own, folder), own.variables | {"PYTHONPATH": path}
    try:
        finished = process.run(argv, timeout_s=TIMEOUT_S, cwd=checkout.project, env=variables)
    except DeadlineError as error:
        raise InputError(f"The function {name} took over {TIMEOUT_S} s. Fix it.", error.evidence) from None
    if not worker_tasks.has_replied(folder):
        raise InputError(f"The function {name} {finished.ending}. Fix what it reports.", finished.evidence)
    return list(worker_tasks.reply(folder)["scores"])
