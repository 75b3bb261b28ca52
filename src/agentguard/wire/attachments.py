"""Images, documents, audio and video in a message, and the tokens allowed for each."""

import base64
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentguard.wire.values import Json, either, obj, string

IMAGE_TOKENS = 6_000
REMOTE_TOKENS = 100_000  # a file given by URL or id, whose size the request does not show
PAGE_TOKENS = 4_000  # a PDF page is read both as text and as a picture
_BYTES_PER_PAGE = 4_000  # where the pages cannot be counted
_BYTES_PER_TOKEN = {"audio": 60, "video": 50}  # at the lowest bit rates in common use
_SHORTEST_CLIP_TOKENS = 2_000
_MAX_INFLATED_BYTES = 32 * 2**20

_MEDIA = ("image", "audio", "video")
_HOLDERS = (
    *("image_url", "audio_url", "video_url", "document_url", "input_audio", "file"),
    *("inlineData", "inline_data", "fileData", "file_data"),
    *("image", "audio", "video", "document"),
)
_CONTENT = ("data", "bytes", "file_data", "url", "uri", "fileUri", "file_uri", "file_url")
_REFERENCES = ("file_id", "s3Location")
_TYPES = {
    *_MEDIA,
    *("document", "input_image", "input_file", "input_audio", "input_video", "file"),
    *("computer_screenshot", "container_upload"),
}
# Any message with an attachment has a key or a type that ends like one of these.
KEY_ENDINGS = ("url", "[dD]ata", "[uU]ri", "source", "file_id", "images", "generation_call")


class Attachment(NamedTuple):
    digest: int
    tokens: int
    is_remote: bool


def attachment(block: Json) -> Attachment | None:
    """What a content block of any API attaches, if anything."""
    kind = string(block.get("type"))
    if kind == "image_generation_call":
        return image(string(block.get("result")) or string(block.get("id")))
    holder: Any = block if kind in _TYPES else None
    for key in _HOLDERS:
        if block.get(key) and kind != "text":
            kind = kind or key
            holder = block[key] if type(block[key]) is dict else {"url": block[key]}
            break
    if holder is None:
        return None
    source = obj(holder.get("source")) or holder
    if source.get("type") in ("text", "content"):
        return None
    media_type = string(source.get("media_type") or either(source, "mimeType")) or kind
    for key in _CONTENT:
        if content := string(source.get(key)):
            return _sized(media_type, content)
    reference = next((source[key] for key in _REFERENCES if source.get(key)), None)
    return _remote(media_type, str(reference)) if reference else None


def image(content: str) -> Attachment:
    return Attachment(hash(content), IMAGE_TOKENS, is_remote=False)


def _remote(media_type: str, address: str) -> Attachment:
    tokens = IMAGE_TOKENS if _is_image(media_type) else REMOTE_TOKENS
    return Attachment(hash(address), tokens, is_remote=True)


def _is_image(media_type: str) -> bool:
    return "image" in media_type or "screenshot" in media_type


def _sized(media_type: str, content: str) -> Attachment:
    if content.startswith("data:"):
        media_type, _, content = content.partition(",")
    elif ":" in content[:16] or (len(content) < 256 and content.startswith("files/")):
        return _remote(media_type, content)
    size = len(content) * 3 // 4
    if _is_image(media_type):
        return image(content)
    if medium := next((name for name in _BYTES_PER_TOKEN if name in media_type), None):
        tokens = _SHORTEST_CLIP_TOKENS + size // _BYTES_PER_TOKEN[medium]
    elif content.startswith("JVBER") or "pdf" in media_type:
        tokens = PAGE_TOKENS * (_pages(content) or 1 + size // _BYTES_PER_PAGE)
    else:
        tokens = PAGE_TOKENS + size
    return Attachment(hash(content), tokens, is_remote=False)


def _pages(content: str) -> int:
    """How many pages a PDF has; 0 if that cannot be read, as when it is encrypted."""
    try:
        pdf = base64.b64decode(content.replace("-", "+").replace("_", "/") + "==")
        return sum(len(re.findall(rb"/Type\s*/Page\b", data)) for data in _pdf_objects(pdf))
    except (ValueError, zlib.error):
        return 0


def _pdf_objects(pdf: bytes) -> Iterator[bytes]:
    """The file itself, then each of the compressed streams in which it may keep its objects."""
    yield pdf
    room = _MAX_INFLATED_BYTES
    for stream in re.finditer(rb"(?s)/ObjStm.{0,400}?stream\r?\n(.*?)(?:endstream|\Z)", pdf):
        inflated = zlib.decompressobj().decompress(stream[1], room)
        room -= len(inflated)
        if room <= 0:
            raise ValueError("too large to count")
        yield inflated
