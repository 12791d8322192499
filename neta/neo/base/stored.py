"""Small versioned JSON records, which a crash or a power cut leaves whole."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from neta.base.errors import Refused
from neta.base.files import read_text, write_private, writing

RECORD_LIMIT = 64 << 20


class Stored(BaseModel):
    version: int = 1


Record = TypeVar("Record", bound=Stored)


class TooNew(Refused):
    pass


def parse_record(kind: type[Record], text: str | bytes, source: Path) -> Record:
    try:
        document = json.loads(text)
        version = document["version"]
        if version > kind.model_fields["version"].default:
            raise TooNew(f"{source} is in format {version}, from a newer Neo. Upgrade neta to open it.")
        return kind.model_validate(document)
    except (ValidationError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise Refused(f"{source} is damaged or is not Neo's, and was left as it is. Move it away.") from error


def load_record(kind: type[Record], file: Path) -> Record | None:
    return parse_record(kind, read_text(file, RECORD_LIMIT), file) if os.path.lexists(file) else None


def save_record(record: Stored, file: Path) -> None:
    write_durably(file, json.dumps(record.model_dump(mode="json"), indent=1) + "\n")


def write_durably(file: Path, content: str | bytes) -> None:
    """The caller holds a lease, so nobody else is writing this file."""
    with writing(file):
        draft = write_private(file.with_name(f".{file.name}.new"), content)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(file)
