"""Makes a small git repository whose branch slows a CNN down, checks it, and shows what SME2 does for the CNN."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from ci_prof.checkouts import git
from ci_prof.tools.host import host_platform

BRANCH = "normalise-features"
OPERATOR = "native_group_norm.out"

CONFIG = """\
models:
  classifier:
    source: classifier:build
"""

MODEL = '''\
import torch
from torch import nn


def build():
    """A small image classifier, and an example of its input."""
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(64, 64, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    return model, (torch.randn(1, 3, 128, 128),)
'''

# One innocent line. XNNPACK has no group norm, so it runs on a portable kernel and splits the delegate in two.
SLOWER_MODEL = MODEL.replace("        nn.ReLU(),\n", "        nn.GroupNorm(8, 32),\n        nn.ReLU(),\n", 1)


def commit(folder: Path, message: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)
    git.ask(folder, "add", ".")
    settings = ("user.name=ci_prof demo", "user.email=demo@example.invalid", "commit.gpgsign=false")
    git.ask(folder, *(word for each in settings for word in ("-c", each)), "commit", "--quiet", "--message", message)


def make_repository(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    git.ask(folder, "init", "--quiet", "--initial-branch=main")
    commit(folder, "Add the classifier", {"ci_prof.yaml": CONFIG, "classifier.py": MODEL})
    git.ask(folder, "switch", "--quiet", "--create", BRANCH)
    commit(folder, "Normalise the first layer's features", {"classifier.py": SLOWER_MODEL})


def run_check(repository: Path) -> int:
    return run_in(repository, "check", "--base", "main", "--output", "../run")


def run_in(folder: Path, *arguments: str) -> int:
    """The command's exit code. It runs in this process, as it would from the command line."""
    from ci_prof.cli import main

    os.chdir(folder)
    sys.argv = ["ci_prof", *arguments]
    print(f"$ cd {folder}\n$ {' '.join(sys.argv)}", flush=True)
    try:
        main()
    except SystemExit as ending:
        return int(ending.code or 0)
    return 0


def show_sme2(repository: Path) -> None:
    if host_platform() != "linux-x86_64":
        print("On x86-64 Linux, the demo goes on to run the model on an emulated SME2 processor.")
        return
    print("Now the model of main, on an emulated Arm processor with and without SME2. The first run fetches QEMU.\n")
    git.ask(repository, "switch", "--quiet", "main")
    exit_code = run_in(repository, "profile", "classifier", "--target", "qemu", "--output", "../profile")
    git.ask(repository, "switch", "--quiet", BRANCH)
    if exit_code:
        sys.exit(f"\nThe profile should have run. It exited with {exit_code}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the repository and the run folder go")
    parser.add_argument("--make-only", action="store_true", help="make the repository in the folder itself, and stop")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    repository = folder if arguments.make_only else folder / "repository"
    if not arguments.make_only and (repository / "classifier.py").exists() and (repository / ".git").is_dir():
        shutil.rmtree(repository)
    if repository.exists() and any(repository.iterdir()):
        sys.exit(f"{repository} is not empty. Name a new folder.")
    make_repository(repository)
    if arguments.make_only:
        return
    exit_code = run_check(repository)
    report = folder / "run/report.md"
    if exit_code != 1 or OPERATOR not in report.read_text(encoding="utf-8"):
        sys.exit(f"\nThe check should have failed a gate and named {OPERATOR}. It exited with {exit_code}.")
    print(f"\nThe check failed the branch, as it should. The pull-request comment would be {report}.\n")
    show_sme2(repository)


if __name__ == "__main__":
    main()
