# Written by `ci_prof init`. After an upgrade, `ci_prof init --force` writes it again.
name: ci_prof comment

# The runs of forks and Dependabot may not comment. This one may, so it runs none of their code: it reads their report
# as untrusted data, with the default branch's ci_prof.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [ci_prof pull request]
    types: [completed]

permissions: {}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      (github.event.workflow_run.head_repository.full_name != github.repository ||
      startsWith(github.event.workflow_run.head_branch, 'dependabot/'))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read # For the report.
      contents: read
      pull-requests: write # For the comment.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: ./action # zizmor: ignore[self-repository]
        with:
          install-only: true
          install-executorch: false
      - run: ci_prof ci comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
