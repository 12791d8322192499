"""Keeps the `passes` of a prd.json true to what the host has verified. No other byte of the file changes."""

import re
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import decode
from neta.neo.ralph.plan import prd_plan
from neta.neo.tools.textfile import Encoding, read_whole, replace, sniff
from neta.settings.documents import parse_document

_FLAG = re.compile(r"""(?i:\bpasses)["']?\s*:\s*(true|false)\b""")


def flags_in(file: Path) -> dict[str, bool | None]:
    return _flags(read_whole(file, str(file)), file)


def set_passes(file: Path, key: str, value: bool) -> None:
    """Each flag in the text is tried until one changes this task alone, since a comment or a string may hold one."""
    before = read_whole(file, str(file))
    encoding, flags = sniff(before) or Encoding(), _flags(before, file)
    text, word = encoding.decode(before), str(value).lower()
    for flag in _FLAG.finditer(text):
        if flag[1] != word:
            after = encoding.encode(text[: flag.start(1)] + word + text[flag.end(1) :])
            if _flags(after, file) == flags | {key: value}:
                return replace(file, before, after)
    raise Refused('Its flag is not written as `"passes": true` or `false`.')


def _flags(content: bytes, file: Path) -> dict[str, bool | None]:
    return {task.key: task.passes for task in prd_plan(parse_document(decode(content), file), file).tasks}
