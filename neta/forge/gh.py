"""The one way to run `gh`. Each of its failures gets a cause and a cure."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.base.text import encodable, one_line
from neta.base.tokens import with_tokens
from neta.repo.git import REDIRECTING_VARIABLES

SECONDS = 120
RATE_LIMIT_PAUSE = 60
_NEEDS_LOGIN = 4  # gh's exit code
_CARRIED = re.compile(r"GH_.*|GITHUB_(ENTERPRISE_)?TOKEN|PATH|SSH_AUTH_SOCK|(?i:(https?|all|no)_proxy)")
_FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG")
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1", "GH_PAGER": "cat"}
NO_CONNECTION = re.compile(
    r"error connecting|dial tcp|connection (refused|reset|timed out|closed)|could not resolve host|failed to connect"
    r"|i/o timeout|TLS handshake|\bEOF\b|network is unreachable|(HTTP|error:) 5\d\d",
    re.IGNORECASE,
)


class ForgeAway(Refused):
    """It may well work later."""

    pause: float = 0


class RateLimited(ForgeAway):
    pause = RATE_LIMIT_PAUSE


class ForgeRefused(Refused):
    """The forge itself said no; the message quotes it."""


def carried(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that decide which `gh` runs, as whom and through what."""
    return {name: value for name, value in env.items() if _CARRIED.fullmatch(name)}


def environment(callers: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours, with what `carried` gave in a command of the user's in place of our own."""
    own = with_tokens(os.environ)
    dropped = {*REDIRECTING_VARIABLES, *(carried(own) if callers else ())}
    env = {name: value for name, value in own.items() if name not in dropped} | carried(callers or {})
    return {name: value for name, value in env.items() if name not in _FOR_A_TERMINAL}


@dataclass(frozen=True)
class Gh:
    directory: Path
    env: Mapping[str, str]

    def text(self, *arguments: str, stdin: str = "") -> str:
        if not (program := shutil.which("gh", path=self.env.get("PATH"))):
            raise Refused(
                "This needs gh, the GitHub CLI, which is not on PATH. Install it (https://cli.github.com), "
                "then run `gh auth login`."
            )
        try:
            done = subprocess.run(
                [program, *arguments],
                input=encodable(stdin).encode(),
                capture_output=True,
                cwd=self.directory,
                env={**self.env, **_QUIET},
                timeout=SECONDS,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise ForgeAway(f"GitHub gave no answer to `gh {arguments[0]}` in {SECONDS} s. Try again.") from None
        if done.returncode:
            raise _failure(arguments, done.returncode, done.stderr.decode(errors="replace"))
        return done.stdout.decode(errors="replace")

    def json(self, *arguments: str, stdin: str = "") -> Any:
        output = self.text(*arguments, stdin=stdin)
        try:
            return json.loads(output)
        except ValueError:
            raise ForgeAway(f"`gh {arguments[0]}` printed no JSON, but: {one_line(output)}. Try again.") from None


def _failure(arguments: tuple[str, ...], code: int, errors: str) -> Refused:
    said = one_line(errors, 600) or f"exit status {code}"
    if re.search(r"rate limit|HTTP 429|submitted too quickly", errors, re.IGNORECASE):
        return RateLimited("GitHub's rate limit is used up. Try again later; `gh api rate_limit` says when it resets.")
    if re.search(r"no git remotes|none of the git remotes", errors):
        return Refused(
            "No remote of this repository is on a GitHub host that gh knows. Add one with `git remote add origin URL`, "
            "or log in to its host with `gh auth login --hostname HOST`."
        )
    if code == _NEEDS_LOGIN or re.search(r"HTTP 401|Bad credentials|no oauth token|gh auth login", errors):
        return Refused("gh is not logged in, or its token is no longer good. Run `gh auth login`, or set GH_TOKEN.")
    if NO_CONNECTION.search(errors):
        return ForgeAway(f"GitHub cannot be reached: {said}. Check the connection, then try again.")
    return ForgeRefused(f"`gh {' '.join(arguments[:2])}` failed: {said} (mend that, then try again)")
