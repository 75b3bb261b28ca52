"""The command line: parse, call, and map errors to exit codes."""

from agentguard.cli.app import main

__all__ = ["main"]
