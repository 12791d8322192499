"""read_file."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import anyio

from neta.base.errors import Refused
from neta.neo.base.actions import Action, ToolOutput
from neta.neo.base.messages import Image
from neta.neo.base.schema import about
from neta.neo.tools.base import tool
from neta.neo.tools.context import ToolContext
from neta.neo.tools.textfile import SNIFF_BYTES, require_file, sniff

IMAGE_LIMIT = 20_000_000  # what is over a provider's limits is scaled before it is sent
LINE_LIMIT = 4000
_SIGNATURES = ((b"\x89PNG\r\n", "png"), (b"\xff\xd8\xff", "jpeg"), (b"GIF87a", "gif"), (b"GIF89a", "gif"))


@dataclass
class Read:
    path: str
    offset: Annotated[int, about("First line, from 1", least=0)] = 1
    limit: Annotated[int, about("Lines", least=1)] = 2000


def image_type(head: bytes) -> str | None:
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{name}" for signature, name in _SIGNATURES if head.startswith(signature)), None)


def _prepare(arguments: Read, context: ToolContext) -> Action:
    path = context.workspace.resolve(arguments.path)
    shown = context.workspace.shown(path)

    async def run() -> ToolOutput:
        room = context.result_limit - 200
        return await anyio.to_thread.run_sync(_read, path, shown, arguments, room, abandon_on_cancel=True)

    return Action(f"read_file {shown}", run, "none", "read", path)


def _read(path: Path, shown: str, arguments: Read, room: int) -> ToolOutput:
    size = require_file(path, shown)
    with path.open("rb") as file:
        head = file.read(SNIFF_BYTES)
        if media_type := image_type(head):
            if size > IMAGE_LIMIT:
                raise Refused(f"{shown} is over the {IMAGE_LIMIT:,} bytes that an image may have. Scale it down.")
            return ToolOutput(
                f"{shown} is an image.", images=[Image(media_type, base64.b64encode(head + file.read()).decode())]
            )
        encoding = sniff(head)
        if encoding is None:
            raise Refused(f"{shown} is a binary file of {size:,} bytes, and cannot be shown as text.")
        file.seek(len(encoding.mark))
        return ToolOutput(_page(io.TextIOWrapper(file, encoding.name, "replace"), arguments, room))


def _page(text: io.TextIOBase, arguments: Read, room: int) -> str:
    first, number, width = max(arguments.offset, 1), 0, min(LINE_LIMIT, room // 2)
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
            return "\n".join([*lines, f"[Lines {first}-{number - 1}. There is more: continue with offset={number}.]"])
        lines.append(line)
    if number and not lines:
        raise Refused(f"The file has only {number} lines; offset {first} is past its end.")
    return "\n".join(lines) if lines else "[The file is empty.]"


READ_FILE = tool("read_file", "Read a text file, or view an image.", Read, _prepare, parallel=True)
