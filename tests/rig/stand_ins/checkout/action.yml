name: checkout
description: Stands in for actions/checkout, with a real shallow fetch from the test's origin.
inputs:
  fetch-depth:
    description: How many commits to fetch.
    default: "1"
  persist-credentials:
    description: If false, later fetches fail, as they do for a private repository.
    default: "true"
runs:
  using: composite
  steps:
    - shell: bash
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        PERSIST: ${{ inputs.persist-credentials }}
      run: |
        git init --quiet .
        git remote add origin "$RIG_ORIGIN"
        git fetch --quiet --no-tags --depth="$DEPTH" origin "$GITHUB_REF"
        git switch --quiet --detach FETCH_HEAD
        if [[ $PERSIST == false ]]; then git remote set-url origin "$RIG_ORIGIN-needs-credentials"; fi
