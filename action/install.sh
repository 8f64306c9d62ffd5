#!/usr/bin/env bash
# Install the checkout that holds this script into a private venv, and choose the interpreter that exports models.
# Step outputs: own-python, export-python, run-folder.
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
  echo "::error title=ci_prof::${1//[$'\r\n']/ }"
  exit "$2"
}

# A composite action's inputs are untyped, and a misspelt "true" must not quietly mean false.
check_boolean() {
  [[ $2 == true || $2 == false ]] || fail "The input $1 is '$2'. Set it to true or false." 2
}

can_run_ci_prof() {
  [[ $("$1" --version 2>&1) =~ ^Python\ 3\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 11))
}

# A submodule: a folder that is merely named executorch would pass for the package.
has_executorch() {
  "$1" -c 'import executorch.version' 2>/dev/null
}

install() {
  "$own_python" -I -m pip install --quiet --disable-pip-version-check --no-compile "$1"
}

check_boolean install-executorch "$INPUT_INSTALL_EXECUTORCH"
check_boolean report-only "$INPUT_REPORT_ONLY"
check_boolean comment "$INPUT_COMMENT"

export_python=$(type -P -- "$INPUT_PYTHON") ||
  fail "Cannot find '$INPUT_PYTHON'. Run actions/setup-python first, or set the input python to an interpreter." 2
[[ $export_python == /* ]] || export_python=$PWD/$export_python

# One venv for each checkout of the action, which later uses in the same job find ready.
venv=$RUNNER_TEMP/ci_prof-venv-$(cksum <<< "$project" | cut -d ' ' -f 1)
own_python=$venv/bin/python
if [[ ! -x $venv/bin/ci_prof ]]; then
  host_python=
  for candidate in "$export_python" python3 python3.13 python3.12 python3.11; do
    if can_run_ci_prof "$candidate"; then
      host_python=$candidate
      break
    fi
  done
  [[ $host_python ]] || fail "ci_prof needs Python 3.11 or later on PATH. Run actions/setup-python first." 2
  echo "Installing ci_prof with $host_python"
  "$host_python" -I -m venv --clear "$venv" ||
    fail "$host_python cannot make a venv. Install python3-venv, or run actions/setup-python first." 3
  install "$project" || fail "pip could not install ci_prof. Its output above says why." 3
fi

if [[ $INPUT_INSTALL_EXECUTORCH == true ]] && ! has_executorch "$export_python"; then
  echo "$export_python has no executorch, so models are exported in ci_prof's own venv, without the job's packages"
  has_executorch "$own_python" || install "${project}[export]" ||
    fail "pip could not install executorch. Install it in an earlier step, or set install-executorch: false if every model is a .pte file." 3
  export_python=$own_python
fi

{
  echo "own-python=$own_python"
  echo "export-python=$export_python"
  # A new folder each time, so that an earlier use's result is never published as this one's.
  echo "run-folder=$(mktemp -d "$RUNNER_TEMP/ci_prof-run-XXXXXX")"
} >> "$GITHUB_OUTPUT"
