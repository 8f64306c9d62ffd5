name: ci_prof job
description: The steps of each job of the workflows that `ci_prof init` writes.

inputs:
  job:
    description: filter, prepare, hosted, device, verdict, record, alert or comment.
    required: true
  flow:
    description: For prepare. pull-request, baselines or nightly.
    default: pull-request
  shard:
    description: For hosted and device. The name of the shard, from the matrix.
    default: ""
  models:
    description: For hosted and device. The artifact with the models, from the matrix.
    default: ""
  target-secrets:
    description: For device. A line NAME=JSON for each secret that reaches the target.
    default: ""
  results:
    description: For verdict, record and alert. The output `results` of prepare.
    default: ""
  part:
    description: For record and alert. Whose results to store, hosted or devices.
    default: ""
  token:
    description: No step that runs the repository's code is given it.
    default: ${{ github.token }}

outputs:
  relevant:
    description: Of filter. Empty if the suite's path filters leave nothing to check.
    value: ${{ steps.filter.outputs.relevant }}
  hosted:
    description: Of prepare. The matrix of the hosted jobs, as a JSON string of JSON. Empty if there are none.
    value: ${{ steps.inputs.outcome == 'success' && steps.prepare.outputs.hosted-matrix || '' }}
  devices:
    description: Of prepare. The same for the devices' jobs.
    value: ${{ steps.inputs.outcome == 'success' && steps.prepare.outputs.devices-matrix || '' }}
  results:
    description: Of filter and prepare. The results so far, where no artifact holds them.
    value: ${{ steps.filter.outputs.results || steps.pack.outputs.results }}
  stragglers:
    description: Of verdict. True if it stopped waiting for jobs that have not ended.
    value: ${{ steps.conclude.outputs.stragglers }}

# A cancelled job's signals reach the step's shell and none of its children, so each command replaces the shell.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      id: python
      if: inputs.job != 'device' || runner.environment == 'github-hosted'
      with:
        python-version: "3.11"
        update-environment: false

    - name: Install ci_prof
      id: install
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        INPUT_PYTHON: ${{ steps.python.outputs.python-path || 'python3' }}
      run: exec bash "$GITHUB_ACTION_PATH/start.sh"

    - name: Apply the path filters
      id: filter
      if: inputs.job == 'filter'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
      run: exec ci_prof ci filter

    - name: Plan
      id: plan
      if: inputs.job == 'prepare'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        CI_PROF_FLOW: ${{ inputs.flow }}
      run: exec ci_prof ci plan "$CI_PROF_FLOW"

    - name: Download the models
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      id: models
      if: inputs.shard != ''
      continue-on-error: true
      with:
        name: ${{ inputs.models }}
        path: ${{ runner.temp }}/ci_prof/inputs

    - name: Name the caches
      id: cache
      if: steps.plan.outputs.relevant || (inputs.job == 'hosted' && steps.models.outcome == 'success')
      shell: bash
      env:
        CI_PROF_SHARD: ${{ inputs.shard }}
      run: exec ci_prof ci open-cache "$CI_PROF_SHARD"

    - name: Restore the tools
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: steps.cache.outputs.tools-key
      with:
        path: ${{ steps.cache.outputs.tools-paths }}
        key: ${{ steps.cache.outputs.tools-key }}
        restore-keys: ${{ steps.cache.outputs.tools-restore-keys }}

    - name: Restore earlier work
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: steps.cache.outputs.work-key
      with:
        path: ${{ steps.cache.outputs.work-paths }}
        key: ${{ steps.cache.outputs.work-key }}
        restore-keys: ${{ steps.cache.outputs.work-restore-keys }}

    - name: See whether torch is needed
      id: needs
      if: steps.plan.outputs.export == 'true'
      shell: bash
      env:
        CI_PROF_TRIAL: ${{ steps.plan.outputs.trial }}
      run: exec ci_prof ci needs --planned "$CI_PROF_TRIAL" --config "$CI_PROF_CONFIG" --python python3

    - name: Install torch
      id: exporter
      if: steps.needs.outputs.torch == 'true'
      shell: bash
      env:
        CI_PROF_COPY: ${{ steps.install.outputs.copy }}
        INPUT_PYTHON: python3
        INPUT_INSTALL_EXECUTORCH: "true"
        INPUT_INSTALL_ONLY: "false"
        INPUT_REPORT_ONLY: "false"
        INPUT_COMMENT: "false"
      run: exec bash "$CI_PROF_COPY/install.sh"

    - name: Export and build
      id: prepare
      if: steps.plan.outputs.relevant
      shell: bash
      env:
        CI_PROF_PYTHON: ${{ steps.exporter.outputs.export-python || 'python3' }}
        CI_PROF_RECALLED: ${{ steps.needs.outputs.recalled }}
      run: exec ci_prof ci prepare --measure-here --python "$CI_PROF_PYTHON"

    - name: Upload the models
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      id: inputs
      if: steps.prepare.outputs.hosted-matrix || steps.prepare.outputs.devices-matrix
      continue-on-error: true
      with:
        name: ci_prof-inputs${{ steps.install.outputs.suffix }}
        path: ${{ runner.temp }}/ci_prof/inputs
        retention-days: 4

    - name: Do without the refused artifact
      if: steps.inputs.outcome == 'failure'
      shell: bash
      run: exec ci_prof ci unsent

    - name: Measure
      if: inputs.shard != ''
      shell: bash
      env:
        CI_PROF_SHARD: ${{ inputs.shard }}
        CI_PROF_TARGET_SECRETS: ${{ inputs.target-secrets }}
      run: exec ci_prof ci measure "$CI_PROF_SHARD"

    - name: Choose what to cache
      id: keep
      if: ${{ !cancelled() && steps.cache.outputs.work-key }}
      shell: bash
      env:
        CI_PROF_EXPORTER: ${{ steps.exporter.outputs.export-python }}
      run: exec ci_prof ci close-cache --python python3 --exporter "$CI_PROF_EXPORTER"

    - name: Save the tools
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() && steps.keep.outputs.tools-key }}
      with:
        path: ${{ steps.cache.outputs.tools-paths }}
        key: ${{ steps.keep.outputs.tools-key }}

    - name: Save the work
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() && steps.keep.outputs.work-key }}
      with:
        path: ${{ steps.cache.outputs.work-paths }}
        key: ${{ steps.keep.outputs.work-key }}

    # The artifacts of all jobs and attempts are unpacked into one folder, so each has a subfolder of its own.
    - name: Label the results
      id: label
      if: ${{ !cancelled() && (inputs.job == 'prepare' || inputs.job == 'hosted') }}
      shell: bash
      env:
        CI_PROF_SHARD: ${{ inputs.shard || 'plan' }}
      run: |
        mkdir -p "$RUNNER_TEMP"/ci_prof/{results,"outbox/$GITHUB_RUN_ATTEMPT"}
        cp -R "$RUNNER_TEMP/ci_prof/results" "$RUNNER_TEMP/ci_prof/outbox/$GITHUB_RUN_ATTEMPT/$CI_PROF_SHARD"

    - name: Upload the results
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      id: results
      if: ${{ !cancelled() && steps.label.outcome == 'success' }}
      continue-on-error: true
      with:
        name: ci_prof-hosted-${{ inputs.shard || 'plan' }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/ci_prof/outbox
        retention-days: 7

    - name: Hand the results on without an artifact
      id: pack
      if: ${{ !cancelled() && steps.results.outcome == 'failure' }}
      shell: bash
      run: exec ci_prof ci pack

    - name: Upload the device's results
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() && inputs.job == 'device' }}
      with:
        name: ci_prof-device-${{ inputs.shard }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/ci_prof/results
        retention-days: 7

    - name: Download the results
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      if: inputs.job == 'verdict' || inputs.part != ''
      with:
        pattern: ci_prof-hosted-*
        merge-multiple: true
        path: ${{ runner.temp }}/ci_prof/inbox

    - name: Conclude
      id: conclude
      if: inputs.job == 'verdict' || inputs.job == 'comment' || inputs.part != ''
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        CI_PROF_JOB: ${{ inputs.job }}
        CI_PROF_PART: ${{ inputs.part }}
        CI_PROF_RESULTS: ${{ inputs.results }}
      run: exec ci_prof ci "$CI_PROF_JOB"

    # The comment and the summary are written by now, so a full quota costs only these copies.
    - name: Upload the report
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() && (inputs.job == 'verdict' || inputs.part != '') }}
      continue-on-error: true
      with:
        name: ci_prof-report${{ inputs.part == 'devices' && '-devices' || '' }}${{ steps.install.outputs.suffix }}
        path: ${{ runner.temp }}/ci_prof/results
        retention-days: 14

    - name: Upload the dashboard
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      if: ${{ !cancelled() && inputs.job == 'alert' }}
      continue-on-error: true
      with:
        name: ci_prof-dashboard${{ inputs.part == 'devices' && '-devices' || '' }}${{ steps.install.outputs.suffix }}
        path: ${{ runner.temp }}/ci_prof/dashboard
        if-no-files-found: ignore
        retention-days: 14
