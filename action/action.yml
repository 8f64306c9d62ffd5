name: ci_prof
description: Check whether a change makes an on-device ML model slower, bigger or wrong, and name the operator that did it.
branding:
  icon: activity
  color: blue

inputs:
  config:
    description: The config file, relative to working-directory. By default the nearest ci_prof.yaml.
    default: ""
  working-directory:
    description: The folder to run in, relative to the workspace.
    default: .
  base:
    description: The git ref to compare with. By default the base of the pull request or merge group, else the stored baselines.
    default: ""
  only:
    description: Patterns of the case ids to run, one per line. By default every case.
    default: ""
  config-suite:
    description: The suite of the config to run, with its path filters. By default every case, for every change.
    default: ""
  target:
    description: The one target to run on. local, qemu and adb always exist. By default all of the config's.
    default: ""
  isa:
    description: ISA levels, such as sme2,neon. By default the config's.
    default: ""
  serial:
    description: The phone to use, as `adb devices` lists it.
    default: ""
  remote-device:
    description: A phone to connect to, as HOST:PORT.
    default: ""
  target-secrets:
    description: The secrets that reach an ssh or rented target, as a line NAME=JSON for each. No export inherits them.
    default: ""
  threshold:
    description: The latency change that fails the check, in percent. By default the config's.
    default: ""
  budget:
    description: The most time to measure one case, such as 30s or 2m. By default the config's.
    default: ""
  report-only:
    description: If true, the result is reported and does not fail the job, unless the check cannot start.
    default: "false"
  python:
    description: The interpreter that exports the models, with their dependencies installed.
    default: python3
  install-executorch:
    description: If true and `python` has no executorch, install it privately when a model has to be exported, and export with that.
    default: "true"
  install-only:
    description: If true, put the command `ci_prof` on the PATH for later steps, and check nothing.
    default: "false"
  cache:
    description: If true, keep tools, exports and instruction counts in the Actions cache.
    default: "true"
  suite:
    description: The name of this check's comment and cache. Give each use of the action on one pull request its own.
    default: default
  comment:
    description: If true, keep a comment on the pull request up to date.
    default: "true"
  github-token:
    description: The token that writes the comment. Only the publishing step is given it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: The gravest verdict of any case, such as regressed, unchanged or failed.
    value: ${{ steps.publish.outputs.verdict }}
  exit-code:
    description: The check's exit code. 0 passed, 1 a gate failed, 2 bad config or input, 3 could not measure.
    value: ${{ steps.check.outputs.exit-code }}
  headline:
    description: The result as one line of plain text.
    value: ${{ steps.publish.outputs.headline }}
  run-folder:
    description: The path of the folder that holds the run's models, traces and results.
    value: ${{ steps.install.outputs.run-folder }}
  report:
    description: The path of the whole Markdown report.
    value: ${{ steps.publish.outputs.report }}
  comparison:
    description: The path of comparison.json.
    value: ${{ steps.publish.outputs.comparison }}
  comment-url:
    description: The address of the comment. Empty if there is none.
    value: ${{ steps.publish.outputs.comment-url }}
  python:
    description: The interpreter that exports the models.
    value: ${{ steps.exporter.outputs.export-python || steps.install.outputs.export-python }}

# `python -I` keeps the repository's modules and PYTHONPATH out of ci_prof, and leaves PYTHONPATH set for the export.
# A cancelled job's signals reach the step's shell and none of its children, hence `exec` and the trap.
runs:
  using: composite
  steps:
    - name: Install ci_prof
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_INSTALL_EXECUTORCH: ${{ inputs.install-executorch }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_INSTALL_ONLY: ${{ inputs.install-only }}
      run: |
        # A check installs torch later, if it turns out to need it.
        if [[ $INPUT_INSTALL_ONLY == false && $INPUT_INSTALL_EXECUTORCH == true ]]; then INPUT_INSTALL_EXECUTORCH=false; fi
        exec bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Read the inputs
      id: options
      if: inputs.install-only != 'true'
      shell: bash
      env:
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_CONFIG_SUITE: ${{ inputs.config-suite }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_ISA: ${{ inputs.isa }}
        INPUT_SERIAL: ${{ inputs.serial }}
        INPUT_REMOTE_DEVICE: ${{ inputs.remote-device }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
        INPUT_CACHE: ${{ inputs.cache }}
      run: |
        if [[ $INPUT_CACHE != true && $INPUT_CACHE != false ]]; then
          echo "::error title=ci_prof::Set the input cache to true or false."
          exit 2
        fi
        options=(--output "$RUN_FOLDER")
        options+=(${INPUT_CONFIG:+"--config=$INPUT_CONFIG"} ${INPUT_BASE:+"--base=$INPUT_BASE"})
        options+=(${INPUT_CONFIG_SUITE:+"--suite=$INPUT_CONFIG_SUITE"} ${INPUT_TARGET:+"--target=$INPUT_TARGET"})
        options+=(${INPUT_ISA:+"--isa=$INPUT_ISA"} ${INPUT_SERIAL:+"--serial=$INPUT_SERIAL"})
        options+=(${INPUT_REMOTE_DEVICE:+"--remote-device=$INPUT_REMOTE_DEVICE"})
        options+=(${INPUT_THRESHOLD:+"--threshold=$INPUT_THRESHOLD"} ${INPUT_BUDGET:+"--budget=$INPUT_BUDGET"})
        while read -r pattern; do options+=(${pattern:+"--only=$pattern"}); done <<< "$INPUT_ONLY"
        if [[ $INPUT_REPORT_ONLY == true ]]; then options+=(--report-only); fi
        declare -p options > "$RUN_FOLDER.options"

    # It runs none of the repository's code. If it fails, the check meets the same fault and reports it.
    - name: Fetch the base and apply the path filters
      id: survey
      if: inputs.install-only != 'true'
      continue-on-error: true
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        CI_PROF_NAME: ${{ inputs.suite }}
        CACHE_OPTION: ${{ inputs.cache == 'true' && '--actions-cache' || '--no-actions-cache' }}
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        source "$RUN_FOLDER.options"
        exec "$OWN_PYTHON" -I -m ci_prof ci survey "$CACHE_OPTION" "${options[@]}"

    - name: Restore the tools
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: steps.survey.outputs.tools-key
      with:
        path: ${{ steps.survey.outputs.tools-paths }}
        key: ${{ steps.survey.outputs.tools-key }}
        restore-keys: ${{ steps.survey.outputs.tools-restore-keys }}

    - name: Restore earlier work
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: steps.survey.outputs.work-key
      with:
        path: ${{ steps.survey.outputs.work-paths }}
        key: ${{ steps.survey.outputs.work-key }}
        restore-keys: ${{ steps.survey.outputs.work-restore-keys }}

    - name: See whether torch is needed
      id: needs
      if: inputs.install-executorch == 'true' && steps.survey.outputs.export == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        EXPORT_PYTHON: ${{ steps.install.outputs.export-python }}
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        TRIAL_OPTION: ${{ steps.survey.outputs.trial }}
      run: |
        unset GITHUB_TOKEN
        source "$RUN_FOLDER.options"
        exec "$OWN_PYTHON" -I -m ci_prof ci needs "$TRIAL_OPTION" --python "$EXPORT_PYTHON" "${options[@]}"

    - name: Install torch
      id: exporter
      if: steps.needs.outputs.torch == 'true'
      shell: bash
      env:
        INPUT_PYTHON: ${{ steps.install.outputs.export-python }}
        INPUT_INSTALL_EXECUTORCH: "true"
        INPUT_INSTALL_ONLY: "false"
        INPUT_REPORT_ONLY: "false"
        INPUT_COMMENT: "false"
      run: exec bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Check
      id: check
      if: inputs.install-only != 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        EXPORT_PYTHON: ${{ steps.exporter.outputs.export-python || steps.install.outputs.export-python }}
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        IS_SKIPPED: ${{ steps.survey.outputs.skipped }}
        CI_PROF_RECALLED: ${{ steps.needs.outputs.recalled }}
        CI_PROF_TARGET_SECRETS: ${{ inputs.target-secrets }}
      run: |
        if [[ $IS_SKIPPED ]]; then
          echo "exit-code=0" >> "$GITHUB_OUTPUT"
          exit
        fi
        # This step runs the pull request's code, so it drops a token that the workflow set for the whole job.
        unset GITHUB_TOKEN
        source "$RUN_FOLDER.options"

        # The log quotes models' names and exporters' output, which the runner must not take for commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        trap 'kill -TERM $! && wait $! || true; exit 130' INT TERM
        "$OWN_PYTHON" -I -m ci_prof check --github --python "$EXPORT_PYTHON" "${options[@]}" 2>&1 &
        code=0
        wait $! || code=$?
        printf '\n::%s::\n' "$resume"
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"

    - name: Publish
      id: publish
      if: ${{ !cancelled() && steps.check.outputs.exit-code != '' }}
      shell: bash
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        CHECK_EXIT_CODE: ${{ steps.check.outputs.exit-code }}
        COMMENT_OPTION: ${{ inputs.comment == 'true' && '--comment' || '--no-comment' }}
        INPUT_SUITE: ${{ inputs.suite }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: >-
        exec "$OWN_PYTHON" -I -m ci_prof publish "$RUN_FOLDER"
        "--suite=$INPUT_SUITE" "$COMMENT_OPTION" "--check-exit-code=$CHECK_EXIT_CODE"

    - name: Choose what to cache
      id: keep
      if: ${{ !cancelled() && steps.survey.outputs.work-key }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        JOB_PYTHON: ${{ steps.install.outputs.export-python }}
        EXPORTER: ${{ steps.exporter.outputs.export-python }}
      run: exec "$OWN_PYTHON" -I -m ci_prof ci close-cache --python "$JOB_PYTHON" --exporter "$EXPORTER"

    - name: Save the tools
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() && steps.keep.outputs.tools-key }}
      with:
        path: ${{ steps.survey.outputs.tools-paths }}
        key: ${{ steps.keep.outputs.tools-key }}

    - name: Save the work
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      if: ${{ !cancelled() && steps.keep.outputs.work-key }}
      with:
        path: ${{ steps.survey.outputs.work-paths }}
        key: ${{ steps.keep.outputs.work-key }}
