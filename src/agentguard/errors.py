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


class BudgetExceededError(AgentGuardError):
    """A limit in the library is reached. `limit` and `actual` are USD, a count or seconds."""

    def __init__(
        self,
        message: str,
        budget_type: str = "cost",
        limit: float = 0,
        actual: float = 0,
        tool_name: str | None = None,
    ) -> None:
        super().__init__(message)
        self.budget_type = budget_type  # cost, cost_per_call, tokens, calls, iterations, duration
        self.limit = limit
        self.actual = actual
        self.tool_name = tool_name  # the tool or the model that was refused

    @property
    def spent(self) -> float:
        return self.actual


class DurationExceededError(BudgetExceededError):
    """The time limit has passed."""


class UnpricedModelError(BudgetExceededError):
    """A cost limit is set, and a model has no price to count against it."""


class LoopDetectedError(AgentGuardError):
    """A detector alerted. `loop_type` is its name."""

    def __init__(
        self,
        message: str,
        loop_type: str = "",
        iteration_count: int = 0,
        pattern_description: str = "",
    ) -> None:
        super().__init__(message)
        self.loop_type = loop_type
        self.iteration_count = iteration_count
        self.pattern_description = pattern_description


class ValidationError(AgentGuardError):
    """A tool's arguments or result do not match its type hints. `details` lists each problem."""

    def __init__(self, message: str, details: list[dict[str, str]] | None = None) -> None:
        super().__init__(message)
        self.details = details or []


class AnomalousResponseError(AgentGuardError):
    """A tool's result cannot be a real answer."""

    def __init__(self, message: str, tool_name: str = "", result: object = None) -> None:
        super().__init__(message)
        self.tool_name = tool_name
        self.result = result


class ToolTimeoutError(AgentGuardError):
    """A tool did not finish in time."""

    def __init__(self, message: str, tool_name: str = "", timeout: float = 0) -> None:
        super().__init__(message)
        self.tool_name = tool_name
        self.timeout = timeout


def stop_in(error: BaseException) -> BaseException | None:
    """The budget or loop stop that `error` is, or holds as a group. Nothing may swallow one."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(stop_in, error.exceptions)), None)
    return error if isinstance(error, BudgetExceededError | LoopDetectedError) else None
