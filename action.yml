name: agentguard
description: Run an AI agent under a hard cost cap and loop detection, and report what it spent.
branding:
  icon: shield
  color: blue

inputs:
  run:
    description: The shell commands that start the agent, as in a `run` step.
    required: true
  max-cost:
    description: The most that the run may cost, in US dollars, or `none`. The default is 10.
  max-tokens:
    description: The most tokens, in and out, such as `500k`.
  max-calls:
    description: The most model calls.
  max-duration:
    description: The longest that the run may take, such as `30m`.
  idle-timeout:
    description: The longest that the run may go without a model call, such as `10m`.
  on-loop:
    description: One of `stop` (the default), `strict`, `warn` and `off`.
  pool:
    description: A cap shared with other runs, such as `team=50/day`. Needs AGENTGUARD_POOL_URL.
  config:
    description: A config file, for every other setting.
  name:
    description: A label for the run.
    default: ${{ github.job }}
  report-json:
    description: Where to write the JSON report.
  junit-xml:
    description: Where to write the JUnit report.
  working-directory:
    description: The folder to run in.
    default: .

outputs:
  stop_reason:
    description: Why the run was stopped. Empty if it was not.
    value: ${{ steps.guard.outputs.stop_reason }}
  cost_usd:
    description: The cost of the calls that have a price. Empty if none has one.
    value: ${{ steps.guard.outputs.cost_usd }}
  unpriced_calls:
    description: How many calls have no price, and so are not in `cost_usd`.
    value: ${{ steps.guard.outputs.unpriced_calls }}
  run_id:
    description: The id to give to `agentguard report` in a later step.
    value: ${{ steps.guard.outputs.run_id }}

runs:
  using: composite
  steps:
    # A Python of our own, kept off PATH: the agent goes on using the job's.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false

    - name: Install agentguard
      shell: bash
      env:
        GUARD_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        folder="$RUNNER_TEMP/agentguard"
        if [ ! -e "$folder/bin/agentguard" ]; then
          "$GUARD_PYTHON" -m venv "$folder/venv"
          "$folder/venv/bin/pip" install --quiet --disable-pip-version-check \
            --constraint "$GITHUB_ACTION_PATH/requirements.lock" "${GITHUB_ACTION_PATH}[redis]"
          mkdir -p "$folder/bin"
          ln -s "$folder/venv/bin/agentguard" "$folder/bin/agentguard"
          echo "$folder/bin" >> "$GITHUB_PATH"
        fi

    # Inputs reach the script as variables, so that none of them is ever read as code.
    - id: guard
      name: Run the agent
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GUARD_RUN: ${{ inputs.run }}
        GUARD_MAX_COST: ${{ inputs.max-cost }}
        GUARD_MAX_TOKENS: ${{ inputs.max-tokens }}
        GUARD_MAX_CALLS: ${{ inputs.max-calls }}
        GUARD_MAX_DURATION: ${{ inputs.max-duration }}
        GUARD_IDLE_TIMEOUT: ${{ inputs.idle-timeout }}
        GUARD_ON_LOOP: ${{ inputs.on-loop }}
        GUARD_POOL: ${{ inputs.pool }}
        GUARD_CONFIG: ${{ inputs.config }}
        GUARD_NAME: ${{ inputs.name }}
        GUARD_REPORT_JSON: ${{ inputs.report-json }}
        GUARD_JUNIT_XML: ${{ inputs.junit-xml }}
      run: |
        # From a file, as in a `run` step, so that a prompt in it stays out of the record.
        script=$(mktemp "$RUNNER_TEMP/agent.XXXXXX")
        printf '%s\n' "${GUARD_RUN:?the run input is empty}" > "$script"
        set --
        for flag in max-cost max-tokens max-calls max-duration idle-timeout on-loop pool \
          config name report-json junit-xml; do
          variable="GUARD_$(echo "$flag" | tr 'a-z-' 'A-Z_')"
          if [ -n "${!variable}" ]; then set -- "$@" "--$flag=${!variable}"; fi
        done
        # exec, so that the signal of a cancelled job reaches agentguard.
        exec agentguard run "$@" -- bash --noprofile --norc -eo pipefail "$script"
