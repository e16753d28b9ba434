name: tieout
description: Compare the tables of a tieout.yml, and put the verdict on the pull request
branding: {icon: check-square, color: green}
inputs:
  config:
    description: The config. By default tieout.yml, or else pipeverify.yml.
    default: ""
  fail-on:
    description: Fail at this verdict or worse (review, block or never).
    default: block
  extras:
    description: Extras to install, such as postgres,mysql.
    default: ""
  comment:
    description: Keep one comment on the pull request up to date.
    default: "true"
  explain:
    description: Add a few sentences from a language model, whose key must be in the environment.
    default: "false"
  python-version:
    description: 3.11 or later.
    default: "3.12"
outputs:
  verdict:
    description: pass, review or block.
    value: ${{ steps.check.outputs.verdict }}
  report:
    description: The path of the Markdown report.
    value: ${{ steps.check.outputs.report }}
  json:
    description: The path of the JSON report.
    value: ${{ steps.check.outputs.json }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - id: install
      name: Install tieout
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}${{ inputs.explain == 'true' && ',ai' || '' }}
      run: |
        extras=${EXTRAS// /}
        extras=${extras#,}
        if [[ ! $extras =~ ^[a-z0-9,-]*$ ]]; then
          echo "::error title=tieout::The input 'extras' must be names, with commas between them"
          exit 2
        fi
        home=$RUNNER_TEMP/tieout-python
        "$PYTHON" -I -m venv --without-pip "$home"
        python=$home/bin/python
        [[ -e $python ]] || python=$home/Scripts/python.exe
        "$PYTHON" -I -m pip --python "$python" install --quiet --no-compile "$GITHUB_ACTION_PATH${extras:+[$extras]}"
        echo "python=$python" >> "$GITHUB_OUTPUT"
    - id: check
      name: Check the tables
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_EXPLAIN: ${{ inputs.explain }}
        TIEOUT_MATRIX: ${{ toJSON(matrix) }}
        TIEOUT_TOKEN: ${{ github.token }}
      run: '"$PYTHON" -I -m tieout.integrations.github'
