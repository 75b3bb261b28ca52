"""`agentguard run`."""

import os
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

from agentguard.config import load_settings
from agentguard.errors import AgentGuardError, ConfigError

# Values stay text here: config reads flags, variables and files with the same parsers.
Text = str | None
Texts = list[str] | None
Switch = bool | None


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def _switch(names: str, help: str) -> Any:
    return typer.Option(names, help=help, show_default=False)


# `doctor` takes these too.
Command = Annotated[Texts, typer.Argument(metavar="-- COMMAND", hidden=True)]
Upstreams = Annotated[Texts, _option("PROVIDER=URL", "Where the gateway forwards.")]
GatewaySwitch = Annotated[
    Switch, _switch("--gateway/--no-gateway", "Guard non-Python programs. Default: on.")
]
ConfigPath = Annotated[Text, _option("PATH", "Default: agentguard.toml.")]


def run_command(
    context: typer.Context,
    command: Command = None,
    max_cost: Annotated[Text, _option("USD|none", "The hard cap. Default: 10.")] = None,
    max_tokens: Annotated[Text, _option("N", "Input and output tokens, such as 500k.")] = None,
    max_calls: Annotated[Text, _option("N", "Requests that reach a provider.")] = None,
    max_duration: Annotated[Text, _option("TIME", "Wall time, such as 1h30m.")] = None,
    idle_timeout: Annotated[Text, _option("TIME", "Time with no model traffic.")] = None,
    max_rate: Annotated[Text, _option("USD", "Spend within any one minute.")] = None,
    on_loop: Annotated[Text, _option("MODE", "stop (default), strict, warn or off.")] = None,
    allow_repeat: Annotated[Texts, _option("TOOL", "Let this tool repeat, as in polling.")] = None,
    on_limit: Annotated[Text, _option("MODE", "stop (default), or ask at the terminal.")] = None,
    kill_after: Annotated[Text, _option("TIME", "Grace before KILL. Default: 5s.")] = None,
    price: Annotated[Texts, _option("MODEL=IN/OUT", "USD per million tokens.")] = None,
    cost_per_call: Annotated[Text, _option("USD", "For models that have no price.")] = None,
    strict: Annotated[Switch, _switch("--strict", "Exit 121 if anything goes unseen.")] = None,
    allow_unmetered: Annotated[
        Switch, _switch("--allow-unmetered", "Let batches and the like past the cap.")
    ] = None,
    allow_raise: Annotated[
        Switch, _switch("--allow-raise", "Let edits of the config file raise limits.")
    ] = None,
    pool: Annotated[Text, _option("NAME=USD/PERIOD", "A cap shared across runs.")] = None,
    pool_url: Annotated[Text, _option("URL", "Keep the pool in Redis or Valkey.")] = None,
    upstream: Upstreams = None,
    gateway: GatewaySwitch = None,
    github: Annotated[
        Switch, _switch("--github/--no-github", "GitHub Actions outputs. Default: on.")
    ] = None,
    report_json: Annotated[Text, _option("PATH", "Write the report as JSON.")] = None,
    junit_xml: Annotated[Text, _option("PATH", "Write the report as JUnit XML.")] = None,
    name: Annotated[Text, _option("LABEL", "A label to find the run by.")] = None,
    config: ConfigPath = None,
    quiet: Annotated[Switch, _switch("--quiet", "Print nothing but a stop.")] = None,
) -> NoReturn:
    """Run an agent under a hard cap, and stop it if it loops."""
    if sys.platform == "win32":
        raise AgentGuardError("run needs Linux or macOS. On Windows, use WSL or the library.")
    settings = load_settings({k: v for k, v in context.params.items() if k != "command"})
    if not command:
        raise ConfigError("name a command, as in: agentguard run -- python my_agent.py")

    from agentguard.supervisor.launch import supervise, was_interrupted_by
    from agentguard.supervisor.signals import die_of_interrupt

    run = supervise(command, settings)
    if was_interrupted_by(run, signal.SIGINT):
        die_of_interrupt()
    # Everything is written. Tearing the interpreter down would only keep the user waiting.
    os._exit(125 if run.exit_code is None else run.exit_code)
