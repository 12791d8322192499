"""Reads text as people save it, and writes private files whole or not at all."""

import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neta.base.errors import Refused

TEXT_LIMIT = 1 << 20


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 with or without a byte order mark, else Windows-1252. Line ends become newlines."""
    return _text_of(data).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _text_of(data: bytes) -> str:
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252", "latin-1"]
    if encodings[0] == "utf-8":
        with suppress(UnicodeDecodeError):
            return data.decode()  # nearly every file, and the library is slow to import
    from charset_normalizer import from_bytes

    # With nothing to sample, it takes the first of these that is valid. Its statistics misread short texts.
    return str(from_bytes(data, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False).best())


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


def write_private(path: Path, content: str | bytes | Iterable[str], mode: int = 0o600) -> Path:
    """Replace a file in one step, so that a crash or a full disk leaves the old content whole."""
    private_folder(path.parent)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            for piece in [content] if isinstance(content, str | bytes) else content:
                file.write(piece.encode("utf-8", "surrogateescape") if isinstance(piece, str) else piece)
        draft.replace(path)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    return path


@contextmanager
def writing(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(f"Cannot write {file}: {error.strerror}. Mend that and try again.") from error
