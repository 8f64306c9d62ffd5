"""`python -m examples.language_model FOLDER`: checks a branch that adds rewrites to DistilGPT2, for reports/."""

import argparse
import sys
from pathlib import Path

from ci_prof.checkouts import git
from examples import demo

CONFIG = """\
models:
  distilgpt2:
    huggingface: distilbert/distilgpt2
    args: {attention: default}
    llm: {prefill: 64, decode: 16}
measure: {budget: 60s}
"""
REWRITTEN = CONFIG.replace("    llm:", "    rewrites: [linear-layers, plain-softmax, idle-copies]\n    llm:")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for the repository and the run folder")
    repository = parser.parse_args().folder.resolve() / "repository"
    if repository.exists():
        sys.exit(f"{repository} exists. Name a new folder.")
    repository.mkdir(parents=True)
    git.ask(repository, "init", "--quiet", "--initial-branch=main")
    demo.commit(repository, "Add DistilGPT2", {"ci_prof.yaml": CONFIG})
    git.ask(repository, "switch", "--quiet", "--create", "rewrite-the-graph")
    demo.commit(repository, "Apply the rewrites that the profile suggests", {"ci_prof.yaml": REWRITTEN})
    sys.exit(demo.run_check(repository))


if __name__ == "__main__":
    main()
