# This file is yours: `ci_prof init` never replaces it. It runs before the models are exported, and not for a change
# that the suite's path filters leave out. $CI_PROF_CONFIG names the config.
name: Set up for ci_prof
description: Checks the repository out, and installs what its models need.

inputs:
  token:
    description: The secret CI_PROF_TOKEN, or else the workflow's token, which cannot read a private submodule.

runs:
  using: composite
  steps:
    - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      with:
        submodules: recursive
        token: ${{ inputs.token }}
        persist-credentials: false

    # ci_prof downloads each side's Git LFS files. To limit that to those that the models need:
    # - run: git config lfs.fetchinclude "models/**"
    #   shell: bash

    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"

    # If this Python has executorch, it exports the models. Otherwise ci_prof installs torch and executorch by itself
    # when it has something to export, and `setup` in the config adds your packages. To install everything here:
    # - run: |
    #     pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
    #     pip install executorch==1.5.1 -r requirements.txt
    #   shell: bash
