name: setup-python
description: Stands in for actions/setup-python, with the interpreter that runs the tests.
inputs:
  python-version:
    description: Ignored.
runs:
  using: composite
  steps:
    - shell: bash
      run: echo "$RIG_PYTHON_BIN" >> "$GITHUB_PATH"
