import socketserver
import threading

import pytest

pytest.register_assert_rewrite("frameworks.checks")

from frameworks.environments import OFFLINE  # noqa: E402


class Trap(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.caught.append(self.rfile.readline())
        self.wfile.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")


@pytest.fixture
def guard(guard):
    """A request for any host but loopback ends at a proxy that refuses it, and fails the test."""
    with socketserver.TCPServer(("127.0.0.1", 0), Trap) as trap:
        trap.caught = []
        threading.Thread(target=trap.serve_forever, args=[0.01], daemon=True).start()
        proxy = f"http://127.0.0.1:{trap.server_address[1]}"
        guard.env |= OFFLINE | {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        yield guard
        trap.shutdown()
    assert trap.caught == []
