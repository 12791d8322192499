"""Files that a person hands over with a prompt."""

import base64
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import decode
from neta.base.text import count, encodable
from neta.neo.base.messages import Image
from neta.neo.history.compaction import text_tokens
from neta.neo.tools.read import IMAGE_LIMIT, image_type
from neta.neo.tools.textfile import require_file, sniff

TEXT_LIMIT = 1_000_000
MOST = 20
_DOCUMENTS = {b"%PDF": "a PDF", b"PK\x03\x04": "an archive or an office document"}


class Attachment(Struct):
    name: str
    summary: str
    text: str  # what the model reads
    image: Image | None = None


def text_file(path: Path, name: str) -> Attachment:
    data = _read(path, name, TEXT_LIMIT, "Attach a part of it, or ask the model to search it.")
    if image_type(data):
        raise Refused(f"{name} is an image. Use /attach image.")
    kind = next((kind for start, kind in _DOCUMENTS.items() if data.startswith(start)), None)
    if kind or sniff(data) is None or _mostly_controls(text := decode(data)):
        raise Refused(f"{name} is a binary file{f' ({kind})' if kind else ''}. Save it as text, and attach that.")
    return as_attachment(text, name)


def as_attachment(text: str, name: str) -> Attachment:
    text = text.rstrip("\n")
    lines = count(text.count("\n") + 1, "line")
    return Attachment(name, lines, encodable(f'<file path="{name}">\n{text}\n</file>'))


def image_file(path: Path, name: str) -> Attachment:
    from neta.neo.chat import pictures

    data = _read(path, name, IMAGE_LIMIT, "Scale it down.")
    if not image_type(data) and "<svg" in decode(data[:20_000]):
        data = pictures.rasterised(decode(data), name)  # no provider takes SVG
    media_type = image_type(data)
    if media_type is None:
        raise Refused(f"{name} is not a PNG, JPEG, GIF, WebP or SVG image. Convert it, or use /attach file for text.")
    if len(data) > IMAGE_LIMIT:
        raise Refused(f"{name} is over the limit of {IMAGE_LIMIT:,} bytes once it is drawn. Simplify it.")
    width, height = pictures.opened(data, name).size
    image = Image(media_type, base64.b64encode(data).decode())
    return Attachment(name, f"{width}×{height}", encodable(f"[Attached image: {name}]"), image)


def require_room(others: list[Attachment], new: Attachment, context_size: int) -> None:
    if len(others) >= MOST:
        raise Refused(f"{new.name} is one too many: {MOST} files are attached already. Send them, or /attach clear.")
    tokens, room = sum(text_tokens(one.text) for one in (*others, new)), context_size * 3 // 4
    if tokens > room:
        raise Refused(
            f"{new.name} is too large: the attachments would be about {tokens:,} tokens, and this model has room for "
            f"{room:,}. Attach a part of it, or ask the model to search it."
        )


def _read(path: Path, name: str, limit: int, cure: str) -> bytes:
    size = require_file(path, name)
    if size > limit:
        raise Refused(f"{name} is too large: {size:,} bytes, and the limit is {limit:,}. {cure}")
    if not size:
        raise Refused(f"{name} is empty. Check that it was saved.")
    return path.read_bytes()


def _mostly_controls(text: str) -> bool:
    """Binary data need not hold a zero byte."""
    head = text[:8000]
    return "\0" in text or sum(letter < " " and letter not in "\t\n\f\x1b" for letter in head) > max(2, len(head) / 20)
