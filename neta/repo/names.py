"""File names as text that is safe to store and show. An odd name is quoted the way git quotes it."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath


def shown(path: str) -> str:
    return path if path.isprintable() and not path.startswith('"') else quoted(path)


def quoted(path: str) -> str:
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else _octal(c) for c in path) + '"'


def real(name: str) -> str:
    """The inverse of `shown`."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), os.fsencode(name[1:-1])))


def listing(items: Iterable[object], limit: int = 12) -> str:
    """In the order given. They are safe to show already."""
    names = list(map(str, items))
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def folders_above(path: str) -> list[str]:
    """For a/b/c: a, then a/b."""
    return [path[: slash.start()] for slash in re.finditer("/(?=.)", path, re.DOTALL)]


def is_under(path: str, tops: Iterable[str]) -> bool:
    return any(PurePosixPath(path).is_relative_to(top) for top in tops)


def nul_separated(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\0" for line in lines))


def _octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
