"""Imports torch and ExecuTorch once, and forks a worker for each folder that standard input names. For Linux.

A folder has job.json, and gets the files `pid`, `stdout`, `stderr` and, last, `code`.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import select
import signal
import sys
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NoReturn

from . import main
from .guard import sitecustomize as guard

_PR_SET_PDEATHSIG, _PR_SET_PTRACER, _ANY_PROCESS = 1, 0x59616D61, ctypes.c_ulong(-1)
_POLL_S = 0.02
_ATTACHING_S = 10


def serve() -> NoReturn:
    guard.keep_installed_bytecode()
    is_loaded = _prepare("load_executorch")
    workers: dict[int, Path] = {}
    with open(0, "rb", buffering=0, closefd=False) as requests:
        while True:
            if select.select([requests], [], [], _POLL_S)[0]:
                if not (line := requests.readline()):
                    os._exit(0)
                folder = Path(json.loads(line))
                with contextlib.suppress(OSError):
                    if is_loaded and json.loads((folder / "job.json").read_text())["warm_up"]:
                        _prepare("warm_up")
                workers[os.fork() or _work(folder, is_loaded)] = folder
            for worker in list(workers):
                if (ended := os.waitpid(worker, os.WNOHANG))[0]:
                    _report(workers.pop(worker) / "code", os.waitstatus_to_exitcode(ended[1]))


@functools.cache
def _prepare(step: str) -> bool:
    """Whether it succeeded. If not, a worker meets the same error, or finds torch on its own PYTHONPATH."""
    # What it makes lives on, and a collector that walked it in a worker would copy all of its pages.
    gc.disable()
    try:
        getattr(importlib.import_module(".lowering", __package__), step)()
    except Exception:  # noqa: BLE001 - torch may raise anything
        return False
    finally:
        gc.freeze()
        gc.enable()
    return True


def _report(path: Path, number: int) -> None:
    # The folder is gone if ci_prof has given the job up.
    with contextlib.suppress(OSError):
        path.with_suffix(".new").write_text(str(number))
        path.with_suffix(".new").replace(path)


def _work(folder: Path, is_loaded: bool) -> NoReturn:
    """Becomes what the job's command would have been by the time that it had imported torch."""
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        _report(folder / "pid", os.getpid())
        job: dict[str, Any] = json.loads((folder / "job.json").read_text())
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor, name in enumerate(("stdout", "stderr"), 1):
            os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
        os.chdir(job["cwd"])
        os.environ.clear()
        os.environ.update(job["variables"])
        if job["tracer"]:
            _attach(job["tracer"], Path(job["trace"]))
        import_folders = [os.path.abspath(each) for each in os.environ["PYTHONPATH"].split(os.pathsep)[1:]]  # noqa: PTH100
        sys.path[:0] = import_folders
        importlib.invalidate_caches()
        guard.install()
        if not (is_loaded and _loaded_modules_serve(import_folders, tuple(job["installed"]))):
            os.execv(job["argv"][0], job["argv"])
        main.main(Path(job["argv"][-1]))
    except BaseException:  # noqa: BLE001 - a fork must never return into the server's loop
        sys.excepthook(*sys.exc_info())
    sys.stderr.flush()
    os._exit(1)


def _attach(tracer: Sequence[str], trace: Path) -> None:
    """A tracer that fails leaves no whole trace, which ci_prof notices."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, _ANY_PROCESS)
    started = os.posix_spawn(tracer[0], [*tracer, "-p", str(os.getpid())], os.environ)
    deadline = time.monotonic() + _ATTACHING_S
    # Looking at the trace is itself a call that shows in it.
    while not (trace.exists() and trace.stat().st_size) and not os.waitpid(started, os.WNOHANG)[0]:
        if time.monotonic() > deadline:
            os.kill(started, signal.SIGKILL)
        time.sleep(0.002)


def _loaded_modules_serve(import_folders: Sequence[str], installed: tuple[str, ...]) -> bool:
    """Not if one is of a side's own, or if this side would have imported another of that name."""
    modules = {name: getattr(module, "__dict__", {}) for name, module in sys.modules.items()}
    paths = (module.get("__file__") or "" for module in modules.values())
    if any(path.startswith("/") and not path.startswith(installed) for path in paths):
        return False
    for name in {name.partition(".")[0] for name in modules} - {"__main__"} | {"sitecustomize", "usercustomize"}:
        own, loaded = PathFinder.find_spec(name, import_folders), modules.get(name, {})
        # A plain folder only adds to a package that is made of plain folders too.
        if own and (own.origin or ("__path__" in loaded and not loaded.get("__file__"))):
            return False
    return True
