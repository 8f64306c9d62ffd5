"""Opens the two sides of a run: each one's checkout and config."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files, process
from ci_prof.baselines.branch import DataBranch
from ci_prof.checkouts import git, worktree
from ci_prof.checkouts.checkout import Checkout
from ci_prof.config import cases, loader
from ci_prof.config.schema import Config
from ci_prof.errors import InputError
from ci_prof.records.base import Failure
from ci_prof.records.cases import Revision


@dataclass(frozen=True)
class Project:
    """A base with no config of its own has `borrowed` head's. So has one whose config is `broken`."""

    checkout: Checkout
    config_file: Path
    config: Config
    revision: Revision
    borrowed: bool = False
    broken: Failure | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Before any of its code can run."""
        process.withhold(self.config.device_secrets, shared=self.config.secrets)

    @property
    def config_digest(self) -> str:
        return files.digest_value(self.config.model_dump(mode="json"))[:16]

    @property
    def baselines(self) -> Path:
        return self.checkout.own_path(self.config.baselines)

    @property
    def data_branch(self) -> DataBranch | None:
        return DataBranch.open(self.checkout.root, self.config.data_branch) if self.checkout.in_git else None

    @property
    def config_flag(self) -> tuple[str, ...]:
        """What a command needs to find the config from the root of the repository."""
        path = os.path.relpath(self.config_file, self.checkout.root)
        return () if path in loader.FILE_NAMES else ("--config", path)


def open_head(chosen_config: Path | None) -> Project:
    config_file = loader.locate(chosen_config)
    config = loader.load(config_file)
    checkout = Checkout.containing(config_file.parent)
    if checkout.in_git:
        worktree.clear_abandoned(checkout.root)
    return Project(checkout, config_file, config, checkout.revision())


@contextlib.contextmanager
def open_base(head: Project, ref: str | None) -> Iterator[Project | None]:
    """The base is where head left `ref`, so that what `ref` gained since is not counted as this change."""
    if ref is None:
        yield None
        return
    root = head.checkout.root
    if not head.checkout.in_git:
        raise InputError(
            f"--base needs git and a repository, and {root} is in none. `ci_prof compare` takes two files."
        )
    tip = git.resolve(root, ref)
    commit = git.fork_point(root, tip)
    notes = (
        [f"{ref} has moved on to {tip[:7]}. The base is {commit[:7]}, where your branch left it."]
        if commit != tip
        else []
    )
    if commit == head.revision.commit and not head.revision.dirty:
        notes.append("Head and the base are one commit, with no uncommitted changes. Is the right branch checked out?")
    with open_commit(head, commit, ref) as base:
        yield dataclasses.replace(base, notes=(*notes, *base.notes))


@contextlib.contextmanager
def open_commit(head: Project, commit: str, label: str) -> Iterator[Project]:
    """Another commit of head's repository, with its models and targets under the names that head gives them."""
    with worktree.base_checkout(head.checkout, commit) as checkout:
        config_file = _config_in_base(checkout, head)
        if config_file.exists() and config_file.is_relative_to(checkout.root):
            checkout = dataclasses.replace(checkout, project=config_file.parent)
        config, broken, notes = None, None, []
        if not config_file.exists():
            notes.append(f"The base has no {head.config_file.name}, so head's was used for both sides.")
        else:
            try:
                shown_as = f"{commit[:7]}:{os.path.relpath(config_file, checkout.root)}"
                config = cases.renamed(loader.load(config_file, shown_as), head.config)
            except InputError as error:
                broken = Failure.of(error)
        revision = Revision(label=label, commit=commit)
        yield Project(checkout, config_file, config or head.config, revision, config is None, broken, tuple(notes))


def _config_in_base(base: Checkout, head: Project) -> Path:
    """Where head has it, or else the one config that this change has moved or given its other usual name."""
    own = base.own_path(str(head.config_file))
    if own.exists():
        return own
    names = loader.FILE_NAMES if own.name in loader.FILE_NAMES else (own.name,)
    gone = [name for name in base.tracked if Path(name).name in names and not (head.checkout.root / name).exists()]
    return base.root / gone[0] if len(gone) == 1 else own
