# Written by `ci_prof init`. After an upgrade, `ci_prof init --force` writes it again.
name: ci_prof pull request

on:
  pull_request:
  merge_group:
  workflow_dispatch:
    inputs:
      pull-request:
        description: The pull request to run on the devices, such as a fork's
        required: true
      commit:
        description: The whole hash of its newest commit. Read the change first, since its code will run on your machines
        required: true

permissions: {}

concurrency:
  group: ci_prof-${{ github.event_name }}-${{ github.event.pull_request.number || inputs.pull-request || github.run_id }}
  cancel-in-progress: true

env:
  CI_PROF_CONFIG: "configs/kleidiai.yaml"

jobs:
  prepare:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
    outputs:
      hosted: ${{ steps.prepare.outputs.hosted }}
      devices: ${{ steps.prepare.outputs.devices }}
      cache-key: ${{ steps.plan.outputs.cache-key }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          submodules: recursive
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - uses: ./action # zizmor: ignore[self-repository]
        with:
          install-only: true
          install-executorch: false
      - run: ci_prof ci plan pull-request
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: steps.plan.outputs.cache-key
        with:
          path: |
            ~/.cache/ci_prof/tools
            ~/.cache/ci_prof/sdks
            ~/.cache/ci_prof/plugins
          key: ${{ steps.plan.outputs.cache-key }}-tools-prepare-${{ runner.os }}-${{ runner.arch }}
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: steps.plan.outputs.cache-key
        with:
          path: |
            ~/.cache/ci_prof/exports
            ~/.cache/ci_prof/runners
            ~/.cache/ci_prof/observations
          key: ${{ steps.plan.outputs.cache-key }}-work-prepare-${{ github.sha }}
          restore-keys: ${{ steps.plan.outputs.cache-key }}-work-prepare-
      # `setup` in the config installs the models' packages. A step here can too, if it also installs executorch and
      # torch; a CPU build of torch saves several GB.
      - uses: ./action # zizmor: ignore[self-repository]
        if: steps.plan.outputs.relevant
        id: exporter
        with:
          install-only: true
          install-executorch: ${{ steps.plan.outputs.export }}
      - name: Export and build
        id: prepare
        if: steps.plan.outputs.relevant
        env:
          EXPORT_PYTHON: ${{ steps.exporter.outputs.python }}
        run: ci_prof ci prepare --python "$EXPORT_PYTHON"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: steps.prepare.outputs.hosted || steps.prepare.outputs.devices
        with:
          name: ci_prof-inputs
          path: ${{ runner.temp }}/ci_prof/inputs
          retention-days: 2
          overwrite: true
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ci_prof-hosted-plan
          path: ${{ runner.temp }}/ci_prof/results
          retention-days: 7
          overwrite: true

  hosted:
    name: hosted (${{ matrix.shard }})
    needs: prepare
    if: needs.prepare.outputs.hosted
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.prepare.outputs.hosted || '[{"shard":"none"}]') }}
    runs-on: ${{ matrix.runs-on }}
    timeout-minutes: 300
    permissions:
      contents: read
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
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: needs.prepare.outputs.cache-key
        with:
          path: |
            ~/.cache/ci_prof/tools
            ~/.cache/ci_prof/sdks
            ~/.cache/ci_prof/plugins
          key: ${{ needs.prepare.outputs.cache-key }}-tools-${{ matrix.shard }}-${{ runner.os }}-${{ runner.arch }}
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        if: needs.prepare.outputs.cache-key
        with:
          path: |
            ~/.cache/ci_prof/exports
            ~/.cache/ci_prof/runners
            ~/.cache/ci_prof/observations
          key: ${{ needs.prepare.outputs.cache-key }}-work-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: ${{ needs.prepare.outputs.cache-key }}-work-${{ matrix.shard }}-
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ci_prof-inputs
          path: ${{ runner.temp }}/ci_prof/inputs
      - run: ci_prof ci measure "$SHARD"
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ci_prof-hosted-${{ matrix.shard }}
          path: ${{ runner.temp }}/ci_prof/results
          retention-days: 7
          overwrite: true

  device:
    name: device (${{ matrix.shard }})
    needs: prepare
    # A fork can edit this line. Only the repository's settings and the runner's group keep it off the machine.
    if: >-
      needs.prepare.outputs.devices &&
      (github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository)
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.prepare.outputs.devices || '[{"shard":"none"}]') }}
    runs-on: ${{ matrix.runs-on }}
    timeout-minutes: 300
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./action # zizmor: ignore[self-repository]
        with:
          install-only: true
          install-executorch: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ci_prof-inputs
          path: ${{ runner.temp }}/ci_prof/inputs
      - run: ci_prof ci measure "$SHARD"
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ci_prof-device-${{ matrix.shard }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/ci_prof/results
          retention-days: 7
          overwrite: true

  # The one required status. A skipped job would count as a pass, so it always runs.
  verdict:
    name: ci_prof
    if: always()
    # Never the devices: `needs` would wait 24 hours for a runner that is offline. This job asks the API instead.
    needs: [prepare, hosted]
    runs-on: ubuntu-latest
    timeout-minutes: 330
    outputs:
      stragglers: ${{ steps.gather.outputs.stragglers }}
    permissions:
      actions: read # For the devices' results.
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ci_prof-hosted-*
          merge-multiple: true
          path: ${{ runner.temp }}/ci_prof/results
      - run: ci_prof ci verdict
        id: gather
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: ci_prof-report
          path: ${{ runner.temp }}/ci_prof/results
          retention-days: 14
          overwrite: true

  # GitHub cancels only whole runs, so this waits until the result stands.
  cancel-stragglers:
    needs: verdict
    if: ${{ !cancelled() && needs.verdict.outputs.stragglers == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      actions: write # To cancel the run.
    steps:
      - env:
          GITHUB_TOKEN: ${{ github.token }}
        run: >-
          curl --silent --show-error --fail --retry 3 --request POST --header "Authorization: Bearer $GITHUB_TOKEN"
          "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/cancel"
