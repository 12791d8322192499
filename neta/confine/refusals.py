"""Refuses a file tool what the bounds forbid, and finds in a command's output what the kernel refused."""

import os
import re
from collections.abc import Iterator, Sequence

from neta.confine.bounds import ADVICE, Bounds
from neta.confine.notes import leave_note

OUTSIDE = "refused, as outside its bounds (the user can allow a path in writers.writable)"
_OUTPUT_READ = 100_000  # at each end
_LINES = 200

# The last is how Node reports a folder that it could not make.
_READ_ONLY = r"read-only file system|resource busy|\bEROFS\b|\bEBUSY\b|\bENOENT\b.*, mkdir '"
_DENIED = r"permission denied|operation not permitted|\bEACCES\b|\bEPERM\b"
_ERROR = re.compile(f"{_READ_ONLY}|{_DENIED}", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']+)'|"([^"]+)"|\u2018([^\u2019]+)\u2019|`([^`']+)[`'])""")
_BARE = re.compile(r"""(?<![^\s=(])(?:/|\.\./|~/)[^\s:,'"`)]+""")
_PROGRAM = re.compile(r"^\S+: (?:line )?(?:\d+: )?(?=.*: )")
_MOVES = re.compile(r"""(?:\bcd|\bpushd| -C) +("[^"]+"|'[^']+'|[^\s;&|)]+)""")


def act(bounds: Bounds, path: str, writing: bool) -> str:
    """Names where a link leads, if that is what the user would have to allow."""
    target = os.path.realpath(path)
    return f"{'writing' if writing else 'reading'} {path if bounds.access(target) == 'write' else target}"


def refuse(bounds: Bounds, path: str, writing: bool) -> str | None:
    """For a file tool: what to tell the model, if it may not. The host learns of it too."""
    if not bounds.forbids(path, writing):
        return None
    leave_note(os.environ.get("NETA_SCRATCH"), OUTSIDE, refused := act(bounds, path, writing))
    return f"Denied by neta: {advice([refused])}"


def advice(acts: Sequence[str]) -> str:
    return f"{' and '.join(acts[:5])} {'is' if len(acts) == 1 else 'are'} outside your bounds. {ADVICE}"


def names_a_refusal(output: str) -> bool:
    return bool(_ERROR.search(output))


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
            yield act(bounds, path, writing=bool(of_a_write and by_mounts))
        elif of_a_write and bounds.forbids(path, writing=True) and os.access(_nearest(path), os.W_OK):
            yield act(bounds, path, writing=True)


def _nearest(path: str) -> str:
    return path if os.path.exists(path) else _nearest(os.path.dirname(path))
