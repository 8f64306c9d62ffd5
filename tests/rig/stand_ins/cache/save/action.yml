name: cache/save
description: Stands in for actions/cache/save.
inputs:
  path: {description: As there., default: ""}
  key: {description: As there., default: ""}
runs:
  using: composite
  steps:
    - name: rig
      shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: '"$RIG_PYTHON" -IS "$RIG_SERVICES" save'
