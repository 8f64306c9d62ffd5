name: checkout
description: Stands in for actions/checkout, with a real fetch. As there, a sparse clone lacks the other files' content.
inputs:
  fetch-depth: {description: How many commits to fetch., default: "1"}
  persist-credentials: {description: "If false, later fetches need a token.", default: "true"}
  sparse-checkout: {description: The one folder to check out., default: ""}
  submodules: {description: Whether to clone them., default: "false"}
  lfs: {description: Ignored.}
  token: {description: Ignored.}
runs:
  using: composite
  steps:
    - name: rig
      shell: bash
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        PERSIST: ${{ inputs.persist-credentials }}
        SPARSE: ${{ inputs.sparse-checkout }}
        SUBMODULES: ${{ inputs.submodules }}
      run: |
        git init --quiet .
        git config remote.origin.url "$RIG_ORIGIN"
        git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
        git config remote.origin.uploadpack 'git -c uploadpack.allowFilter=true upload-pack'
        if [[ $SPARSE ]]; then git sparse-checkout set --no-cone "/$SPARSE"; filter=--filter=blob:none; fi
        if [[ $DEPTH == 0 ]]; then git fetch --quiet origin; else depth=--depth=$DEPTH; fi
        git fetch --quiet --no-tags $depth $filter origin "$GITHUB_REF"
        git switch --quiet --force --detach FETCH_HEAD
        git clean --quiet -ffdx
        if [[ $SUBMODULES != false ]]; then git submodule --quiet update --init --recursive; fi
        git config --unset remote.origin.uploadpack
        if [[ $PERSIST == false ]]; then git remote set-url origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"; fi
