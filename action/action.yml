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
    description: If true and `python` has no executorch, install it privately and export with that. Set to false if every model is a ready .pte file.
    default: "true"
  install-only:
    description: If true, put the command `ci_prof` on the PATH for later steps, and check nothing.
    default: "false"
  suite:
    description: The name of this check's comment. Give each use of the action on one pull request its own.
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
    value: ${{ steps.install.outputs.export-python }}

# `python -I` keeps the repository's modules and PYTHONPATH out of ci_prof, and leaves PYTHONPATH set for the export.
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
      run: bash "$GITHUB_ACTION_PATH/install.sh"

    - name: Check
      id: check
      if: inputs.install-only != 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OWN_PYTHON: ${{ steps.install.outputs.own-python }}
        EXPORT_PYTHON: ${{ steps.install.outputs.export-python }}
        RUN_FOLDER: ${{ steps.install.outputs.run-folder }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
      run: |
        # This step runs the pull request's code, so it drops a token that the workflow set for the whole job.
        unset GITHUB_TOKEN
        options=(--github --python "$EXPORT_PYTHON" --output "$RUN_FOLDER")
        options+=(${INPUT_CONFIG:+"--config=$INPUT_CONFIG"} ${INPUT_BASE:+"--base=$INPUT_BASE"})
        options+=(${INPUT_THRESHOLD:+"--threshold=$INPUT_THRESHOLD"} ${INPUT_BUDGET:+"--budget=$INPUT_BUDGET"})
        while read -r pattern; do options+=(${pattern:+"--only=$pattern"}); done <<< "$INPUT_ONLY"
        if [[ $INPUT_REPORT_ONLY == true ]]; then options+=(--report-only); fi

        # The log quotes models' names and exporters' output, which the runner must not take for commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        code=0
        "$OWN_PYTHON" -I -m ci_prof check "${options[@]}" 2>&1 || code=$?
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
        "$OWN_PYTHON" -I -m ci_prof publish "$RUN_FOLDER"
        "--suite=$INPUT_SUITE" "$COMMENT_OPTION" "--check-exit-code=$CHECK_EXIT_CODE"
