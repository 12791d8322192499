"""Makes folders read-only for a command, or keeps it within bounds, with whatever help the kernel gives."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neta.confine.bounds import Bounds

Kind = Literal["bubblewrap", "landlock", "sandbox-exec", "none"]

_STARTER = Path(__file__).resolve().with_name("landlock_starter.py")
_BOUNDS_STARTER = _STARTER.with_name("bounds_starter.py")
_PROBE_SECONDS = 5
# No setuid program starts under Seatbelt, and there `ps` is one. It can write nothing.
_SETUID_PS = '(allow process-exec (literal "/bin/ps") (with no-sandbox))'


@dataclass(frozen=True)
class Sandbox:
    kind: Kind
    program: str = ""  # the absolute path of what applies it

    @property
    def enforced(self) -> bool:
        return self.kind != "none"

    def wrap(self, argv: Sequence[str], protected: Sequence[Path], writable: Sequence[Path] = ()) -> list[str]:
        """A command line that runs `argv` with `protected` read-only, but for the `writable` folders inside them.

        It ends with `argv`, so more arguments may follow. If the rules cannot be applied, it fails and runs nothing.
        """
        rules = _rules(protected, writable)
        match self.kind:
            case "bubblewrap":
                # A read-only bind takes devices away, and an exception must bring them back.
                binds = [("--dev-bind-try" if opened else "--ro-bind", path, path) for path, opened in rules]
                mounts = [word for bind in binds for word in bind]
                return [self.program, "--dev-bind", "/", "/", *mounts, "--cap-drop", "ALL", "--", *argv]
            case "landlock":
                paths = [word for path, opened in rules for word in ("--write" if opened else "--protect", path)]
                return [self.program, "-I", "-S", str(_STARTER), *paths, "--", *argv]
            case "sandbox-exec":
                return [self.program, *_seatbelt(rules), "--", *argv]
            case "none":
                return list(argv)

    def bound(self, argv: Sequence[str], bounds: Bounds) -> list[str]:
        """Like `wrap`, but for a writer: nothing can be written except where `bounds` allows it."""
        if self.kind == "none":
            return list(argv)
        if self.kind == "sandbox-exec":
            return [self.program, *_seatbelt_bounds(bounds), "--", *argv]
        mechanism = "landlock" if self.kind == "landlock" else _with_age(self.program)
        rules = [word for rule in bounds.rules for word in (rule.access + ("" if rule.firm else "?"), rule.path)]
        return [sys.executable, "-I", "-S", str(_BOUNDS_STARTER), mechanism, *rules, "--", *argv]


@functools.cache
def detect() -> Sandbox:
    """The best sandbox that really holds on this machine."""
    return next((sandbox for sandbox in _candidates() if _holds(sandbox)), Sandbox("none"))


@functools.cache
def nestable() -> Sandbox:
    """One that also starts inside another program's sandbox."""
    landlock = Sandbox("landlock", sys.executable)
    return landlock if sys.platform == "linux" and _holds(landlock) else Sandbox("none")


@functools.cache
def _with_age(bwrap: str) -> str:
    """Before 0.5 it could not give a mount a mode."""
    usage = subprocess.run([bwrap, "--help"], stdin=subprocess.DEVNULL, capture_output=True).stdout
    return bwrap if b"--perms" in usage else f"old:{bwrap}"


def _candidates() -> Iterator[Sandbox]:
    if sys.platform == "darwin":
        yield Sandbox("sandbox-exec", "/usr/bin/sandbox-exec")
    else:
        if bwrap := shutil.which("bwrap"):
            yield Sandbox("bubblewrap", os.path.abspath(bwrap))
        yield Sandbox("landlock", sys.executable)


def _holds(sandbox: Sandbox) -> bool:
    """Whether a command runs and its write is refused. /dev/null is the one file that anyone can always write."""
    argv = sandbox.wrap(["/bin/sh", "-c", "(: >/dev/null) || echo held"], [Path("/dev")])
    try:
        done = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.stdout == b"held\n"


def _rules(protected: Sequence[Path], writable: Sequence[Path]) -> list[tuple[str, bool]]:
    """Real paths, each with whether it may be written; outer ones come first, so that an inner one overrides them."""
    closed = {path.resolve() for path in protected}
    wanted = {path.resolve() for path in (*writable, Path("/dev"))}
    opened = {path for path in wanted - closed if not closed.isdisjoint(path.parents)}
    return [(str(path), path in opened) for path in sorted(closed | opened)]


def _seatbelt(rules: Sequence[tuple[str, bool]]) -> list[str]:
    return _profile([(path, "allow file-write*" if opened else "deny file-write*") for path, opened in rules])


def _seatbelt_bounds(bounds: Bounds) -> list[str]:
    verdicts = {
        "write": "allow file-write* file-read-data",
        "read": "deny file-write*",
        "none": "deny file-write* file-read-data",
    }
    return _profile([(rule.path, verdicts[rule.access]) for rule in bounds.rules])


def _profile(verdicts: Sequence[tuple[str, str]]) -> list[str]:
    """Paths go in as parameters, so that none needs quoting. The last rule that matches wins."""
    profile, parameters = f"(version 1)(allow default){_SETUID_PS}", []
    for number, (path, verdict) in enumerate(verdicts):
        profile += f'({verdict} (subpath (param "PATH{number}")))'
        parameters += ["-D", f"PATH{number}={path}"]
    return [*parameters, "-p", profile]
