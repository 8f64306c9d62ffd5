# `ci_prof init` wrote this file, and `ci_prof init --force` replaces it. Your own steps go in .github/actions/ci_prof-setup.
name: ci_prof comment

# A fork's run may not comment. This one may, so it runs none of the fork's code: it reads the report as untrusted
# data, with the default branch's ci_prof.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [ci_prof pull request]
    types: [completed]

permissions: {contents: read}

env:
  CI_PROF_CONFIG: "configs/kleidiai.yaml"

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    permissions: {actions: read, contents: read, pull-requests: write}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with: {job: comment}
