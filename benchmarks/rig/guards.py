"""Each contender: how to install it, start an agent under it, and read what it recorded."""

import json
import math
import socket
import sys
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import support
from support import AGENTGUARD, Provider, Running, build_environment, wait_until

from agentguard.demo.bill import Charge, tariff

OPENAI = "openai==3.77.0"
LITELLM = "1.108.36"
MODEL = "gpt-4o"  # the peers know its price
PEERS = ("litellm", "docket", "agentguard47", "shekel", "awesome-agentguard", "agentloopguard")

# LiteLLM fetches tables from GitHub unless told not to. No other peer contacts a host unasked.
OFFLINE = {
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it looks for a .env file
    "LITELLM_TELEMETRY_DISABLED": "True",
}


class Failed(Exception):
    """A contender did not do what the measurement needs."""


class Unguarded:
    name = "No guard"
    peer: str | None = None
    requirements: Sequence[str] = (OPENAI,)

    def __init__(self, folder: Path, provider: Provider, cap: int) -> None:
        self.python = self.install()
        self.provider, self.cap = provider, cap
        self.box = support.Guard(folder, provider)  # a clean environment, with its own HOME
        self.box.env |= OFFLINE | {"PYTHONHASHSEED": "0"}

    def install(self) -> Path:
        has_own = self.requirements != Unguarded.requirements
        return build_environment(self.peer if has_own else "openai", self.requirements)

    def start(self, *arguments: object) -> Running:
        """Run `python ARGUMENTS` under this guard."""
        return self.box.spawn(self.command(arguments))

    def command(self, arguments: Sequence[object]) -> list[object]:
        return [self.python, *arguments]

    def close(self) -> None:
        self.box.close()

    def prepare(self, ask: Callable[..., Any]) -> None:
        """Have the agent do what this guard needs of it."""

    def check_running(self, ask: Callable[..., Any], charges: Sequence[Charge]) -> None:
        """Raise unless the guard saw these calls, for a guard that keeps its record in memory."""

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        """The same, for a guard that writes its record."""


Kind = type[Unguarded]


class Control(Unguarded):
    name = "No guard, a second process (the noise)"


class Ours(Unguarded):
    name = "**agentguard**"
    options: Sequence[str] = ()
    python_options: Sequence[str] = ()

    def command(self, arguments: Sequence[object]) -> list[object]:
        ours = [AGENTGUARD, "run", "--max-cost", self.cap, *self.options]
        return [*ours, "--", self.python, *self.python_options, *arguments]

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        listing = self.box.spawn([AGENTGUARD, "list", "--json"])
        listing.process.wait()
        latest = json.loads(listing.stdout)[0]
        expect_calls(latest["call_count"], charges)
        expect_spend(latest["cost_usd"], charges)


class OurGateway(Ours):
    name = "**agentguard**, through its gateway"
    python_options = ("-I",)  # which keeps the shim out


class LiteLLMProxy(Unguarded):
    """With a provider budget, which needs no database and does the least work for a call."""

    name = f"LiteLLM proxy {LITELLM}"
    peer = "litellm"

    def command(self, arguments: Sequence[object]) -> list[object]:
        python = build_environment("litellm-proxy", [f"litellm[proxy]=={LITELLM}"])
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        config = self.configure()
        (self.box.cwd / "config.yaml").write_text(json.dumps(config))
        options = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
        proxy = self.box.spawn([python.with_name("litellm"), *options])
        self.box.env["OPENAI_BASE_URL"] = f"{self.url}/v1"
        self.box.env["OPENAI_API_KEY"] = config["general_settings"]["master_key"]
        wait_until(lambda: self._is_up(proxy), "the proxy", timeout=180)
        return super().command(arguments)

    def configure(self) -> dict[str, Any]:
        route = {"model": f"openai/{MODEL}", "api_base": f"{self.provider.url}/v1"}
        budget = {"openai": {"budget_limit": self.cap, "time_period": "1d"}}
        return {
            "model_list": [{"model_name": MODEL, "litellm_params": route}],
            "router_settings": {"provider_budget_config": budget},
            "general_settings": {"master_key": "sk-dummy-key-for-the-benchmark"},
        }

    def check_running(self, ask: Callable[..., Any], charges: Sequence[Charge]) -> None:
        def spent() -> float:
            return self._get("/provider/budgets")["providers"]["openai"]["spend"]

        with suppress(AssertionError):  # it counts in the background
            wait_until(lambda: math.isclose(spent(), bill(charges)), timeout=5)
        expect_spend(spent(), charges)

    def _is_up(self, proxy: Running) -> bool:
        if proxy.process.poll() is not None:
            raise Failed(f"the proxy ended: {last_line(proxy.stderr)}")
        with suppress(OSError):
            return bool(self._get("/health/liveliness"))
        return False

    def _get(self, path: str) -> Any:
        headers = {"Authorization": f"Bearer {self.box.env['OPENAI_API_KEY']}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(self.url + path, headers=headers)) as reply:
            return json.load(reply)


class LiteLLMKeyBudget(LiteLLMProxy):
    """A key's budget reserves before each call. A function stands in for the key database."""

    name = f"{LiteLLMProxy.name}, with a key budget"

    def configure(self) -> dict[str, Any]:
        (self.box.cwd / "keys.py").write_text(
            "from litellm.proxy._types import UserAPIKeyAuth\n"
            "from litellm.proxy.proxy_server import ProxyDBLogger\n"
            "settler = ProxyDBLogger()\n"
            "async def find(request, api_key):\n"
            f"    return UserAPIKeyAuth(api_key=api_key, max_budget={self.cap})\n"
        )
        config = super().configure()
        del config["router_settings"]
        config["litellm_settings"] = {"callbacks": ["keys.settler"]}  # which a database turns on
        config["general_settings"] |= {
            "custom_auth": "keys.find",
            "custom_auth_run_common_checks": True,
        }
        return config


class Docket(Unguarded):
    name = "docket-ai 0.2.8"
    peer = "docket"
    requirements = ("docket-ai==0.2.8", OPENAI)

    def command(self, arguments: Sequence[object]) -> list[object]:
        rates = tariff(MODEL)  # which its own table lacks
        family = {"pattern": MODEL, "input": rates.input, "output": rates.output}
        prices = self.box.folder / "prices.json"
        prices.write_text(
            json.dumps({"_meta": {"schema": "docket/prices/v1"}, "families": [family]})
        )
        options = ["--max-usd", self.cap, "--prices", prices]
        options += ["--upstream", f"openai={self.provider.url}"]
        return [self.python.with_name("docket"), "run", *options, "--", self.python, *arguments]

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        receipt = self.box.cwd / ".docket" / "latest.receipt.json"
        expect_calls(json.loads(receipt.read_text())["model_calls"]["count"], charges)


class Agentguard47(Unguarded):
    name = "agentguard47 2.0.0"
    peer = "agentguard47"
    requirements = ("agentguard47==2.0.0", OPENAI)

    def command(self, arguments: Sequence[object]) -> list[object]:
        return [self.python.with_name("agentguard"), "run", "--budget-usd", self.cap, *arguments]

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        with open(self.box.cwd / "traces.jsonl") as trace:
            expect_calls(
                sum(json.loads(line).get("name") == "llm.result" for line in trace), charges
            )


class Shekel(Unguarded):
    name = "shekel 1.2.0"
    peer = "shekel"
    requirements = ("shekel[cli]==1.2.0", OPENAI)

    def command(self, arguments: Sequence[object]) -> list[object]:
        options = ["--budget", self.cap, "--output", "json"]
        return [self.python.with_name("shekel"), "run", *options, *arguments]

    def check_ended(self, running: Running, charges: Sequence[Charge]) -> None:
        expect_spend(json.loads(last_line(running.stdout))["spent"], charges)


class AwesomeAgentguard(Unguarded):
    """It has no runner: the agent wraps its own client. Its prices are LiteLLM's."""

    name = "awesome-agentguard 0.2.0"
    peer = "awesome-agentguard"
    requirements = ("awesome-agentguard==0.2.0", f"litellm=={LITELLM}", OPENAI)

    def prepare(self, ask: Callable[..., Any]) -> None:
        ask("sdk.wrap_client", self.cap)

    def check_running(self, ask: Callable[..., Any], charges: Sequence[Charge]) -> None:
        expect_spend(ask("sdk.wrapped_spend"), charges)


class OurLibrary(Unguarded):
    name = Ours.name

    def install(self) -> Path:
        return Path(sys.executable)


class AwesomeLibrary(Unguarded):
    name, peer = AwesomeAgentguard.name, AwesomeAgentguard.peer
    requirements = AwesomeAgentguard.requirements


class Agentloopguard(Unguarded):
    name = "agentloopguard-sdk 0.1.0"
    peer = "agentloopguard"
    requirements = ("agentloopguard-sdk==0.1.0",)


RUNNERS = (Ours, OurGateway, LiteLLMProxy, Docket, Agentguard47, Shekel, AwesomeAgentguard)


def bill(charges: Sequence[Charge]) -> float:
    return float(sum((charge.usd for charge in charges), Decimal(0)))


def expect_calls(seen: int, charges: Sequence[Charge]) -> None:
    if seen != len(charges):
        raise Failed(f"it recorded {seen} of {len(charges)} calls")


def expect_spend(seen: float, charges: Sequence[Charge]) -> None:
    if not math.isclose(seen, bill(charges), rel_tol=1e-3):
        raise Failed(f"it recorded ${seen:.4f} of ${bill(charges):.4f}")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
