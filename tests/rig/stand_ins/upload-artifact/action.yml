name: upload-artifact
description: Stands in for actions/upload-artifact.
inputs:
  name: {description: As there., default: ""}
  path: {description: As there., default: ""}
  retention-days: {description: As there., default: ""}
  overwrite: {description: As there., default: ""}
  if-no-files-found: {description: As there., default: ""}
runs:
  using: composite
  steps:
    - name: rig
      shell: bash
      env:
        INPUTS: ${{ toJSON(inputs) }}
      run: '"$RIG_PYTHON" -IS "$RIG_SERVICES" upload'
