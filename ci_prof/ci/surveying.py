"""The action's steps before its check: is there anything to check, and what will that need?"""

import dataclasses
import functools
import os
from pathlib import Path

from ci_prof.checkouts import lfs
from ci_prof.ci import actions_cache, torch_needs
from ci_prof.ci.workspace import Workspace
from ci_prof.github import clone, job
from ci_prof.pipeline import check, path_filters, planning, projects
from ci_prof.pipeline.options import Options
from ci_prof.records.run_folder import RunFolder


def survey(options: Options, folder: RunFolder, workspace: Workspace, *, with_cache: bool) -> None:
    """It also fetches what the base needs, so that the check can do without a token."""
    if not clone.keeps_credentials(Path.cwd()):
        os.environ.update(clone.credentials())
    options, head = _with_base(options), projects.open_head(options.config)
    with lfs.pointers_only(), projects.open_base(head, options.base) as base:
        plan = planning.make_plan(head, base, options)
        if base and options.suite and not path_filters.select_change(head, base, options.suite):
            path_filters.skip(folder)
            job.set_outputs({"skipped": "true"})
            return
    if lfs.is_used(head.checkout.root):
        with projects.open_base(head, options.base):
            pass
    configs = [each.config for each in (head, base) if each]
    cache_may_do = torch_needs.cache_may_do(configs, plan)
    exports = torch_needs.exports_models(configs, plan) or not cache_may_do
    job.set_outputs({"export": str(exports).lower(), "trial": "--try-cache" if cache_may_do else "--no-try-cache"})
    # Forks' runs can read the cache too.
    if with_cache and not (plan.private or any(config.secrets for config in configs)):
        actions_cache.open_for(workspace, "check", base.revision.commit if base else None)


def settle_torch(options: Options, *, try_cache: bool) -> None:
    export = functools.partial(check.export, _with_base(options))
    torch_needs.settle(options.python or "python3", export if try_cache else None)


def _with_base(options: Options) -> Options:
    return options if options.base else dataclasses.replace(options, base=clone.base_commit(Path.cwd()))
