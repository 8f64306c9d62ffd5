name: download-artifact
description: Stands in for actions/download-artifact. A name that is missing fails, and a pattern may match nothing.
inputs:
  name: {description: One artifact.}
  pattern: {description: A glob of artifacts.}
  merge-multiple: {description: Must be true with a pattern.}
  path: {description: The folder to fill.}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.merge-multiple == 'true' && inputs.pattern || '' }}
        FOLDER: ${{ inputs.path }}
      run: |
        shopt -s nullglob
        for archive in "$RIG_ARTIFACTS/$GITHUB_RUN_ID/"${NAME:-${PATTERN:?}}.zip; do
          "$RIG_PYTHON_BIN/python" -IS -m zipfile --extract "$archive" "$FOLDER"
        done
