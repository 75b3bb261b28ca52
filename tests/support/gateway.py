"""Programs that go through the gateway, and a plain server to stand behind it."""

import fcntl
import select
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.environments import require_program
from support.paths import AGENTS, ENVIRONMENTS

NODE_PACKAGES = ["openai@6.49.0", "@anthropic-ai/sdk@1.25.0"]
NO_BASE_URLS = dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"])


def isolated(name, *arguments):
    """The command that runs tests/agents/NAME.py with `python -I`, which skips the shim."""
    return [sys.executable, "-I", str(AGENTS / f"{name}.py"), *arguments]


def node_agent(*arguments):
    return [require_program("node"), str(AGENTS / "node_agent.mjs"), *arguments]


def node_environment():
    """The variable by which Node finds the official packages. They are installed once, and kept."""
    folder = ENVIRONMENTS / "-".join(["node", *(p.rpartition("@")[2] for p in NODE_PACKAGES)])
    folder.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            options = ["--prefix", folder, "--no-package-lock", "--no-audit", "--ignore-scripts"]
            subprocess.run(
                [require_program("npm"), "install", *options, *NODE_PACKAGES], check=True
            )
            (folder / ".ready").touch()
    return {"NODE_PATH": folder / "node_modules"}


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes


class Recorder(ThreadingHTTPServer):
    """Keeps each request and answers with the bytes in `reply`. As a proxy, it serves loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recording)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.reply = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
        self.waits_for_hang_up = False
        self.hung_up = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Recording(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def record(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))

    def do_GET(self):
        self.record()
        self.wfile.write(self.server.reply)
        if self.server.waits_for_hang_up and not self.rfile.read(1):
            self.server.hung_up.set()

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def do_CONNECT(self):
        self.record()
        host, _, port = self.path.partition(":")
        if host != "127.0.0.1":
            self.send_error(403)
            return
        with socket.create_connection((host, int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other_end, [], [])[0][0]).recv(65536):
                other_end[ready].sendall(data)
