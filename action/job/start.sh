#!/usr/bin/env bash
# Put `ci_prof` on the PATH. Where the repository holds a copy of ci_prof, a pull request gets its base's.
# Step outputs: those of install.sh; copy, the folder that it is in; and suffix, which ends the names of a re-run's artifacts.
set -euo pipefail

copy=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A sparse clone fetches a file when it is first read.
ask_git() {
  local header=http.$GITHUB_SERVER_URL/.extraheader login
  login=$(printf 'x-access-token:%s' "$GITHUB_TOKEN" | base64 | tr -d '\n')
  GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=$header GIT_CONFIG_VALUE_0="AUTHORIZATION: basic $login" git -C "$copy" "$@"
}

# Nobody can review a wheel, so only a change to the steps themselves brings its own: the base's could not run them.
take_aside() {
  local changed="" name
  if [[ $GITHUB_EVENT_NAME == pull_request ]]; then
    changed=$(ask_git diff --name-only --no-renames --relative HEAD^ HEAD)
  fi
  if [[ -z $changed ]]; then
    cp -R "$copy" "$1"
  elif grep -qx job/action.yml <<< "$changed"; then
    echo "::notice title=ci_prof::This pull request adds ci_prof or changes its steps, so it runs its own copy."
    cp -R "$copy" "$1"
  else
    echo "This pull request changes the copy of ci_prof. The base's is used until it is merged."
    while read -r name; do
      mkdir -p "$(dirname "$1/$name")"
      ask_git cat-file blob "HEAD^:./$name" > "$1/$name"
    done < <(ask_git ls-tree -r --name-only HEAD^)
  fi
}

wheels=("$copy"/ci_prof-*.whl)
if [[ -f ${wheels[0]} ]] && git -C "$copy" rev-parse --git-dir &> /dev/null; then
  # Outside the workspace, where a later checkout cannot replace it.
  [[ -d $RUNNER_TEMP/ci_prof-copy ]] || take_aside "$RUNNER_TEMP/ci_prof-copy"
  copy=$RUNNER_TEMP/ci_prof-copy
fi
unset GITHUB_TOKEN

echo "copy=$copy" >> "$GITHUB_OUTPUT"
[[ $GITHUB_RUN_ATTEMPT == 1 ]] || echo "suffix=-$GITHUB_RUN_ATTEMPT" >> "$GITHUB_OUTPUT"
INPUT_INSTALL_ONLY=true INPUT_INSTALL_EXECUTORCH=false INPUT_REPORT_ONLY=false INPUT_COMMENT=false exec bash "$copy/install.sh"
