# `ci_prof init` wrote this file, and `ci_prof init --force` replaces it. Your own steps go in .github/actions/ci_prof-setup.
name: ci_prof pull request

on:
  pull_request: {types: [opened, synchronize, reopened, edited]} # A new base branch counts as an edit.
  merge_group:
  workflow_dispatch:
    inputs:
      pull-request:
        description: The pull request to run on the devices, such as a fork's
        required: true
      commit:
        description: The whole hash of its newest commit. Read the change first, since its code will run on your machines
        required: true

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.event.pull_request.number || inputs.pull-request || github.run_id }}
  cancel-in-progress: true

permissions: {contents: read}

env:
  CI_PROF_CONFIG: "configs/kleidiai.yaml"

jobs:
  prepare:
    if: github.event.pull_request.state != 'closed'
    runs-on: ubuntu-latest
    outputs:
      hosted: ${{ steps.prepare.outputs.hosted }}
      devices: ${{ steps.prepare.outputs.devices }}
      results: ${{ steps.prepare.outputs.results || steps.filter.outputs.results }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        id: filter
        with: {job: filter}
      - uses: ./.github/actions/ci_prof-setup # zizmor: ignore[self-repository]
        if: steps.filter.outputs.relevant
        with: {token: "${{ secrets.CI_PROF_TOKEN || github.token }}"}
      - uses: ./action/job # zizmor: ignore[self-repository]
        id: prepare
        if: steps.filter.outputs.relevant
        with: {job: prepare, flow: pull-request, token: "${{ secrets.CI_PROF_TOKEN || github.token }}"}

  hosted:
    if: needs.prepare.outputs.hosted
    name: hosted (${{ matrix.shard }})
    needs: prepare
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(fromJSON(needs.prepare.outputs.hosted || '"[{}]"')) }}
    runs-on: ${{ matrix.runs-on }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with:
          job: hosted
          shard: ${{ matrix.shard }}
          models: ${{ matrix.models }}

  device:
    # A fork can edit this line. `ci_prof lab hook` makes the machine itself refuse forks.
    if: >-
      needs.prepare.outputs.devices &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    name: device (${{ matrix.shard }})
    needs: prepare
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(fromJSON(needs.prepare.outputs.devices || '"[{}]"')) }}
    runs-on: ${{ matrix.runs-on }}
    continue-on-error: ${{ matrix.optional == true }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with:
          job: device
          shard: ${{ matrix.shard }}
          models: ${{ matrix.models }}

  # The one required status. It asks the API for the devices' results, since `needs` would wait a day for a dead runner.
  verdict:
    name: ci_prof
    needs: [prepare, hosted]
    if: always() && github.event.pull_request.state != 'closed' # A skipped job would count as a pass.
    runs-on: ubuntu-latest
    permissions: {actions: read, contents: read, pull-requests: write}
    outputs:
      stragglers: ${{ steps.verdict.outputs.stragglers }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 2, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        id: verdict
        with: {job: verdict, results: "${{ needs.prepare.outputs.results }}"}

  # A failed run cannot be run again while it has jobs in the queue.
  cancel-stragglers:
    needs: verdict
    if: failure() && needs.verdict.outputs.stragglers == 'true'
    runs-on: ubuntu-latest
    permissions: {actions: write}
    steps:
      - env: {TOKEN: "${{ github.token }}"}
        run: curl -fsS --retry 3 -X POST --oauth2-bearer "$TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/cancel"
