"""What the MCP library has answered to leaders' opening requests. A stored format, and only a cache."""

import functools
import json
import logging
import os
import stat
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from neta import __version__
from neta.acp.peer import Json, as_object
from neta.base.files import write_private
from neta.base.home import neta_home
from neta.settings.trust import digest

FORMAT = 1
ANSWERS_KEPT = 32
FILE_LIMIT = 2 << 20
_AUTHORS = ("mcp", "mcp_types", "pydantic", "neta.hub.mcp_server", "neta.hub.mcp_opening", "neta.hub.schemas")
_TOOLS = Path(__file__).with_name("operations")


@functools.cache
def installation() -> str:
    """Differs once any code that words an answer has been replaced, even by the same version."""
    origins = [spec.origin for name in _AUTHORS if (spec := find_spec(name)) and spec.origin]
    origins += sorted(map(str, _TOOLS.glob("*.py")))
    files = [(found.st_ino, found.st_size, found.st_ctime_ns) for found in map(os.stat, origins)]
    return digest([__version__, origins, files])[:16]


def has_answers() -> bool:
    return any(key.startswith(installation()) for key in _read())


def recall(question: str) -> Json | None:
    """`question` is a digest of all else that the answer depends on."""
    key = installation() + question
    entry = as_object(_read().get(key))
    return entry.get("answer") if entry.get("digest") == digest([key, entry.get("answer")]) else None


def keep(question: str, answer: Json) -> None:
    """Of two hubs that write at once, one loses its entry until its next start."""
    if recall(question) == answer:
        return
    key = installation() + question
    entries = [pair for pair in _read().items() if pair[0] != key]
    entries.append((key, {"answer": answer, "digest": digest([key, answer])}))
    try:
        write_private(_file(), json.dumps({"format": FORMAT, "answers": dict(entries[-ANSWERS_KEPT:])}))
    except OSError as error:
        logging.error("cannot write %s, so the next start is slower: %s", _file(), error)


def _file() -> Path:
    return neta_home() / "cache/mcp-answers.json"


def _read() -> Json:
    """Nothing, unless the file is whole, of this format, and only this user could have written it."""
    with suppress(OSError, ValueError, RecursionError):
        found = _file().lstat()
        if stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o022:
            document = as_object(json.loads(_file().read_bytes())) if found.st_size <= FILE_LIMIT else {}
            return as_object(document.get("answers")) if document.get("format") == FORMAT else {}
    return {}
