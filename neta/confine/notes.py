"""Remarks for a writer's report. They are in a file, so that a hook can add one and a crash loses none."""

import json
import os
from contextlib import suppress

from neta.base.text import one_line

NOTES = ".notes"  # in the writer's scratch folder
_READ = 4 << 20
Folder = os.PathLike[str] | str


def leave_note(scratch: Folder | None, heading: str, item: str) -> None:
    if scratch:
        with suppress(OSError), open(os.path.join(scratch, NOTES), "a") as notes:  # a refusal stands without it
            notes.write(json.dumps([heading, item]) + "\n")


def note_refused_call(scratch: Folder | None, call: str, reason: str) -> None:
    leave_note(scratch, "refused", f"{one_line(call, 120)} ({reason})")


def read_notes(scratch: Folder) -> dict[str, list[str]]:
    """The items under each heading, once each, and safe to show."""
    file = os.path.join(scratch, NOTES)
    notes: dict[str, dict[str, None]] = {}
    if os.path.isfile(file):
        with open(file, "rb") as lines:
            for line in lines.read(_READ).splitlines():
                with suppress(ValueError, TypeError):  # cut short by a full disk
                    heading, item = (one_line(str(part), 300) for part in json.loads(line))
                    notes.setdefault(heading, {})[item] = None
    return {heading: list(items) for heading, items in notes.items()}
