"""A runner that this machine cannot build, such as a Mac's, built by the ci_prof on the machine that will run it."""

import inspect
import json
from pathlib import Path

from ci_prof import __version__, progress, targets
from ci_prof.errors import BuildError
from ci_prof.process import NOT_FOUND
from ci_prof.records.artifacts import BUNDLE_FILE, PROTOCOL, RunnerBundle
from ci_prof.records.plan import TargetSpec
from ci_prof.runners import bundle
from ci_prof.runtimes.protocol import Runtime
from ci_prof.targets.protocols import Session

TIMEOUT_S = 1800
# A command that comes by ssh has a bare PATH. These are where pipx and Homebrew put programs.
_WITH_USUAL_PATH = 'PATH=$PATH:$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin exec "$@"'


def build(runtime: Runtime, version: str, platform: str, target: TargetSpec) -> Path:
    """The bundle, fetched once into this machine's cache."""

    def fill(folder: Path) -> None:
        targets.connect(target).use(lambda session: _fetch(session, runtime, version, platform, folder))

    made_by = Path(inspect.getfile(type(runtime))).parent
    return bundle.cached(["built there", __version__, runtime.name, version, platform], fill, made_by)


def _fetch(session: Session, runtime: Runtime, version: str, platform: str, folder: Path) -> None:
    name = session.environment.serial
    remedy = f"Install ci_prof {__version__} and a C++ compiler there, so that `ssh HOST ci_prof doctor` passes."
    progress.step(f"Building the runner for {runtime.title} {version} on {name}")
    command = ["ci_prof", "build", f"--{runtime.name}", version, "--platform", platform, "--json"]
    finished = session.run(["sh", "-c", _WITH_USUAL_PATH, "sh", *command], TIMEOUT_S)
    try:
        path = str(json.loads(finished.stdout)["runners"][0]["path"])
    except (ValueError, LookupError, TypeError):
        what = "it has no ci_prof" if finished.code == NOT_FOUND else f"`ci_prof build` {finished.ending}"
        message = f"Only {name} can build its runner for {platform}, and {what}. {remedy}"
        raise BuildError(message, finished.evidence) from None
    session.run(["sh", "-c", 'cp "$1"/* .', "sh", path], TIMEOUT_S)
    session.take(BUNDLE_FILE, folder / BUNDLE_FILE)
    built = RunnerBundle.load(folder / BUNDLE_FILE)
    if (built.provenance.get("ci_prof"), built.facts.protocol) != (__version__, PROTOCOL):
        raise BuildError(f"{name} has another ci_prof than this machine, so its runner would differ. {remedy}")
    for file in built.digests:
        session.take(file, folder / file)
    bundle.open_bundle(folder)
