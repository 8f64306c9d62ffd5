name: checkout
description: Stands in for actions/checkout, with a real fetch.
inputs:
  fetch-depth: {description: How many commits to fetch., default: "1"}
  persist-credentials: {description: "If false, later fetches need a token.", default: "true"}
  sparse-checkout: {description: The one folder to check out.}
  submodules: {description: Ignored.}
  lfs: {description: Ignored.}
runs:
  using: composite
  steps:
    - shell: bash
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        PERSIST: ${{ inputs.persist-credentials }}
        SPARSE: ${{ inputs.sparse-checkout }}
      run: |
        git init --quiet .
        git remote add origin "$RIG_ORIGIN"
        if [[ $SPARSE ]]; then git sparse-checkout set --no-cone "/$SPARSE"; fi
        if [[ $DEPTH == 0 ]]; then git fetch --quiet origin; else depth=--depth=$DEPTH; fi
        git fetch --quiet --no-tags $depth origin "$GITHUB_REF"
        git switch --quiet --detach FETCH_HEAD
        if [[ $PERSIST == false ]]; then git remote set-url origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"; fi
