import signal
import socket
import subprocess
from contextlib import suppress

import pytest
import redis
from support import require_program, wait_until

PASSWORD = "hunter2"


class Server:
    """A real Redis on loopback, with a password and persistence."""

    def __init__(self, folder):
        self.program = require_program("redis-server")
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.process = None

    def start(self, *options):
        self.process = subprocess.Popen(
            [
                *(self.program, "--bind", "127.0.0.1", "--port", str(self.port)),
                *("--requirepass", PASSWORD, "--appendonly", "yes", "--save", ""),
                *map(str, options),
            ],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )
        wait_until(self._answers, "Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _answers(self):
        assert self.process.poll() is None, "Redis did not start"
        with suppress(redis.RedisError):
            return self.client.ping()


@pytest.fixture
def server(tmp_path):
    (tmp_path / "redis").mkdir()
    running = Server(tmp_path / "redis")
    running.start()
    yield running
    running.kill()
    running.client.close()


@pytest.fixture(params=["sqlite", "redis"])
def url(request):
    return request.getfixturevalue("server").url if request.param == "redis" else None
