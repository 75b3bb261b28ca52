"""What tests need to run agentguard for real: a provider, a harness and environments."""

from agentguard.demo.provider import Provider
from agentguard.demo.script import Answer, Call
from support.environments import build_environment, find_python, require_program
from support.harness import AGENTGUARD, Guard, Result, Running, agent, python
from support.paths import ROOT
from support.waiting import is_alive, wait_until

__all__ = [
    "AGENTGUARD",
    "ROOT",
    "Answer",
    "Call",
    "Guard",
    "Provider",
    "Result",
    "Running",
    "agent",
    "build_environment",
    "find_python",
    "is_alive",
    "python",
    "require_program",
    "wait_until",
]
