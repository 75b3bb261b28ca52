"""Everything that a user can set for a run. Keys are spelt like the flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from agentguard.money import NANOS_PER_USD, Nanos, dollars
from agentguard.record import Limits


@dataclass(frozen=True, slots=True)
class LoopSettings:
    on_loop: Literal["stop", "strict", "warn", "off"] = "stop"
    allow_repeat: frozenset[str] = frozenset()
    exact_repeats: int = 3
    similarity_threshold: float = 0.92
    similarity_steps: int = 3
    oscillation_cycles: int = 3
    velocity_warning: Nanos = 2 * NANOS_PER_USD  # a minute


@dataclass(frozen=True, slots=True)
class PoolSpec:
    name: str
    cap: Nanos
    period: Literal["day", "week", "month"]

    def __str__(self) -> str:
        return f"{self.name}={dollars(self.cap)}/{self.period}"


@dataclass(frozen=True, slots=True)
class Settings:
    limits: Limits = field(default_factory=lambda: Limits(max_cost=10 * NANOS_PER_USD))
    loops: LoopSettings = field(default_factory=LoopSettings)
    on_limit: Literal["stop", "ask"] = "stop"
    kill_after: float = 5.0
    strict: bool = False
    allow_unmetered: bool = False
    allow_raise: bool = False
    # By model, in the format of pricing.toml: USD per million tokens.
    prices: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    cost_per_call: Nanos | None = None
    pool: PoolSpec | None = None
    pool_url: str | None = field(default=None, repr=False)  # may hold a password
    gateway: bool = True
    upstreams: Mapping[str, str] = field(default_factory=dict)  # openai, anthropic, gemini
    github: bool = True  # step summary, outputs and annotation under GitHub Actions
    report_json: Path | None = None
    junit_xml: Path | None = None
    name: str | None = None
    quiet: bool = False
    config_file: Path | None = None  # the file that was read, if any
    # What it set, by key. That may include the pool's URL.
    file_values: Mapping[str, object] = field(default_factory=dict, repr=False)
