"""Keeps an agent alive under each guard, and has them take turns."""

import gc
import random
import select
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, TypeVar

from support import Provider, wait_until

from agentguard.demo.bill import Charge
from agentguard.demo.script import Script, numbered_answers
from rig.guards import Failed, Kind, Unguarded, last_line
from rig.page import Page

T = TypeVar("T")
AGENT = Path(__file__).resolve().parents[1] / "agent" / "main.py"
HIGH_CAP = 100_000  # USD
PATIENCE = 600  # seconds


class Ended(Failed):
    """The agent's process ended before it answered."""


class Contest:
    """A contender that fails drops out, and its row says why. Read figures after `with` ends."""

    def __init__(
        self,
        page: Page,
        kinds: Sequence[Kind],
        script: Script = numbered_answers,
        cap: int = HIGH_CAP,
    ) -> None:
        self.page, self.kinds = page, page.chosen(*kinds)
        self.provider = Provider(script, remember=1)
        self.guards: dict[Kind, Unguarded] = {}
        self.failures: dict[Kind, str] = {}
        self._cap = cap
        self._samples: list[dict[Kind, Any]] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self.provider)
        for kind in self.kinds:
            with self.attempt(kind):
                folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
                self.guards[kind] = kind(folder, self.provider, self._cap)
                self._stack.enter_context(closing(self.guards[kind]))
        gc.freeze()  # the provider runs in this process, and must not pause
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @contextmanager
    def attempt(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures[kind] = self.page.failure(error)
            self.guards.pop(kind, None)
            for samples in self._samples:
                samples.pop(kind, None)

    @contextmanager
    def agents(self) -> Iterator[dict[Kind, "Agent"]]:
        """An agent under each guard. At the end, each guard's record is checked."""
        agents = self.each(lambda kind: Agent(self.guards[kind]))
        yield agents
        self.each(lambda kind: agents[kind].finish())

    def each(self, task: Callable[[Kind], T]) -> dict[Kind, T]:
        results: dict[Kind, T] = {}
        self._samples.append(results)
        for kind in list(self.guards):
            with self.attempt(kind):
                results[kind] = task(kind)
        return results

    def rounds(
        self, usual: int, turn: Callable[[Kind, int], T], warm_up: int = 1
    ) -> dict[Kind, list[T]]:
        """What `turn(kind, round)` gave in each round. Rounds below 0 only warm up."""
        samples: dict[Kind, list[T]] = {kind: [] for kind in self.guards}
        self._samples.append(samples)
        dice = random.Random(0)
        for number in range(-warm_up, self.page.rounds(usual)):
            for kind in dice.sample(list(self.guards), len(self.guards)):
                with self.attempt(kind):
                    sample = turn(kind, number)
                    if number >= 0:
                        samples[kind].append(sample)
        return samples

    def table(self, head: Sequence[str], cells: Callable[[Kind], Sequence[str]]) -> None:
        def row(kind: Kind) -> Sequence[str]:
            failure = self.failures.get(kind) or self.failures.get(Unguarded)
            return [failure] if failure else cells(kind)

        self.page.table(["", *head], ([kind.name, *row(kind)] for kind in self.kinds))


class Agent:
    """A process under a guard, which runs the functions in agent/ that it is asked to."""

    def __init__(self, guard: Unguarded) -> None:
        self.guard = guard
        self.charges: list[Charge] = []
        path = str(guard.box.folder / "socket")
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(path)
            server.listen()
            self.running = guard.start(AGENT, path)
            wait_until(lambda: select.select([server], [], [], 0)[0] or self._raise_if_ended())
            self._connection = Connection(server.accept()[0].detach())
        guard.prepare(self.ask)

    def ask(self, function: str, *arguments: object) -> Any:
        charges = self.guard.provider.charges
        before = len(charges)
        self._connection.send((function, arguments))
        try:
            if not self._connection.poll(PATIENCE):
                raise Failed(f"{function} took over {PATIENCE} s")
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self.running.process.wait(PATIENCE)
            self._raise_if_ended()
        finally:
            self.charges += charges[before:]

    def finish(self) -> None:
        self.guard.check_running(self.ask, self.charges)
        self._connection.close()
        if self.running.process.wait(PATIENCE):
            self._raise_if_ended()
        self.guard.check_ended(self.running, self.charges)

    def _raise_if_ended(self) -> None:
        if (code := self.running.process.poll()) is not None:
            raise Ended(f"exit {code}, {last_line(self.running.stderr)}")
