"""Checked by mypy, never run. Each ignore marks a mistake that it must find."""

from typing import assert_type

import anthropic
import openai

import agentguard
from agentguard import (
    BudgetExceededError,
    DetectionResult,
    GuardConfig,
    InMemoryCostLedger,
    LoopGuard,
    NoProgressDetector,
    TokenBudget,
    guard,
)
from agentguard.integrations import OpenAIToolExecutor, guard_anthropic_client, guard_openai_client
from agentguard.integrations.anthropic import to_anthropic_tool


class Own:
    def check(self, steps: list[dict[str, object]]) -> DetectionResult | None: ...


loops = LoopGuard(max_cost_usd=1, on_alert="log", detectors=[NoProgressDetector(), Own()])


@guard
@loops.watch
def bare(city: str) -> int:
    return len(city)


class Shop:
    @guard(config=GuardConfig(timeout=1), validate_input=True)
    @loops.watch(model="gpt-4o")
    async def find(self, query: str, *, limit: int = 1) -> list[str]:
        return [query] * limit


async def main() -> None:
    assert_type(bare("Oslo"), int)
    assert_type(await Shop().find("tea", limit=2), list[str])
    bare(1)  # type: ignore[arg-type]
    guard(max_retrys=1)  # type: ignore[call-overload]
    LoopGuard(on_alert="warn")  # type: ignore[arg-type]
    print(agentguard.TokenBudgit)  # type: ignore[attr-defined]

    budget = TokenBudget(max_cost_per_session=5, model_pricing_overrides={"m": (1, 2.5)})
    budget.config.cost_ledger = InMemoryCostLedger()
    assert_type(budget.config.cost_ledger.query()[0].usage.total_tokens, int)
    client = assert_type(guard_openai_client(openai.OpenAI(), budget=budget), openai.OpenAI)
    executor = OpenAIToolExecutor().register(bare)
    reply = client.chat.completions.create(model="m", messages=[], tools=executor.tools)
    results = executor.execute_all(reply.choices[0].message.tool_calls)
    client.chat.completions.create(model="m", messages=results)

    claude = guard_anthropic_client(anthropic.AsyncAnthropic(), budget=budget)
    try:
        tools = [to_anthropic_tool(bare)]
        await claude.messages.create(model="m", max_tokens=1, messages=[], tools=tools)
    except BudgetExceededError as stop:
        assert_type(stop.spent, float)
