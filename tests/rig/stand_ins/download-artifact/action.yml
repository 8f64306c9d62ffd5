name: download-artifact
description: Stands in for actions/download-artifact.
inputs:
  name: {description: As there., default: ""}
  pattern: {description: As there., default: ""}
  merge-multiple: {description: As there., default: ""}
  path: {description: As there., default: ""}
runs:
  using: composite
  steps:
    - name: rig
      shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: '"$RIG_PYTHON" -IS "$RIG_SERVICES" download'
