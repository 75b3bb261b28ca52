"""A live run's own append-only file.

One write to it is all that a call waits for: no other run holds it, and it survives a KILL.
Its lock tells readers that the supervisor is alive, which no recycled or foreign PID can fake.
"""

import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path

FOLDER = "live"
SUFFIX = ".jsonl"
BATCH_BYTES = 32 * 1024  # decoding one holds the GIL, and with it the next call
# Its writer keeps this much too: a whole usual run, should something overwrite the file.
HEAD_BYTES = 1024 * 1024


class Journal:
    """Lines on disk, followed by those that the disk would not take."""

    def __init__(self, run_id: str, home: Path) -> None:
        self.run_id = run_id
        self._path = home / FOLDER / f"{run_id}{SUFFIX}"
        self._fd = -1
        self._on_disk = 0
        self._head = bytearray()
        self._in_memory = bytearray()

    @staticmethod
    def run_ids(home: Path) -> set[str]:
        return {path.stem for path in (home / FOLDER).glob(f"*{SUFFIX}")}

    def create(self) -> None:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        # Locked before it gets its name, or a reader could take it for a dead run's.
        draft = self._path.with_suffix(".new")
        self._hold(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        draft.replace(self._path)

    def follow(self) -> bool:
        """Open another process's journal, and say whether that process is alive."""
        try:
            self._hold(os.open(self._path, os.O_RDONLY))
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(self._fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            alive = True
        else:
            alive = False
        self._on_disk = os.fstat(self._fd).st_size
        return alive

    @property
    def size(self) -> int:
        return self._on_disk + len(self._in_memory)

    @property
    def is_all_on_disk(self) -> bool:
        return self._fd >= 0 and not self._in_memory

    def append(self, line: bytes) -> None:
        """Raises OSError the first time that the disk refuses. The line is kept even then."""
        if len(self._head) < HEAD_BYTES:
            self._head += line
        try:
            while line and self.is_all_on_disk:
                written = os.write(self._fd, line)
                self._on_disk += written
                line = line[written:]
        finally:
            self._in_memory += line

    def lines_from(self, offset: int) -> list[bytes]:
        """The next batch of whole lines, each with its newline."""
        size = BATCH_BYTES
        while b"\n" not in (data := self._read(offset, size)) and len(data) == size:
            size *= 2
        return [line + b"\n" for line in data.split(b"\n")[:-1]]

    def touch(self) -> None:
        with suppress(OSError):
            os.utime(self._fd)

    def last_alive(self) -> float:
        return os.fstat(self._fd).st_mtime if self._fd >= 0 else 0.0

    def release(self) -> None:
        if self._fd >= 0:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def remove(self) -> None:
        with suppress(OSError):  # one that stays is read again, to no effect
            self._path.unlink()

    def _hold(self, fd: int) -> None:
        self._fd = fd
        weakref.finalize(self, os.close, fd)

    def _read(self, offset: int, size: int) -> bytes:
        if offset < len(self._head):
            return bytes(self._head[offset : offset + size])
        on_disk = self._on_disk
        data = os.pread(self._fd, min(size, on_disk - offset), offset) if offset < on_disk else b""
        start = offset + len(data) - on_disk
        return data + self._in_memory[start : start + size - len(data)] if start >= 0 else data
