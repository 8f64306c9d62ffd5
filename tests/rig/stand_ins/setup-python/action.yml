name: setup-python
description: Stands in for actions/setup-python, with the interpreter that the test chose.
inputs:
  python-version: {description: Ignored.}
  update-environment: {description: Whether to put it on the PATH., default: "true"}
outputs:
  python-path: {description: The interpreter., value: "${{ env.RIG_PYTHON_BIN }}/python3"}
runs:
  using: composite
  steps:
    - name: rig
      if: inputs.update-environment == 'true'
      shell: bash
      run: echo "$RIG_PYTHON_BIN" >> "$GITHUB_PATH"
