#!/usr/bin/env bash
# install-torch.sh PYTHON: install the CPU build of torch for that interpreter. On Linux, PyPI's build brings 5 GB of CUDA.
set -euo pipefail

lock=$(dirname "${BASH_SOURCE[0]}")/locks/torch.txt
pip=("$1" -I -m pip install --quiet --disable-pip-version-check)
locked=("${pip[@]}" --no-deps --require-hashes --requirement "$lock")

# The machine's own index comes first. It serves a Mac, and a mirror may have the CPU build for Linux.
"${locked[@]}" 2> /dev/null && exit
"${locked[@]}" --index-url https://download.pytorch.org/whl/cpu --retries 2 --timeout 30 && exit

echo "${GITHUB_ACTIONS:+::warning title=ci_prof::}The CPU build of torch could not be installed from PyTorch's index." \
  "Taking PyPI's build instead, which is not locked and brings about 5 GB of CUDA."
"${pip[@]}" "$(grep -om1 '^torch==[0-9.]*' "$lock")"
