"""Guards the runaway agent under the real `agentguard run`, and compares the two bills."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from agentguard.demo.provider import Provider
from agentguard.demo.script import Answer, Call, Json
from agentguard.errors import AgentGuardError
from agentguard.money import dollars, to_nanos
from agentguard.paths import home
from agentguard.record import EXIT_CODES, StopReason

GOOD_START: list[tuple[str, Json]] = [
    ("run_tests", {}),
    ("read_file", {"path": "cart.py"}),
    ("edit_file", {"path": "cart.py", "old": "prices[1:]", "new": "prices"}),
    ("run_tests", {}),
]
EVER_AFTER = ("deploy", {"target": "staging"})

# Python and the terminal need these. The user's keys, proxies and settings stay behind.
INHERITED = ("PATH", "HOME", "LANG", "LC_", "LD_", "PYTHON", "TMPDIR", "TERM", "COL", "NO_COLOR")


def stuck_model(call: Call) -> Answer:
    action = GOOD_START[call.step] if call.step < len(GOOD_START) else EVER_AFTER
    return Answer(tools=[action], output_tokens=900, reasoning_tokens=850, delay=0.15)


def show() -> None:
    print(
        "An agent fixes a bug, then gets stuck on its deploy. It really runs, under\n"
        "`agentguard run --max-cost 2`. Its model is a local script, so nothing is spent.\n",
        flush=True,
    )
    with Provider(stuck_model) as provider:
        report = _guard_the_agent(provider)
    counted, billed = to_nanos(report["cost_usd"]), to_nanos(provider.bill)
    print(
        f"\nThe provider's own bill:  {dollars(billed)} for {len(provider.charges)} calls"
        f"\nagentguard counted:       {dollars(counted)} for {len(report['calls'])} calls\n"
    )
    if not shutil.which("agentguard"):
        folder = shlex.quote(str(Path(sys.argv[0]).absolute().parent))
        print(f'Put it on your PATH:      export PATH={folder}:"$PATH"')
    print("Guard your own agent:     agentguard run --max-cost 2 -- python my_agent.py")


def _guard_the_agent(provider: Provider) -> Json:
    with suppress(OSError):  # the run goes on without a record
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
    environment = {
        **{name: value for name, value in os.environ.items() if name.startswith(INHERITED)},
        **provider.environment,
        "AGENTGUARD_HOME": str(home().absolute() / "demo"),  # apart from real spend
        "NO_PROXY": "*",
    }
    with tempfile.TemporaryDirectory() as folder:
        no_settings, report = Path(folder, "agentguard.toml"), Path(folder, "report.json")
        no_settings.touch()
        command = [
            *(sys.executable, "-c", "from agentguard.cli import main; main()", "run"),
            *("--max-cost=2", "--name=demo", f"--config={no_settings}", f"--report-json={report}"),
            *("--", sys.executable, "-m", "agentguard.demo.runaway"),
        ]
        with subprocess.Popen(command, cwd=folder, env=environment) as run:
            try:
                run.wait()
            except KeyboardInterrupt:
                run.terminate()
                run.wait()
                raise
        if run.returncode != EXIT_CODES[StopReason.LOOP]:
            raise AgentGuardError(f"The demo's run ended with {run.returncode}, not on its loop.")
        result: Json = json.loads(report.read_text())
        return result
