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
        self.socket = self._listen()

    def was_restored(self) -> bool:
        """True if the folder had been deleted, as by `rm -r /tmp/*`. `socket` is then a new one."""
        try:
            os.makedirs(self._folder, 0o700)
            self.socket = self._listen()
        except OSError:
            return False
        return True

    def _listen(self) -> socket.socket:
        listening = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        listening.bind(self.path)
        listening.listen(socket.SOMAXCONN)
        listening.setblocking(False)
        return listening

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
