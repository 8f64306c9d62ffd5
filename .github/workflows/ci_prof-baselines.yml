# `ci_prof init` wrote this file, and `ci_prof init --force` replaces it. Your own steps go in .github/actions/ci_prof-setup.
name: ci_prof baselines

# It has no concurrency group: GitHub would cancel the runs that wait in it, and leave holes in the history.
on:
  push:
    branches: ["main"]

permissions: {contents: read}

env:
  CI_PROF_CONFIG: "configs/kleidiai.yaml"

jobs:
  prepare:
    runs-on: ubuntu-latest
    outputs:
      hosted: ${{ steps.prepare.outputs.hosted }}
      devices: ${{ steps.prepare.outputs.devices }}
      results: ${{ steps.prepare.outputs.results }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./.github/actions/ci_prof-setup # zizmor: ignore[self-repository]
        with: {token: "${{ secrets.CI_PROF_TOKEN || github.token }}"}
      - uses: ./action/job # zizmor: ignore[self-repository]
        id: prepare
        with: {job: prepare, flow: baselines, token: "${{ secrets.CI_PROF_TOKEN || github.token }}"}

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
        with: {persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with:
          job: hosted
          shard: ${{ matrix.shard }}
          models: ${{ matrix.models }}

  device:
    if: needs.prepare.outputs.devices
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
        with: {persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with:
          job: device
          shard: ${{ matrix.shard }}
          models: ${{ matrix.models }}

  record:
    needs: [prepare, hosted]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions: {actions: read, contents: write}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with: {job: record, part: hosted, results: "${{ needs.prepare.outputs.results }}"}

  # No runner is billed while this job waits for the devices, which GitHub lets queue for a day.
  record-devices:
    needs: [prepare, device]
    if: always() && needs.prepare.outputs.devices
    runs-on: ubuntu-latest
    permissions: {actions: read, contents: write}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with: {job: record, part: devices, results: "${{ needs.prepare.outputs.results }}"}
