"""Every error that agentguard raises on purpose."""


class AgentGuardError(Exception):
    """The base of all agentguard errors. `exit_code` is what the command line exits with."""

    exit_code = 125


class ConfigError(AgentGuardError):
    """A setting cannot be used. The message names the key, where it was set, and the cause."""


class StoreError(AgentGuardError):
    """The run store cannot be opened, or does not hold what was asked for."""


class PoolError(AgentGuardError):
    """A shared pool cannot be reached."""


class NoSuchRunError(StoreError):
    """The store holds no run with that id, or none at all."""


class CommandError(AgentGuardError):
    """The agent's command cannot be started."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class TranscriptError(AgentGuardError):
    """A file of transcripts, or one line of it, cannot be read."""
