import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import ROOT, require_program

ACTION = (ROOT / "action.yml").read_text()
WORKFLOW = Path(__file__).with_name("workflow.yml").read_text()
INSTALL, RUN = map(textwrap.dedent, re.findall(r"run: \|\n((?: {8}.*\n)+)", ACTION))


def actionlint(folder, workflow):
    shutil.copy(ROOT / "action.yml", folder)
    (folder / ".git").mkdir(exist_ok=True)
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".github/workflows/agent.yml").write_text(workflow)
    return subprocess.run(
        [require_program("actionlint")], cwd=folder, capture_output=True, text=True
    )


def step(guard, script, **env):
    """Runs a step's script as a runner does, with every input that is not given left empty."""
    inputs = dict.fromkeys(re.findall(r"(GUARD_\w+): ", ACTION), "")
    runner = {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": guard.folder, "GITHUB_ACTION_PATH": ROOT}
    runner |= {name: guard.cwd / name for name in ("GITHUB_OUTPUT", "GITHUB_PATH")}
    return guard.spawn(["bash", "-eo", "pipefail", "-c", script], env=inputs | runner | env).wait()


def test_actionlint_accepts_a_workflow_that_uses_the_action(tmp_path):
    result = actionlint(tmp_path, WORKFLOW)
    assert (result.returncode, result.stdout) == (0, "")
    misspelt = WORKFLOW.replace("max-cost", "max-cots").replace("cost_usd", "cost_eur")
    complaints = actionlint(tmp_path, misspelt).stdout
    assert 'input "max-cots" is not defined' in complaints
    assert 'property "cost_eur" is not defined' in complaints


def test_every_input_is_passed_as_a_variable_and_none_as_code():
    declared = re.findall(r"(?m)^  ([\w-]+):", ACTION.split("inputs:\n")[1].split("outputs:")[0])
    for name in set(declared) - {"working-directory"}:
        assert f"GUARD_{name.upper().replace('-', '_')}: ${{{{ inputs.{name} }}}}" in ACTION
        assert name in RUN
    assert "${{" not in INSTALL + RUN


def test_the_step_guards_its_script_and_sets_outputs(guard):
    name = '$(touch owned) "; `x`'
    script = "echo one\npython -c 'import time; time.sleep(600)'"
    result = step(
        guard,
        RUN,
        GUARD_RUN=script,
        GUARD_NAME=name,
        GUARD_MAX_DURATION="2s",
        GUARD_REPORT_JSON="a b.json",
    )
    assert (result.exit_code, result.stdout) == (124, "one\n")
    assert json.loads((guard.cwd / "a b.json").read_text())["name"] == name
    assert "stop_reason=duration\n" in (guard.cwd / "GITHUB_OUTPUT").read_text()
    assert not (guard.cwd / "owned").exists()


@pytest.mark.matrix
def test_the_action_installs_itself_from_its_own_folder(guard):
    registry = {k: v for k, v in os.environ.items() if re.match(r"(?i)pip_|home$|.*_proxy|ssl_", k)}
    assert step(guard, INSTALL, GUARD_PYTHON=sys.executable, **registry).exit_code == 0
    folder = Path((guard.cwd / "GITHUB_PATH").read_text().strip())
    assert [path.name for path in folder.iterdir()] == ["agentguard"]
    assert "No runs yet" in guard.spawn([folder / "agentguard", "list"]).wait().stdout
