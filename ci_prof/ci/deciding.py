"""The steps before the export, which have a token and run none of the repository's code: what is there to do?"""

import contextlib
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from ci_prof import __version__
from ci_prof.baselines import branch, lookup
from ci_prof.checkouts import git, lfs
from ci_prof.ci import handover, shards, torch_needs
from ci_prof.ci.workspace import Flow, Request, Workspace
from ci_prof.commands import nightly
from ci_prof.config.schema import Config
from ci_prof.config.suites import NIGHTLY, PULL_REQUEST
from ci_prof.errors import CiProfError, InputError, suggest
from ci_prof.github import clone, event, job
from ci_prof.pipeline import path_filters, planning, projects, selection
from ci_prof.pipeline.options import Options
from ci_prof.sections.values import IsaChoice

_FORK = "pull requests from forks do not run on your own machines"
_ON_DISPATCH = "this repository's pull requests run on your own machines only on request"


def filter_change(suite: str | None, config: Path | None, workspace: Workspace) -> None:
    """Applies the path filters before any submodule, LFS file or package is fetched."""
    os.environ.update(clone.credentials())
    # Whatever goes wrong here goes wrong again in `decide`, which reports it.
    with contextlib.suppress(CiProfError), lfs.pointers_only():
        head = projects.open_head(config)
        with projects.open_base(head, clone.base_commit(Path.cwd())) as base:
            if base and not path_filters.select_change(head, base, suite or PULL_REQUEST, is_committed=True):
                path_filters.skip(workspace.results)
                handover.pack(workspace)
                return
    job.set_outputs({"relevant": "true"})


def decide(flow: Flow, suite: str | None, config: Path | None, workspace: Workspace) -> None:
    """Saves the request, and sets the outputs that the later steps depend on."""
    payload, suite = event.read_event(), suite or (NIGHTLY if flow == "nightly" else PULL_REQUEST)
    # Checking a commit out here fetches its submodules and LFS files, which the export then finds without a token.
    os.environ.update(clone.credentials())
    base_commit = _base_commit(payload) if flow == "pull-request" else None
    lfs.pull(Path.cwd())
    head = projects.open_head(config)
    if flow == "nightly" and git.is_shallow(head.checkout.root):
        clone.deepen(head.checkout.root)
        branch.fetch(head.checkout.root, head.config.data_branch, clone.credentials())
    with projects.open_base(head, base_commit) as base:
        rules = base.config if base else head.config
        section, root = rules.suite(suite), head.checkout.root
        if base and not path_filters.select_change(head, base, suite, is_committed=True):
            path_filters.skip(workspace.results)
            return
        on_request = section.devices == "dispatch" and event.name() in ("pull_request", "merge_group")
        request = Request(
            flow=flow,
            suite=suite,
            base=base_commit,
            stored=base is not None and section.against == "stored",
            withheld=_FORK if payload.from_fork else _ON_DISPATCH if on_request else None,
            wait_s=section.wait,
            shard_cases=section.shard,
            data_branch=rules.data_branch,
            committed_at=datetime.fromisoformat(git.ask(root, "log", "-1", "--format=%cI")),
            attempt=event.attempt(),
        )
        request = _narrowed(request, payload, head.config) if flow == "nightly" else request
        if request.stored and base_commit:
            clone.fetch(root, base_commit, lookup.depth(rules.max_distance))
            branch.fetch(root, rules.data_branch, clone.credentials(), *clone.depth_option(root, 1))
        plan = planning.make_plan(head, base, request.options(config))
    if flow == "nightly":
        for commit in set(nightly.references(head, [each.case for each in plan.cases]).values()):
            with projects.open_commit(head, commit, commit):
                pass
    configs, plan = (head.config, rules), shards.with_platforms(plan, is_withheld=bool(request.withheld))
    needs_torch = torch_needs.exports_models(configs, plan) or torch_needs.builds_from_source(configs, plan)
    # A pull request that was started by hand runs as the default branch, whose cache every other run would read.
    is_guest = flow == "pull-request" and event.name() == "workflow_dispatch"
    # Forks' runs can read the cache too.
    is_secret = plan.private or head.config.secrets or rules.secrets
    request = request.replace(uses_cache=not (is_guest or is_secret))
    request.save(workspace.request_file)
    job.set_outputs(
        {
            "relevant": "true",
            "export": str(needs_torch).lower(),
            "trial": "--try-cache" if torch_needs.cache_may_do(configs, plan) else "--no-try-cache",
            # For the workflows of earlier releases, which start an empty cache each week to bound its size.
            "cache-key": f"ci_prof-{__version__}-{datetime.now(UTC):%G-%V}" if request.uses_cache else "",
        }
    )


def dispatched_pull_request(payload: event.Event) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,9}", number := payload.input("pull-request").removeprefix("#")):
        raise InputError(f"The input pull-request is {number[:40]!r}. Give the pull request's number.")
    return int(number)


def _base_commit(payload: event.Event) -> str | None:
    if event.name() != "workflow_dispatch":
        return clone.base_commit(Path.cwd())
    if not payload.on_default_branch:
        raise InputError("Start this workflow on the default branch, whose version of it has been reviewed.")
    if not re.fullmatch(r"[0-9a-f]{40}([0-9a-f]{24})?", commit := payload.input("commit").lower()):
        raise InputError(
            "The input commit must be the whole hash of the commit that you reviewed. A short one can be forged."
        )
    return clone.check_out_pull_request(Path.cwd(), dispatched_pull_request(payload), commit)


def _narrowed(request: Request, payload: event.Event, config: Config) -> Request:
    """By the inputs of a sweep that was started by hand."""

    def words(name: str, choices: Sequence[str]) -> list[str]:
        given = [word.strip() for word in payload.input(name).split(",") if word.strip()]
        for word in given:
            if word not in choices:
                raise InputError(f"The input {name} has {word[:80]!r}. {suggest(word, choices)}")
        return given

    models, targets = words("models", list(config.models)), words("targets", list(config.targets))
    threads = tuple(map(int, words("threads", [str(count) for count in range(1, 257)])))
    request = request.replace(threads=threads, isa=tuple(words("isa", get_args(IsaChoice))))
    if not (models or targets):
        return request
    cases = selection.cases_of(config, Options(suite=request.suite, threads=request.threads, isa=request.isa))
    only = tuple(c.id for c in cases if c.model in (models or [c.model]) and c.target in (targets or [c.target]))
    if not only:
        raise InputError("The suite has no case of those models on those targets. Check the inputs.")
    return request.replace(only=only)
