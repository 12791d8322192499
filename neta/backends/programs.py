"""What the vendors' backends share: asking a program, finding a bridge, and writing a shell wrapper."""

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from neta.acp.peer import Json
from neta.backends.backend import Backend
from neta.base.errors import Refused
from neta.base.files import write_private

OLDEST_NODE = 22
ASK_SECONDS = 30


def ask(
    argv: Sequence[str], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str] | None:
    """None if the program could not be run, or did not answer."""
    try:
        return subprocess.run(
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=ASK_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


@functools.cache
def _node_version(node: str) -> int | None:
    answer = ask([node, "--version"])
    found = answer and re.match(r"v(\d+)", answer.stdout)
    return int(found[1]) if found else None


def bridge_fault(backend: Backend, bridge: str) -> str | None:
    """Why a bridge written for Node cannot run."""
    node = backend.which("node")
    version = node and _node_version(node)
    if not version or version < OLDEST_NODE:
        found = f"Node {version} is too old" if version else "Node was not found"
        return f"{found}: {backend.profile.title} workers need Node {OLDEST_NODE} or newer. Install it from nodejs.org."
    if not (backend.which(bridge) or backend.which("npx")):
        return f"Neither {bridge} nor npx was found. Install npm."
    return None


def bridge_command(backend: Backend, bridge: str, pinned_package: str) -> list[str]:
    if fault := bridge_fault(backend, bridge):
        raise Refused(fault)
    found = backend.which(bridge)
    return [found] if found else [backend.which("npx") or "npx", "--yes", pinned_package]


def json_variable(env: Mapping[str, str], name: str) -> Json:
    """A variable of the user's own that we are about to add to."""
    if not (text := env.get(name, "")).strip():
        return {}
    import json5

    with suppress(ValueError, RecursionError):
        if isinstance(content := json5.loads(text), dict):
            return content
    raise Refused(f"{name} does not hold one JSON object. Correct it, or unset it.")


def usual_shell(env: Mapping[str, str]) -> str:
    """The user's, if it speaks the language that the guard reads."""
    chosen = env.get("SHELL", "")
    known = Path(chosen).name in ("bash", "zsh") and os.access(chosen, os.X_OK)
    return chosen if known else shutil.which("bash") or "/bin/sh"


def write_script(path: Path, body: str) -> str:
    return str(write_private(path, f"#!/bin/sh\n{body}\n", 0o700))


def exec_line(argv: Sequence[str], rest: str = '"$@"') -> str:
    return f"exec {shlex.join(argv)} {rest}"


def refuse_arguments(title: str, arguments: Sequence[str], reasons: Mapping[str, str]) -> None:
    """`reasons`: for each flag that neta cannot pass on, why and what to do instead."""
    for argument in arguments:
        if reason := reasons.get(argument.partition("=")[0]):
            raise Refused(f"{title} cannot lead with {argument.partition('=')[0]}: {reason}")
