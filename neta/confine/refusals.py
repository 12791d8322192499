"""Finds what a writer was refused: in its commands' output, and in the notes that its tools' checks leave."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from neta.base.text import one_line
from neta.confine.bounds import ADVICE, Bounds

NOTES = ".refusals"  # in the writer's scratch folder
OUTSIDE = "bounds: "  # begins the note of what the bounds refused
_NOTES_READ = 1 << 20
_OUTPUT_READ = 100_000  # at each end
_LINES = 200

_READ_ONLY = r"read-only file system|resource busy|\bEROFS\b|\bEBUSY\b"
_DENIED = r"permission denied|operation not permitted|\bEACCES\b|\bEPERM\b"
_ERROR = re.compile(f"{_READ_ONLY}|{_DENIED}", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']+)'|"([^"]+)"|\u2018([^\u2019]+)\u2019|`([^`']+)[`'])""")
_BARE = re.compile(r"""(?<![^\s=(])(?:/|\.\./|~/)[^\s:,'"`)]+""")
_PROGRAM = re.compile(r"^\S+: (?:line )?(?:\d+: )?(?=.*: )")
_MOVES = re.compile(r"""(?:\bcd|\bpushd| -C) +("[^"]+"|'[^']+'|[^\s;&|)]+)""")


def act(path: str, writing: bool) -> str:
    return f"{'writing' if writing else 'reading'} {path}"


def refuse(bounds: Bounds, path: str, writing: bool) -> str | None:
    """For a file tool: what to tell the model, if it may not. The host learns of it too."""
    if not bounds.forbids(path, writing):
        return None
    leave_note(os.environ.get("NETA_SCRATCH"), OUTSIDE + act(path, writing))
    return f"Denied by neta: {advice([act(path, writing)])}"


def advice(acts: Sequence[str]) -> str:
    return f"{' and '.join(acts[:5])} {'is' if len(acts) == 1 else 'are'} outside your bounds. {ADVICE}"


def leave_note(scratch: os.PathLike[str] | str | None, refusal: str) -> None:
    """In a file, since a hook has no other way to the report, and so that a crash loses none."""
    if scratch:
        with suppress(OSError), open(os.path.join(scratch, NOTES), "a") as notes:  # the refusal stands without it
            notes.write(json.dumps(refusal) + "\n")


def note_call(scratch: os.PathLike[str] | str | None, call: str, reason: str) -> None:
    leave_note(scratch, f"{one_line(call, 120)} ({reason})")


def take_notes(scratch: os.PathLike[str]) -> list[str]:
    file, notes = os.path.join(scratch, NOTES), []
    if not os.path.isfile(file):
        return []
    with open(file, "rb") as lines:
        for line in lines.read(_NOTES_READ).splitlines():
            with suppress(ValueError):  # cut short by a full disk
                notes.append(str(json.loads(line)))
    os.unlink(file)
    return list(dict.fromkeys(notes))


def refused_in(output: str, command: str, directory: str, home: str, bounds: Bounds, by_mounts: bool) -> list[str]:
    """Only an error counts that names a path which the bounds close, and which the user's own rights do not."""
    ends = output if len(output) <= 2 * _OUTPUT_READ else f"{output[:_OUTPUT_READ]}\n{output[-_OUTPUT_READ:]}"
    lines = ends.splitlines()
    errors = [number for number, line in enumerate(lines) if _ERROR.search(line)][:_LINES]
    if not errors:
        return []

    def absolute(name: str, base: str) -> str:
        return os.path.normpath(os.path.join(base, re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", lambda _: home, name)))

    for moved in _MOVES.findall(command[:_OUTPUT_READ])[:1]:
        directory = absolute(moved.strip("\"'"), directory)
    found = []
    for number in errors:
        error = lines[number][:2000]
        # Rust's tools put the cause beneath the line that names the path.
        before = lines[max(number - 3, 0) : number] if "(os error" in error else []
        names = next(filter(None, (_names(line[:2000]) for line in (error, *reversed(before)))), [])
        found += list(_refusals([absolute(name, directory) for name in names], error, bounds, by_mounts))[-1:]
    return list(dict.fromkeys(found))


def _names(line: str) -> list[str]:
    """The paths in a message, less the program that it begins with."""
    message = _PROGRAM.sub("", line)
    names = ["".join(groups) for groups in _QUOTED.findall(message)]
    if not names:
        subject = re.sub(r"^(cannot|can't|could not) (create|open) ", "", message.rpartition(": ")[0])
        names = [subject] if message != line and " " not in subject else []
        names += _BARE.findall(message) or []
        names += [subject] if subject.startswith("/") and os.path.lexists(os.path.dirname(subject)) else []
    return [name for name in names if name and name.isprintable()]


def _refusals(paths: Sequence[str], error: str, bounds: Bounds, by_mounts: bool) -> Iterator[str]:
    of_a_write = re.search(_READ_ONLY if by_mounts else _DENIED, error, re.IGNORECASE)
    for path in paths:
        if bounds.forbids(path, writing=False) and os.access(path, os.R_OK):
            yield act(path, writing=bool(of_a_write and by_mounts))
        elif of_a_write and bounds.forbids(path, writing=True) and os.access(_nearest(path), os.W_OK):
            yield act(path, writing=True)


def _nearest(path: str) -> str:
    return path if os.path.exists(path) else _nearest(os.path.dirname(path))
