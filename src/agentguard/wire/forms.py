"""Request bodies that may be either JSON or a multipart form with files."""

import re

from agentguard.wire.values import MAX_BYTES, Json, parse

_MAX_PARTS = 1_000


def read_form(data: bytes) -> tuple[Json, list[bytes]]:
    """The plain fields, and the content of each file."""
    if not data.startswith(b"--") or len(data) > MAX_BYTES:
        return parse(data, dict), []
    boundary = data[: data.find(b"\r\n")]
    fields, files = {}, []
    for part in data.split(b"\r\n" + boundary, _MAX_PARTS):
        headers, _, content = part.partition(b"\r\n\r\n")
        if b"filename" in headers:
            files.append(content)
        elif name := re.search(rb'\bname="?([^";\r]+)', headers):
            fields[name[1].decode(errors="replace")] = content.decode(errors="replace")
    return fields, files
