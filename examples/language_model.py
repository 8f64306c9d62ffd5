"""`python -m examples.language_model FOLDER`: checks a branch that quantises and rewrites DistilGPT2, for reports/."""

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
CHANGE = """\
    precision: int8-dynamic
    rewrites: [plain-softmax, cache-writes, small-powers, idle-copies]
"""
FASTER = CONFIG.replace("    llm:", f"{CHANGE}    llm:")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for the repository and the run folder")
    repository = parser.parse_args().folder.resolve() / "repository"
    if repository.exists():
        sys.exit(f"{repository} exists. Name a new folder.")
    repository.mkdir(parents=True)
    git.ask(repository, "init", "--quiet", "--initial-branch=main")
    demo.commit(repository, "Add DistilGPT2", {"ci_prof.yaml": CONFIG})
    git.ask(repository, "switch", "--quiet", "--create", "quantise")
    demo.commit(repository, "Quantise it, and rewrite its graph", {"ci_prof.yaml": FASTER})
    sys.exit(demo.run_check(repository))


if __name__ == "__main__":
    main()
