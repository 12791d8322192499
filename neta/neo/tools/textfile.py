"""Reads and replaces a file so that every byte which was not meant to change stays."""

import json
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from neta.base.errors import Refused

EDIT_LIMIT = 16 << 20
SNIFF_BYTES = 1 << 16
_ILLEGIBLE = re.compile("[\0-\x08\x0e-\x1f\ufffd]")
_NOT_ASCII = re.compile("[^\0-\x7f]+")
# Western words are mostly ASCII, and Windows-1252 leaves five bytes unused.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,}+(?![A-Za-z])|[\x81\x8d\x8f\x90\x9d]")


class Encoding(Struct):
    name: str = "utf-8"
    mark: bytes = b""
    sure: bool = True

    @property
    def errors(self) -> str:
        """The handler that carries undecodable bytes through unchanged."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        try:
            return data[len(self.mark) :].decode(self.name, self.errors)
        except UnicodeDecodeError as error:
            raise Refused(f"The file starts as {self.name} but is not valid {self.name}; it was left alone.") from error

    def require_unmixed(self, old: str, new: str) -> None:
        """In an encoding that is only a guess, what is not ASCII can be kept, but not added."""
        if not self.sure and (added := set(_NOT_ASCII.findall(new)) - set(_NOT_ASCII.findall(old))):
            raise Refused(
                f"The file is in neither UTF-8 nor Windows-1252, so writing {min(added)[:20]!r} would mix two "
                "encodings. Keep to ASCII, or convert the file first (iconv) if the user agrees."
            )

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.name, self.errors)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise Refused(
                f"The file is in {self.name}, which cannot hold {character!r}. Escape it or convert the file."
            ) from error


def sniff(data: bytes) -> Encoding | None:
    """None for a binary file."""
    # An edit writes back the mark and the byte order. UTF-32's little-endian mark begins with UTF-16's.
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"):
        if data.startswith(mark := "\ufeff".encode(name)):
            return Encoding(name, mark)
    head, name = data[:SNIFF_BYTES], json.detect_encoding(data)
    if name != "utf-8":
        return None if _ILLEGIBLE.search(head.decode(name, "replace").removesuffix("\ufffd")) else Encoding(name)
    if b"\0" in head:
        return None
    valid = data.decode("utf-8", "ignore")
    strays, sequences = len(data) - len(valid.encode()), len(valid) - len(valid.encode("ascii", "ignore"))
    if sequences or not strays:  # so that a stray byte does not change how an edit is written
        return Encoding(sure=strays <= sequences)
    return Encoding("cp1252", sure=not _NOT_WESTERN.search(data))


def require_file(path: Path, shown: str) -> int:
    """Its size. Opening a pipe or a device could block for ever."""
    try:
        status = path.stat()
    except FileNotFoundError as error:
        raise Refused(f"{shown} does not exist. Check the path.") from error
    if not stat.S_ISREG(status.st_mode):
        raise Refused(f"{shown} is a folder." if stat.S_ISDIR(status.st_mode) else f"{shown} is not an ordinary file.")
    return status.st_size


def read_whole(path: Path, shown: str) -> bytes:
    if require_file(path, shown) > EDIT_LIMIT:
        raise Refused(f"{shown} is over the {EDIT_LIMIT >> 20} MB that can be edited. Use the shell.")
    return path.read_bytes()


def line_end(text: str) -> str | None:
    """The commonest one, if the text has any."""
    both = text.count("\r\n")
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": text.count("\r") - both}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def replace(path: Path, before: bytes | None, after: bytes | None, mode: int = 0o666) -> None:
    """`path` is a real path, so symbolic links to it stay. Refuses if the file no longer holds `before`.

    None stands for no file, and `mode` is for a new one.
    """
    status = path.stat() if os.path.lexists(path) else None
    if os.path.realpath(path) != str(path) or (path.read_bytes() if status else None) != before:
        raise Refused("The file changed while this edit waited, so nothing was written. Read it again.")
    if status and not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise Refused("The file is marked read-only, so nothing was written.")
    if after is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".neo-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if status else mode), "wb") as file:
            file.write(after)
        if status and status.st_nlink > 1:
            # A rename would part the file from its hard links. The draft has shown that the disk has room.
            draft.unlink()
            with path.open("r+b") as file:
                file.write(after)
                file.truncate()
            return
        if status:
            with suppress(PermissionError):  # only root may give a file away
                os.chown(draft, status.st_uid, status.st_gid)
            draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
