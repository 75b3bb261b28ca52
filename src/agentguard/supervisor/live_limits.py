"""Saving the config file changes a running agent's limits."""

import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentguard.config.files import FILE_NAME, read_file
from agentguard.config.keys import field_name
from agentguard.engine import Engine
from agentguard.engine.stops import LIMITS, amount
from agentguard.errors import ConfigError
from agentguard.record import NoteKind, StopReason
from agentguard.settings import Settings
from agentguard.supervisor.loop import Loop

START_AFTER_SECONDS = 0.3  # a shorter run need not load the watcher
RECHECK_MILLISECONDS = 1000  # for file systems that send no events
_REASONS = {name: reason for reason, name in LIMITS.items()}


class LiveLimits:
    def __init__(self, settings: Settings, engine: Engine, loop: Loop) -> None:
        self._file = settings.config_file or Path(FILE_NAME)  # which may yet be written
        self._may_raise = settings.allow_raise
        self._engine = engine
        self._loop = loop
        self._seen: dict[str, Any] = dict(settings.file_values)
        self._is_watching = False

    def tick(self, now: float) -> None:
        due = now - self._engine.verdict.started >= START_AFTER_SECONDS
        # Not a pipe, such as `--config <(...)`, which can be read only once.
        if due and not self._is_watching and os.path.isfile(self._file):
            self._is_watching = True
            threading.Thread(target=self._watch, args=[self._file], daemon=True).start()

    def _watch(self, file: Path) -> None:
        from watchfiles import watch

        self._read(file)
        # The folder, since editors save by putting a new file in the old one's place.
        for _ in watch(
            file.parent,
            watch_filter=lambda _, path: Path(path).name == file.name,
            recursive=False,
            debounce=200,
            rust_timeout=RECHECK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            self._read(file)

    def _read(self, file: Path) -> None:
        try:
            values = read_file(file)
        except ConfigError as error:
            message = f"The limits stay as they were: {error}"
            self._loop.post(lambda: self._say(NoteKind.WARNING, "bad-edit", message))
        else:
            self._loop.post(lambda: self._apply(values))

    def _apply(self, in_file: dict[str, Any]) -> None:
        limits, pool = self._engine.ledger.limits, self._engine.account.pool
        for key, new in in_file.items():
            # Only what was edited: a flag still outranks the values that the file had all along.
            if self._seen.get(key, ...) == new:
                continue
            self._seen[key], name = new, field_name(key)
            if reason := _REASONS.get(name):
                if self._may_change(key, reason, getattr(limits, name), new):
                    limits = replace(limits, **{name: new})
            elif key == "pool" and pool and new and new == replace(pool.spec, cap=new.cap):
                if self._may_change(key, StopReason.POOL, pool.spec.cap, new.cap):
                    pool.spec = new
            else:
                self._say(NoteKind.WARNING, "edit-deferred", f"{key} changes from the next run on.")
        if limits != self._engine.ledger.limits:
            self._engine.set_limits(limits, self._loop.now())

    def _may_change(self, key: str, reason: StopReason, old: Any, new: Any) -> bool:
        if new == old:
            return False
        shown = "none" if new is None else amount(reason, new)
        if self._may_raise or old is None or (new is not None and new < old):
            self._say(NoteKind.INFO, "limit-changed", f"The config file set {key} to {shown}.")
            return True
        message = (
            f"{key} stays {amount(reason, old)}: the config file may raise it to {shown} "
            "only in a run started with --allow-raise."
        )
        self._say(NoteKind.WARNING, "raise-ignored", message)
        return False

    def _say(self, kind: NoteKind, name: str, message: str) -> None:
        self._engine.verdict.note(kind, name, message, self._loop.now())
