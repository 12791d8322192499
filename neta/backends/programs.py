"""What the vendors' backends share: asking a program, refusing an argument, and writing a shell wrapper."""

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
from neta.base.errors import Refused
from neta.base.files import write_private

ASK_SECONDS = 30
DAY_SECONDS = 86400
WEEK_SECONDS = 7 * DAY_SECONDS
# Why a leader cannot take an argument.
ONE_CONVERSATION = "neta chooses the conversation. Reopen an earlier one with `neta resume ID`."
ELSEWHERE = "the leader must run here, in this directory. Leave it out."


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
def node_version(node: str) -> int | None:
    answer = ask([node, "--version"])
    found = answer and re.match(r"v(\d+)", answer.stdout)
    return int(found[1]) if found else None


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
