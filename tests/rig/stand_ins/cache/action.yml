name: cache
description: Stands in for actions/cache. The rig adds the step that saves.
inputs:
  path: {description: As there., default: ""}
  key: {description: As there., default: ""}
  restore-keys: {description: As there., default: ""}
runs:
  using: composite
  steps:
    - name: rig
      shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: '"$RIG_PYTHON" -IS "$RIG_SERVICES" restore_and_save_later'
