#!/usr/bin/env bash
# Install ci_prof into a private venv, from the wheel beside this script or else from the checkout that holds it, and
# choose the interpreter that exports models. Every other package comes from locks/.
# Step outputs: own-python, export-python, run-folder.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
wheels=("$here"/ci_prof-*.whl)
if [[ -f ${wheels[0]} ]]; then
  package=${wheels[0]}
  content=$(cksum < "$package")
else
  package=$(dirname "$here")
  content=$(cd "$package" && find ci_prof pyproject.toml -type f ! -name '*.pyc' -exec cksum {} + | sort)
fi
content+=$(cat "$here"/locks/*.txt | cksum)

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

find_host_python() {
  for host_python in "$export_python" python3 python3.13 python3.12 python3.11; do
    if can_run_ci_prof "$host_python"; then return; fi
  done
  fail "ci_prof needs Python 3.11 or later on PATH. Run actions/setup-python first." 2
}

locks_cover_this_machine() {
  [[ $(uname -sm) =~ ^(Linux\ (x86_64|aarch64)|Darwin\ arm64)$ && $("$host_python" --version) =~ ^Python\ 3\.1[1-4]\. ]]
}

# fill PYTHON EXTRA, where EXTRA is "[export]" or empty.
fill() {
  local pip=("$1" -I -m pip install --quiet --disable-pip-version-check --no-compile)
  if ! locks_cover_this_machine; then
    echo "::warning title=ci_prof::ci_prof has no lock for this platform and Python, so pip chooses the versions."
    "${pip[@]}" "$package$2"
    return
  fi
  # An isolated build would fetch its tools without hashes.
  pip+=(--no-deps --no-build-isolation)
  for lock in build core ${2:+export}; do
    "${pip[@]}" --require-hashes --requirement "$here/locks/$lock.txt" || return
  done
  "${pip[@]}" "$package" || return
  [[ -z $2 ]] || bash "$here/install-torch.sh" "$1"
}

# Sets own_python. A self-hosted runner keeps its tool cache, so there a later job finds the venv ready.
install() {
  local venvs=${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}/ci_prof ready venv
  find_host_python
  ready=$venvs/$(cksum <<< "$content $1 $("$host_python" -VV)" | tr ' ' -)
  if [[ ! -x $ready/bin/python ]]; then
    echo "Installing ci_prof with $host_python"
    mkdir -p "$venvs"
    find "$venvs" -mindepth 1 -maxdepth 1 -type d -mtime +30 -exec rm -rf {} +
    # Linked only when it is whole, since a job beside this one may be looking for it.
    venv=$(mktemp -d "$venvs/venv-XXXXXX")
    "$host_python" -I -m venv "$venv" ||
      fail "$host_python cannot make a venv. Install python3-venv, or run actions/setup-python first." 3
    fill "$venv/bin/python" "$1" || { rm -rf "$venv"; fail "$2" 3; }
    ln -sfn "$venv" "$ready"
  fi
  touch "$ready/"
  own_python=$(cd -P "$ready" && pwd)/bin/python
}

check_boolean install-executorch "$INPUT_INSTALL_EXECUTORCH"
check_boolean report-only "$INPUT_REPORT_ONLY"
check_boolean install-only "$INPUT_INSTALL_ONLY"
check_boolean comment "$INPUT_COMMENT"

export_python=$(type -P -- "$INPUT_PYTHON") ||
  fail "Cannot find '$INPUT_PYTHON'. Run actions/setup-python first, or set the input python to an interpreter." 2
[[ $export_python == /* ]] || export_python=$PWD/$export_python

if [[ $INPUT_INSTALL_EXECUTORCH == true ]] && ! has_executorch "$export_python"; then
  echo "$export_python has no executorch, so models are exported in ci_prof's own venv, without the job's packages"
  install "[export]" "pip could not install executorch. Install it in an earlier step, or set install-executorch: false if every model is a .pte file."
  export_python=$own_python
else
  install "" "pip could not install ci_prof. Its output above says why."
fi

if [[ $INPUT_INSTALL_ONLY == true ]]; then
  # Not the venv's own folder, whose python would take the place of the job's.
  commands=$(mktemp -d "$RUNNER_TEMP/ci_prof-bin-XXXXXX")
  printf '#!/usr/bin/env bash\nexec %q -I -m ci_prof "$@"\n' "$own_python" > "$commands/ci_prof"
  chmod +x "$commands/ci_prof"
  echo "$commands" >> "$GITHUB_PATH"
fi

{
  echo "own-python=$own_python"
  echo "export-python=$export_python"
  # A new folder each time, so that an earlier use's result is never published as this one's.
  echo "run-folder=$(mktemp -d "$RUNNER_TEMP/ci_prof-run-XXXXXX")"
} >> "$GITHUB_OUTPUT"
