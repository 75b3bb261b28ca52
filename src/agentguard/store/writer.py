"""Records one run as it goes."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from agentguard.errors import StoreError
from agentguard.record import CallRecord, Finding, Note, NoteKind, RunRecord
from agentguard.store import codec, database
from agentguard.store.intake import absorb
from agentguard.store.journal import Journal
from agentguard.store.stored_run import StoredRun

SAVE_SECONDS = 1.0
NOT_RECORDED = "not-recorded"
_FAULTS = (OSError, sqlite3.Error, StoreError)


class RunWriter:
    """A Recorder. It never raises: what cannot be written is kept in memory, with a note.

    Callers only append to the journal. A thread moves that into SQLite, so another run's lock
    or a checkpoint never holds up a call.
    """

    def __init__(self, home: Path, run: RunRecord) -> None:
        self.run = run
        self._home = home.absolute()
        self._journal = Journal(run.id, self._home)
        self._saved = 0
        self._closed = threading.Event()
        self._saver = threading.Thread(target=self._keep_saving, name="store", daemon=True)
        remarks: list[Finding | Note] = [*run.findings, *run.notes]
        try:
            database.connect(self._home).close()
            self._journal.create()
        except _FAULTS as error:
            self._note_fault(error)
        else:
            self._saver.start()
        self.update()
        for remark in remarks:
            self._append(codec.remark_line(remark))

    def call_sent(self, call: CallRecord) -> None:
        self._append(codec.call_line(call))

    call_ended = call_sent

    def found(self, finding: Finding) -> None:
        self.run.findings.append(finding)
        self._append(codec.remark_line(finding))

    def noted(self, note: Note) -> None:
        self.run.notes.append(note)
        self._append(codec.remark_line(note))

    def update(self) -> None:
        """Persist the run's changed fields."""
        self._append(codec.run_line(self.run))

    def close(self) -> None:
        self._closed.set()
        if self._saver.is_alive():
            self._saver.join()
        self._save()
        if self._saved == self._journal.size:
            self._journal.remove()
        self._journal.release()

    @contextmanager
    def reading(self) -> Iterator[StoredRun]:
        """The run so far, from the store or, failing that, from a copy in memory."""
        self.update()
        with ExitStack() as stack:
            try:
                run = self._load(stack.enter_context(closing(database.connect(self._home))))
            except _FAULTS as error:
                # A busy store loses nothing: the journal stays, and the next reader takes it in.
                recorded = database.is_busy(error) and self._journal.is_all_on_disk
                if not recorded:
                    self._note_fault(error)
                run = self._load(stack.enter_context(closing(database.in_memory())))
                run.recorded = recorded
            else:
                self._saved = self._journal.size
            if not run.recorded:
                run.record.notes += (note for note in self.run.notes if note.name == NOT_RECORDED)
            yield run

    def _load(self, db: sqlite3.Connection) -> StoredRun:
        absorb(db, self._journal)
        return StoredRun(db, self.run.id)

    def _append(self, line: bytes) -> None:
        try:
            self._journal.append(line)
        except OSError as error:
            self._note_fault(error)

    def _keep_saving(self) -> None:
        while not self._closed.wait(SAVE_SECONDS):
            self._journal.touch()
            self._save()

    def _save(self) -> None:
        size = self._journal.size
        if size > self._saved:
            # The journal still has it all, and reading() reports a fault that lasts.
            with suppress(*_FAULTS), closing(database.connect(self._home)) as db:
                absorb(db, self._journal)
                self._saved = size

    def _note_fault(self, error: Exception) -> None:
        """Kept out of the journal: once a store holds the whole run, it is no longer true."""
        if any(note.name == NOT_RECORDED for note in self.run.notes):
            return
        cause = str(error)
        if not isinstance(error, StoreError):
            cause = f"{self._home}: {getattr(error, 'strerror', None) or error}."
        message = f"This run is not recorded, though its limits hold. {cause}"
        self.run.notes.append(
            Note(NoteKind.WARNING, NOT_RECORDED, codec.encodable(message), time.time())
        )
