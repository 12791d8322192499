"""read_file."""

import base64
import io
from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.messages import Image
from neta.neo.base.schema import about
from neta.neo.providers.images import fitted
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.listing import listing, require_present
from neta.neo.tools.textfile import EDIT_LIMIT, SNIFF_BYTES, require_file, sniff

IMAGE_LIMIT = 20_000_000  # what is over a provider's limits is scaled before it is sent
LINE_LIMIT = 4000
_SIGNATURES = ((b"\x89PNG\r\n", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF87a", "gif"), (b"GIF89a", "gif"))


class Read(Struct):
    path: str
    offset: Annotated[int, about("First line, from 1")] = 1
    limit: Annotated[int, about(least=1)] = 2000


def image_type(head: bytes) -> str | None:
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{name}" for signature, name in _SIGNATURES if head.startswith(signature)), None)


class _Reading(Struct):
    output: ToolOutput
    content: bytes | None = None  # of a file that could be edited
    lines: range = range(0)
    to_the_end: bool = True


def _prepare(arguments: Read, context: ToolContext) -> Action:
    workspace = context.workspace
    path = workspace.resolve(arguments.path)
    shown = workspace.shown(path)

    def look() -> _Reading:
        if path.is_dir():
            return _Reading(ToolOutput(f"[{shown} is a folder, which holds:]\n{listing(workspace, str(path), '')}"))
        require_present(workspace, path)
        return _read(path, shown, arguments, context.result_limit - 200)

    async def run() -> ToolOutput:
        reading = await anyio.to_thread.run_sync(look, abandon_on_cancel=True)
        if reading.content is not None:
            context.files.read(path, reading.content, reading.lines, reading.to_the_end)
        return reading.output

    return Action(f"read_file {shown}", run, "none", "read", path)


def _read(path: Path, shown: str, arguments: Read, room: int) -> _Reading:
    size = require_file(path, shown)
    with path.open("rb") as file:
        editable = size <= EDIT_LIMIT
        head = file.read(EDIT_LIMIT if editable else SNIFF_BYTES)
        if media_type := image_type(head):
            if size > IMAGE_LIMIT:
                raise Refused(f"{shown} is over the {IMAGE_LIMIT:,} bytes that an image may have. Scale it down.")
            # Scaled now, so that the session does not store what no model will see.
            image, note = fitted(Image(media_type, base64.b64encode(head + file.read()).decode()))
            output = ToolOutput(f"{shown} is an image. {note}".rstrip(), images=[image] if image else [])
            return _Reading(output, head if editable else None)
        encoding = sniff(head)
        if encoding is None:
            raise Refused(f"{shown} is a binary file of {size:,} bytes, and cannot be shown as text.")
        source = io.BytesIO(head) if editable else file  # what is shown is what is remembered
        source.seek(len(encoding.mark))
        text, total = io.TextIOWrapper(source, encoding.name, "replace"), None
        if editable or arguments.offset < 0:
            total = _count_lines(text)
            source.seek(len(encoding.mark))
            text = io.TextIOWrapper(text.detach(), encoding.name, "replace")
        reading = _page(text, arguments, room, total)
    if not encoding.sure:
        reading.output.text += "\n[The file's encoding is unknown, so what is not ASCII may be shown wrongly.]"
    reading.content = head if editable else None
    return reading


def _count_lines(text: io.TextIOBase) -> int:
    ends, last = 0, "\n"
    while piece := text.read(1 << 20):
        ends, last = ends + piece.count("\n"), piece[-1]
    return ends + (last != "\n")


def _page(text: io.TextIOBase, arguments: Read, room: int, total: int | None) -> _Reading:
    """A negative offset counts from the end."""
    first = max(arguments.offset if arguments.offset >= 0 else (total or 0) + arguments.offset + 1, 1)
    number, width, of_all = 0, min(LINE_LIMIT, room // 2), f" of {total}" if total else ""
    lines: list[str] = []
    while line := text.readline(width):
        number += 1
        rest, missing = line, 0
        while not rest.endswith("\n") and (rest := text.readline(1 << 20)):
            missing += len(rest.removesuffix("\n"))
        if number < first:
            continue
        line = line.removesuffix("\n") + (
            f" [… truncated: {missing:,} more characters on this line]" if missing else ""
        )
        room -= len(line) + 1
        if len(lines) == arguments.limit or room < 0:
            lines.append(f"[Lines {first}-{number - 1}{of_all}. There is more: continue with offset={number}.]")
            return _Reading(ToolOutput("\n".join(lines)), lines=range(first, number), to_the_end=False)
        lines.append(line)
    if number and not lines:
        raise Refused(f"The file has only {number} lines; offset {first} is past its end.")
    return _Reading(ToolOutput("\n".join(lines) if lines else "[The file is empty.]"), lines=range(first, number + 1))


READ_FILE = tool("read_file", "Read a text file, or view an image.", Read, _prepare, parallel=True)
