"""`init`: writes the workflows into a repository, with a config and a copy of ci_prof where it lacks them."""

import dataclasses
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts import git
from ci_prof.ci import init_options, vendoring, workflow_sets, workflow_texts, written_workflows
from ci_prof.ci.init_options import InitOptions
from ci_prof.ci.workflow_sets import VENDORED, WorkflowSet
from ci_prof.config import cases, loader
from ci_prof.config.schema import Config
from ci_prof.config.suites import NIGHTLY
from ci_prof.errors import InputError, suggest

_DATA_BRANCH = Config.model_fields["data_branch"].default
_FULL_SETTINGS = (
    "Do not require any other job of these workflows.",
    f"Leave the branch {_DATA_BRANCH} out of protection rules that refuse a workflow's push.",
    "If you use a merge queue, give its status checks a longer timeout than the suite's `wait`.",
)
_AGAINST_FORKS = (
    "If you ever add a self-hosted runner, first keep forks' code off it. Run `ci_prof lab hook` on the runner, and "
    "under Settings > Actions > General, require approval for all external contributors."
)


@dataclass
class Installed:
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)


@dataclass
class _Changes:
    """A `generated` file is replaced only by force. One of the user's `own` is written only if it is missing."""

    own: dict[Path, bytes] = field(default_factory=dict)
    generated: dict[Path, bytes] = field(default_factory=dict)
    outdated: list[Path] = field(default_factory=list)


def install(options: InitOptions) -> Installed:
    """Nothing is written if anything would be lost."""
    root = git.top_level(Path.cwd()) or Path.cwd().resolve()
    earlier = workflow_sets.found_in(root)
    check = init_options.chosen(options, root, earlier)
    # All of them run one ci_prof, so an upgrade is of them all.
    checks = {name: dataclasses.replace(each, action=check.action) for name, each in earlier.items() if options.force}
    checks[check.name] = check

    changes = _Changes()
    config = _add_config(changes, root, check, options.kit_config)
    _refuse_clashes(root, check, config, earlier)
    if not (options.skills and check.name in earlier):
        for each in checks.values():
            own = config if each is check else _load(root / each.config)
            _add_workflows(changes, root, each, own, earlier, options.runs_on if each is check else ())
        if check.action == f"./{VENDORED}":
            changes.generated |= {root / VENDORED / name: content for name, content in vendoring.copy().items()}
    if options.skills:
        skills = vendoring.shipped("skills")
        changes.generated |= {root / options.skills / name: content for name, content in skills.items()}
    done = _apply(changes, root, force=options.force)
    done.settings += _ignored_files(root, changes)
    if not (options.config or options.force or options.skills):
        done.settings += _unchecked_folder(root, check)
    done.settings += _settings(root, check, config)
    return done


def _load(config_file: Path) -> Config | None:
    return loader.load(config_file) if config_file.exists() else None


def _add_config(changes: _Changes, root: Path, check: WorkflowSet, kit_config: Path | None) -> Config:
    path = root / check.config
    if kit_config:
        text = loader.kit_as_yaml(kit_config, path.parent)
    else:
        text = resources.files("ci_prof.config").joinpath("starter.yaml").read_text()
    if check.name:
        text += f"\n# Each config keeps its baselines apart.\ndata_branch: {_DATA_BRANCH}-{check.name}\n"
    if kit_config and path.exists() and not _same(path, text.encode()):
        raise InputError(f"{os.path.relpath(path)} exists already. Name another file with --config.")
    changes.own[path] = text.encode()
    config = _load(path) or loader.parse(text, check.config)
    if check.suite not in (None, NIGHTLY, *config.suites):
        raise InputError(f"{check.config} has no suite '{check.suite}'. {suggest(check.suite or '', config.suites)}")
    return config


def _refuse_clashes(root: Path, check: WorkflowSet, config: Config, earlier: Mapping[str, WorkflowSet]) -> None:
    """Baselines are stored by the case's id, so two configs would be judged by each other's."""
    others = (each for each in earlier.values() if each.config != check.config and each.name != check.name)
    for other in (each for each in others if not (each.is_minimal or check.is_minimal)):
        if (theirs := _load(root / other.config)) and theirs.data_branch == config.data_branch:
            ids = {case.id for case in cases.expand(theirs)}
            if shared := next((case.id for case in cases.expand(config) if case.id in ids), None):
                raise InputError(
                    f"{check.config} and {other.config} would both store the case {shared} on the branch "
                    f"{config.data_branch}. Give one of them another `data_branch`."
                )


def _add_workflows(
    changes: _Changes,
    root: Path,
    check: WorkflowSet,
    config: Config | None,
    earlier: Mapping[str, WorkflowSet],
    runs_on: tuple[str, ...],
) -> None:
    before = earlier.get(check.name)
    if before and before.is_minimal != check.is_minimal:
        if before.is_minimal:
            _refuse_to_lose_edits(root, before, config)
        changes.outdated += filter(Path.exists, (root / path for path in before.paths))
    if not check.is_minimal:
        # A config has one sweep, however many suites it has.
        kin = (each for each in earlier.values() if each.config == check.config and each.name != check.name)
        with_nightly = not any((root / each.path("nightly")).exists() for each in kin)
        texts = workflow_texts.whole(check, config, with_nightly=with_nightly)
        changes.generated |= {root / path: text.encode() for path, text in texts.items()}
        changes.own[root / workflow_texts.SETUP / "action.yml"] = workflow_texts.setup().encode()
    elif before and before.is_minimal:
        if runs_on or dataclasses.replace(check, action=before.action) != before:
            raise InputError(f"{check.path()} is yours, and `init` does not rewrite it. Edit it, or delete it first.")
        text = (root / check.path()).read_bytes()
        uses = rb"(uses: *[\"']?)" + re.escape(before.action.encode()) + rb"(?![\w/])"
        changes.generated[root / check.path()] = re.sub(uses, rb"\g<1>" + check.action.encode(), text)
    else:
        changes.generated[root / check.path()] = workflow_texts.minimal(check, config, root, runs_on).encode()


def _refuse_to_lose_edits(root: Path, minimal: WorkflowSet, config: Config | None) -> None:
    path = root / minimal.path()
    is_edited = not _same(path, workflow_texts.minimal(minimal, config, root, ()).encode())
    status = git.attempt(root, "status", "--porcelain", "--ignored", "--", minimal.path())
    if is_edited and (status.stdout or not status.ok):
        raise InputError(
            f"The full workflows replace {os.path.relpath(path)}, and your edits to it would be lost. "
            "Commit it or delete it, and run this again."
        )


def _apply(changes: _Changes, root: Path, *, force: bool) -> Installed:
    differing = [path for path, content in changes.generated.items() if path.exists() and not _same(path, content)]
    if changes.outdated and not force:
        raise InputError(
            f"{os.path.relpath(changes.outdated[0])} runs this check already. Commit it, and run this again with "
            "--force to replace it."
        )
    if differing and not force:
        own_steps = f" Steps of your own belong in {workflow_texts.SETUP}, which is never replaced."
        has_setup = root / workflow_texts.SETUP / "action.yml" in changes.own
        raise InputError(
            f"{os.path.relpath(differing[0])} exists already, and differs from what this ci_prof writes. Commit it, "
            f"and run this again with --force.{own_steps if has_setup else ''}"
        )
    done = Installed()
    for path, content in (changes.own | changes.generated).items():
        is_new = not path.exists() or path in differing
        if is_new:
            files.write_bytes(path, content)
        (done.written if is_new else done.kept).append(os.path.relpath(path))
    wheels = {*(root / VENDORED).glob("ci_prof-*.whl")}
    for path in (*changes.outdated, *(wheels - changes.generated.keys() if wheels & changes.generated.keys() else ())):
        path.unlink()
        done.removed.append(os.path.relpath(path))
    return done


def _ignored_files(root: Path, changes: _Changes) -> Iterator[str]:
    """`git add --all` leaves these out without a word, and GitHub then lacks the workflow or a part of it."""
    paths = (path for path in changes.own | changes.generated if path.is_relative_to(root))
    feed = "".join(f"{path.relative_to(root)}\0" for path in paths)
    ignored = filter(None, git.attempt(root, "check-ignore", "-z", "--stdin", feed=feed).stdout.split("\0"))
    shown = {VENDORED if Path(path).is_relative_to(VENDORED) else path for path in ignored}
    if shown:
        arguments = shlex.join(sorted(os.path.relpath(root / path) for path in shown))
        yield f"Git ignores some of these files, so a commit would leave them out. Run `git add --force {arguments}`."


def _unchecked_folder(root: Path, check: WorkflowSet) -> Iterator[str]:
    """In a monorepo, `init` in a second app's folder finds the first app's check, and adds none."""
    here, config = Path.cwd().resolve(), root / check.config
    if not (here.is_relative_to(config.parent) or config.is_relative_to(here)):
        yield (
            f"No check was added for this folder, because the repository has one for {check.config}. "
            f"To add one, run `ci_prof init --config {loader.FILE_NAMES[0]}` here."
        )


def _settings(root: Path, check: WorkflowSet, config: Config) -> Iterator[str]:
    yield f"Make the check `{check.status}` a required status, so that a failure blocks the merge."
    if check.is_minimal:
        yield from _minimal_settings(root, check, config)
    else:
        yield from _full_settings(root, check, config)
    yield _AGAINST_FORKS
    yield "After you merge, run `ci_prof doctor --github` to check these settings."


def _minimal_settings(root: Path, check: WorkflowSet, config: Config) -> Iterator[str]:
    """The file may be the user's by now, and older than the config."""
    written = written_workflows.read(root, root / check.path())
    yield from written.left_out(config)
    if secrets := written.secrets_for(config):
        yield f"Add the repository secrets {', '.join(secrets)}."
    yield from written.unpassed_secrets(config)


def _full_settings(root: Path, check: WorkflowSet, config: Config) -> Iterator[str]:
    yield from (setting.replace(_DATA_BRANCH, config.data_branch) for setting in _FULL_SETTINGS)
    if secrets := [*config.secrets, *workflow_texts.target_secrets(config)]:
        yield f"Add the repository secrets {', '.join(secrets)}."
    if (root / ".gitmodules").exists():
        yield "If a submodule is private, add the secret CI_PROF_TOKEN, with a token that reads it and this repository."
    if not check.read_only_cache and any(section.runs_on for section in config.targets.values()):
        yield (
            "Before you start a fork's commit by hand, run `ci_prof init --force --read-only-cache`, so that it cannot "
            "write to the default branch's Actions cache."
        )
    origin = git.attempt(root, "remote", "get-url", "origin").stdout.strip()
    if re.match(r"\w+://[^/]|[\w.-]+@", origin) and not re.search(r"github\.com|\.ghe\.com", origin):
        yield (
            "These workflows need GitHub's hosted runners and artifacts. On GitHub Enterprise Server, run "
            "`ci_prof init --force --minimal --runs-on LABELS` instead."
        )


def _same(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content.replace(b"\r\n", b"\n")
