# `ci_prof init` wrote this file, and `ci_prof init --force` replaces it. Your own steps go in .github/actions/ci_prof-setup.
name: ci_prof nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:
    inputs:
      models: {description: "Models, with commas between them. By default all"}
      targets: {description: Targets. By default all}
      threads: {description: "Thread counts, such as 1,4. By default the config's"}
      isa: {description: "ISA levels, such as sme2,neon. By default the config's"}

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
        with: {job: prepare, flow: nightly, token: "${{ secrets.CI_PROF_TOKEN || github.token }}"}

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

  alert:
    needs: [prepare, hosted]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    concurrency: ${{ github.workflow }}-${{ github.ref }} # Two at once could each open an issue for one regression.
    permissions: {actions: read, contents: write, issues: write}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with: {job: alert, part: hosted, results: "${{ needs.prepare.outputs.results }}"}

  # No runner is billed while this job waits for the devices, which GitHub lets queue for a day.
  alert-devices:
    needs: [prepare, device]
    if: always() && needs.prepare.outputs.devices
    runs-on: ubuntu-latest
    concurrency: ${{ github.workflow }}-${{ github.ref }} # Two at once could each open an issue for one regression.
    permissions: {actions: read, contents: write, issues: write}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: ./action/job # zizmor: ignore[self-repository]
        with: {job: alert, part: devices, results: "${{ needs.prepare.outputs.results }}"}
