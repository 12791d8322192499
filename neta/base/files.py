"""Reads text as people save it, and writes private files whole or not at all."""

import codecs
import os
import stat
from contextlib import suppress
from pathlib import Path

from neta.base.errors import Refused

TEXT_LIMIT = 1 << 20

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 with or without a byte order mark, else Windows-1252. Line ends become newlines."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    even, odd = data[0:400:2].count(0), data[1:400:2].count(0)
    # Unmarked UTF-16 has a zero beside each ASCII character; a stray one or two in UTF-8 are not that.
    if encoding == "utf-8" and len(data) % 2 == 0 and abs(even - odd) * 5 > min(len(data), 400):
        encoding = "utf-16-be" if even > odd else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252" if encoding == "utf-8" else encoding, "replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = TEXT_LIMIT) -> str:
    """The text of a file that a person wrote, refused if it is no ordinary file or is over `limit` bytes."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Refused(f"{path} is not an ordinary file. Replace it with one, or remove it.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    if len(data) > limit:
        raise Refused(f"{path} is over the limit of {limit:,} bytes. Shorten it.")
    return decode(data)


def private_folder(path: Path) -> Path:
    """Create a folder, and its missing parents, for this user alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, content: str | bytes, mode: int = 0o600) -> Path:
    """Replace a file in one step, so that a crash or a full disk leaves the old content whole."""
    private_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    return path
