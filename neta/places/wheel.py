"""Packs this very installation as a wheel, since no index has neta."""

import base64
import csv
import hashlib
import io
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from neta import __version__
from neta.base.errors import Refused
from neta.settings.prompts import SHIPPED, TOP

WHEEL_NAME = f"neta-{__version__}-py3-none-any.whl"
_INFO = f"neta-{__version__}.dist-info"
_FORMAT = "Wheel-Version: 1.0\nGenerator: neta\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack() -> bytes:
    files = {name: path.read_bytes() for name, path in _files()}
    # An editable installation's record has the version of the day on which it was made.
    about = re.sub(r"(?m)^Version: .*$", f"Version: {__version__}", _recorded("METADATA"), count=1)
    for name, text in {"METADATA": about, "entry_points.txt": _recorded("entry_points.txt"), "WHEEL": _FORMAT}.items():
        files[f"{_INFO}/{name}"] = text.encode()
    record = io.StringIO()
    rows = [(name, f"sha256={_digest(content)}", len(content)) for name, content in files.items()]
    csv.writer(record).writerows([*rows, (f"{_INFO}/RECORD", "", "")])
    files[f"{_INFO}/RECORD"] = record.getvalue().encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return packed.getvalue()


def _files() -> Iterator[tuple[str, Path]]:
    for prefix, folder in (("neta", SHIPPED), ("neta/roles", TOP / "roles"), ("neta/flavors", TOP / "flavors")):
        for path in sorted(folder.rglob("*")):
            inside = path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in inside.parts):
                yield f"{prefix}/{inside}", path


def _recorded(name: str) -> str:
    texts = (distribution.read_text(name) for distribution in metadata.distributions(name="neta"))
    if text := next(filter(None, texts), None):
        return text
    raise Refused("This neta was not installed as a package, so its dependencies are unknown. Install it with pip.")


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
