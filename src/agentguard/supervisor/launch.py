"""Starts the agent. Whatever can wait is loaded afterwards, while the agent imports its SDK."""

import os
import resource
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from agentguard import paths
from agentguard.errors import CommandError, ConfigError
from agentguard.masking import mask, mask_command
from agentguard.money import dollars
from agentguard.record import RunRecord, StopReason
from agentguard.report import announce, publish
from agentguard.settings import Settings
from agentguard.shim import BOOT_FOLDER
from agentguard.shim.children import channels_in, guarded_environment
from agentguard.supervisor.gateway import Gateway
from agentguard.supervisor.listener import Listener
from agentguard.supervisor.signals import Signals
from agentguard.supervisor.tree import Tree
from agentguard.units import format_duration


def supervise(command: Sequence[str], settings: Settings) -> RunRecord:
    """Run the command under guard, to its end, and publish the report."""
    _check_aliases(settings)
    signals = Signals()
    run = RunRecord(
        id=os.urandom(6).hex(),
        command=mask_command(list(command)),
        started=time.time(),
        limits=settings.limits,
        name=settings.name and mask(settings.name),
    )
    with ExitStack() as cleanup:
        pool = None
        if spec := settings.pool:
            from agentguard.pools import claim, open_pool

            if claim(spec, settings.pool_url, paths.home()):
                pool = open_pool(spec, settings.pool_url, paths.home(), run.id)
                cleanup.callback(pool.close)
            run.pool = str(spec)
        listener = Listener()
        cleanup.callback(listener.close)
        channels = [*channels_in(os.environ), listener.path]
        gateway = None
        if settings.gateway:
            with suppress(OSError):  # with no loopback, those who needed it are named as gaps
                gateway = Gateway(command, settings.upstreams, channels)
        given = gateway.environment if gateway else os.environ
        environment = guarded_environment(given, BOOT_FOLDER, channels, None)
        if not settings.quiet:
            announce(_opening_line(run))

        try:
            tree = Tree(command, environment, signals.original_mask)
        except CommandError as error:
            _record_failed_start(run, settings, error)
            raise
        try:
            _allow_many_lines()
            from agentguard.supervisor.session import Session

            Session(run, settings, tree, listener, signals, pool, gateway).see_through()
        except BaseException:
            tree.kill()  # nothing is left running unguarded
            raise
    return run


def was_interrupted_by(run: RunRecord, number: int) -> bool:
    interrupted = run.stop is not None and run.stop.reason is StopReason.INTERRUPTED
    return interrupted and run.exit_code == 128 + number


def _check_aliases(settings: Settings) -> None:
    """Any word passes for a model's name, so only the price tables can show a typo."""
    for model, entry in settings.prices.items():
        if "like" in entry:
            from agentguard.pricing import PriceBook

            if PriceBook(settings.prices).find(model, "", time.time()) is None:
                raise ConfigError(
                    f"price of {model}: {entry['like']} is neither IN/OUT in USD per million "
                    "tokens nor a model that has a price"
                )


def _record_failed_start(run: RunRecord, settings: Settings, error: CommandError) -> None:
    """So that a CI step never reads an earlier run's report as this one's."""
    from agentguard.store import RunWriter

    run.ended, run.exit_code = time.time(), error.exit_code
    with closing(RunWriter(paths.home(), run)) as writer:
        publish(writer, replace(settings, quiet=True))


def _allow_many_lines() -> None:
    """Each waiting call holds a descriptor of ours. The agent keeps the limit that it was given."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for soft in (hard, 10240):  # macOS calls its limit infinite, and refuses that
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            return


def _opening_line(run: RunRecord) -> str:
    limits = run.limits
    parts = [
        "no cost cap" if limits.max_cost is None else f"cost cap {dollars(limits.max_cost)}",
        run.pool and f"pool {run.pool}",
        limits.max_tokens and f"{limits.max_tokens:,} tokens",
        limits.max_calls and f"{limits.max_calls:,} call{'s' * (limits.max_calls != 1)}",
        limits.max_rate and f"{dollars(limits.max_rate)} a minute",
        limits.max_duration and f"{format_duration(limits.max_duration)} in all",
        limits.idle_timeout and f"{format_duration(limits.idle_timeout)} idle",
    ]
    return f"Run {run.id}: {', '.join(part for part in parts if part)}."
