name: cache
description: Stands in for actions/cache, and keeps nothing. The tests' jobs share one cache anyway.
inputs:
  path: {description: Ignored.}
  key: {description: Ignored.}
  restore-keys: {description: Ignored.}
runs:
  using: composite
  steps:
    - {shell: bash, run: "true"}
