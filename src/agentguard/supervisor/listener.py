"""The channel's socket, in a folder that only the user can enter."""

import os
import socket
from contextlib import suppress

# A socket's path must fit in 104 bytes on macOS, which a deep TMPDIR does not leave room for.
LONGEST_FOLDER = 60


class Listener:
    def __init__(self) -> None:
        self._folder = _private_folder()
        self.path = os.path.join(self._folder, "channel")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self.socket.bind(self.path)
        self.socket.listen(socket.SOMAXCONN)
        self.socket.setblocking(False)

    def close(self) -> None:
        self.socket.close()
        with suppress(OSError):
            os.unlink(self.path)
            os.rmdir(self._folder)


def _private_folder() -> str:
    name = f"agentguard-{os.urandom(6).hex()}"
    preferred = os.environ.get("TMPDIR", "")
    if os.path.isabs(preferred) and len(os.fsencode(preferred)) <= LONGEST_FOLDER:
        with suppress(OSError):
            os.mkdir(folder := os.path.join(preferred, name), 0o700)
            return folder
    os.mkdir(folder := os.path.join("/tmp", name), 0o700)
    return folder
