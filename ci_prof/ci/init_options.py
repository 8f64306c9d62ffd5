"""Which check the flags of `init` speak of: an earlier one, with their changes, or a new one."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ci_prof.checkouts import git
from ci_prof.ci.workflow_sets import ACTION, WorkflowSet
from ci_prof.config import loader
from ci_prof.config.suites import PULL_REQUEST
from ci_prof.errors import InputError

FIRST_NAME = "default"
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")


@dataclass(frozen=True)
class InitOptions:
    """What is None stays as an earlier `init` chose it."""

    config: Path | None = None
    suite: str | None = None
    name: str | None = None
    minimal: bool | None = None
    runs_on: tuple[str, ...] = ()
    action: str | None = None
    default_branch: str | None = None
    read_only_cache: bool | None = None
    kit_config: Path | None = None
    skills: Path | None = None
    force: bool = False


def chosen(options: InitOptions, root: Path, earlier: Mapping[str, WorkflowSet]) -> WorkflowSet:
    if options.action and not ACTION.fullmatch(options.action):
        raise InputError(
            f"--action {options.action} is not OWNER/REPO/action@SHA. Pin it by the commit's whole hash, since a tag "
            "can move."
        )
    if options.name is not None and not _NAME.fullmatch(options.name):
        raise InputError(f"--name {options.name} is not valid. Use up to 40 lower-case letters, digits, - and _.")
    # Those whose config is still there, the first of them first.
    live = [each for _, each in sorted(earlier.items()) if (root / each.config).is_file()]
    name = "" if options.name == FIRST_NAME else options.name
    config = _config(options, root, [each for each in live if each.name == name], live)
    suite = None if options.suite == PULL_REQUEST else options.suite
    if name is None:
        name = _name(config, suite, earlier, live, is_any_suite=not options.suite)
    start = earlier.get(name) or _like_the_others(root, live)
    check = WorkflowSet(
        name,
        config,
        suite=suite if options.suite else start.suite,
        action=options.action or start.action,
        default_branch=options.default_branch or start.default_branch,
        is_minimal=start.is_minimal if options.minimal is None else options.minimal,
        read_only_cache=start.read_only_cache if options.read_only_cache is None else options.read_only_cache,
    )
    if options.runs_on and not check.is_minimal:
        raise InputError("--runs-on is for --minimal. The other workflows take their runners from the config.")
    if options.read_only_cache and check.is_minimal:
        raise InputError("--read-only-cache is not for --minimal, which runs no fork's code as the default branch.")
    return check


def _config(options: InitOptions, root: Path, named: list[WorkflowSet], live: list[WorkflowSet]) -> str:
    nearest, theirs = loader.find(Path.cwd()), [root / each.config for each in (*named, *live)]
    # An upgrade adds no check for a config that merely lies nearby.
    is_upgrade = options.force and options.name is None and not (nearest and nearest.resolve() in theirs)
    known = theirs[0] if theirs and (named or is_upgrade or not nearest) else nearest
    path = loader.locate(options.config or known or Path(loader.FILE_NAMES[0]))
    if not path.is_relative_to(root) or path.is_dir():
        raise InputError(f"The config {path} must be a file in the repository {root}. Name another.")
    return path.relative_to(root).as_posix()


def _name(
    config: str, suite: str | None, earlier: Mapping[str, WorkflowSet], live: list[WorkflowSet], *, is_any_suite: bool
) -> str:
    if same := next((each for each in live if each.config == config and (is_any_suite or each.suite == suite)), None):
        return same.name
    if earlier.get("") not in live:
        # The first check follows a config that has moved.
        return ""
    path = Path(config)
    place = path.parent.name if path.name in loader.FILE_NAMES else path.stem
    words = [] if config == earlier[""].config else [place or "root"]
    name = re.sub(r"[^a-z0-9_]+", "-", "-".join([*words, suite or ""]).lower()).strip("-")
    if not _NAME.fullmatch(name) or name in (FIRST_NAME, *earlier):
        raise InputError(f"This repository has a check already. Give the one for {config} a name, with --name.")
    return name


def _like_the_others(root: Path, live: list[WorkflowSet]) -> WorkflowSet:
    return dataclasses.replace(live[0], suite=None) if live else WorkflowSet(default_branch=_default_branch(root))


def _default_branch(root: Path) -> str:
    """`init` is often run on a new branch, so the one that is checked out is the last guess."""
    if named := git.attempt(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").stdout.strip():
        return named.removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if git.commit_of(root, name) or git.commit_of(root, f"origin/{name}"))
    return next(usual, None) or git.attempt(root, "branch", "--show-current").stdout.strip() or "main"
