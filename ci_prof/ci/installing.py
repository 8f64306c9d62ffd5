"""`init`: writes the workflows into a repository, with a config and a copy of ci_prof where it lacks them."""

import json
import os
import re
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

import jinja2

from ci_prof import files
from ci_prof.checkouts import git
from ci_prof.ci import vendoring, workspace
from ci_prof.config import loader, yaml_file
from ci_prof.config.schema import Config
from ci_prof.errors import InputError

VENDORED = ".github/ci_prof"
WORKFLOWS = ("pull-request", "comment", "baselines", "nightly")
ACTIONS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "python": "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0",
    "cache": "actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5",
    "upload": "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "download": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
SETTINGS = (
    "Make the check `ci_prof` a required status, and no other job of these workflows.",
    "Leave the branch ci_prof-data out of protection rules that refuse a workflow's push.",
    "A fork can edit its own workflow. Before you add a self-hosted runner, set Settings > Actions > General > "
    "'Approval for running fork pull request workflows from contributors' to all external contributors.",
    "In a public repository, also put the runner in a runner group that is limited to 'Selected workflows', name these "
    "workflows there at the default branch, and set `devices: dispatch` in the suite pull-request.",
)
_ACTION = re.compile(r"[\w-]+/[\w.-]+(/[\w./-]+)?@[0-9a-f]{40}|\./[\w./-]+", re.ASCII)


@dataclass
class Installed:
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Earlier:
    """What an earlier `init` chose, which an upgrade keeps."""

    action: str | None = None
    default_branch: str | None = None
    config: Path | None = None

    @classmethod
    def in_workflows_of(cls, root: Path) -> "_Earlier":
        path = root / ".github/workflows/ci_prof-baselines.yml"
        try:
            flow = yaml_file.parse(files.read_text(path, "workflow", yaml_file.MAX_BYTES), path.name).data
            steps = (step for step in flow["jobs"]["prepare"]["steps"] if "install-only" in step.get("with", ()))
            action, config = next(steps)["uses"], root / flow["env"]["CI_PROF_CONFIG"]
            branch = flow["on"]["push"]["branches"][0].replace("\\", "")
            return cls(action if _ACTION.fullmatch(action) else None, branch, config if config.is_file() else None)
        except (InputError, LookupError, TypeError, AttributeError, StopIteration):
            return cls()


def install(
    config: Path | None,
    action: str | None,
    default_branch: str | None,
    kit_config: Path | None,
    skills: Path | None,
    *,
    force: bool,
) -> Installed:
    """Nothing is written if anything would be lost."""
    if action and not _ACTION.fullmatch(action):
        raise InputError(
            f"--action {action} is not OWNER/REPO/action@SHA. Pin it by the commit's whole hash, since a tag can move."
        )
    root = git.top_level(Path.cwd()) or Path.cwd().resolve()
    earlier = _Earlier.in_workflows_of(root)
    action = action or earlier.action or f"./{VENDORED}"
    config_file = loader.locate(config or loader.find(Path.cwd()) or earlier.config or Path(loader.FILE_NAMES[0]))
    if not config_file.is_relative_to(root) or config_file.is_dir():
        raise InputError(f"The config {config_file} must be a file in the repository {root}. Name another.")
    relative = config_file.relative_to(root).as_posix()
    own = loader.load(config_file) if config_file.exists() else None
    wanted: dict[Path, bytes] = {}
    if not (skills and earlier.action):
        texts = workflows(action, default_branch or earlier.default_branch or _default_branch(root), relative, own)
        wanted = {root / ".github/workflows" / name: text.encode() for name, text in texts.items()}
    is_vendored = bool(wanted) and action == f"./{VENDORED}"
    wanted |= {root / VENDORED / name: content for name, content in vendoring.copy().items()} if is_vendored else {}
    wanted |= {root / skills / name: content for name, content in vendoring.shipped("skills").items()} if skills else {}
    differing = [path for path, content in wanted.items() if path.exists() and not _same(path, content)]
    if differing and not force:
        raise InputError(
            f"{os.path.relpath(differing[0])} exists already, and differs from what this ci_prof writes. Commit it, "
            "run this again with --force, and bring back your own edits from the diff."
        )
    done = Installed()
    if kit_config:
        text = loader.kit_as_yaml(kit_config, config_file.parent).encode()
        if config_file.exists() and not _same(config_file, text):
            raise InputError(f"{os.path.relpath(config_file)} exists already. Name another file with --config.")
        wanted = {config_file: text, **wanted}
    elif config_file.exists():
        done.kept.append(os.path.relpath(config_file))
    else:
        wanted = {config_file: resources.files("ci_prof.config").joinpath("starter.yaml").read_bytes(), **wanted}
    for path, content in wanted.items():
        is_new = not path.exists() or path in differing
        if is_new:
            files.write_bytes(path, content)
        (done.written if is_new else done.kept).append(os.path.relpath(path))
    for outdated in {*(root / VENDORED).glob("ci_prof-*.whl")} - wanted.keys() if is_vendored else ():
        outdated.unlink()
    return done


def workflows(action: str, default_branch: str, config: str, own: Config | None = None) -> dict[str, str]:
    labels = own.export_runs_on if own else ()
    if unsafe := next((text for text in (default_branch, config, *labels) if "${{" in text), None):
        raise InputError(f"GitHub would take a part of {unsafe} for an expression. Rename it.")
    # GitHub's expressions have Jinja's usual braces.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ci_prof.ci"),
        undefined=jinja2.StrictUndefined,
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    environment.globals |= {
        "action": action,
        "actions": ACTIONS,
        "names": workspace,
        "config": config,
        "vendored": VENDORED,
        "secrets": own.secrets if own else (),
        "export_runs_on": json.dumps(labels).replace("'", "''") if labels else None,
    }
    environment.globals["default_branch"] = re.sub(r"[*?+!\[\]]", r"\\\g<0>", default_branch)
    return {f"ci_prof-{name}.yml": environment.get_template(f"{name}.yml.j2").render() for name in WORKFLOWS}


def _same(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content.replace(b"\r\n", b"\n")


def _default_branch(root: Path) -> str:
    """`init` is often run on a new branch, so the one that is checked out is the last guess."""
    if named := git.attempt(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").stdout.strip():
        return named.removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if git.commit_of(root, name) or git.commit_of(root, f"origin/{name}"))
    return next(usual, None) or git.attempt(root, "branch", "--show-current").stdout.strip() or "main"
