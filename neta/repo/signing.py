"""How the user signs commits, and the variable that gives a confined writer's git another signing program."""

import os
from collections.abc import Mapping

from neta.repo.git import Git

# For each format: its usual program, and the keys that name another.
_PROGRAMS = {"openpgp": ("gpg", "gpg.program", "gpg.openpgp.program"), "ssh": ("ssh-keygen", "gpg.ssh.program")}


def signing_program(git: Git) -> tuple[str, str] | None:
    """(format, program), if the user signs at all."""
    pattern = r"^(gpg\..*|user\.signingkey|(commit|tag)\.gpgsign)$"
    entries = [entry.partition("\n") for entry in git.records("config", "-z", "--get-regexp", pattern, ok=(0, 1))]
    kind = next((value for key, _, value in reversed(entries) if key == "gpg.format"), "openpgp")
    if not entries or kind not in _PROGRAMS:
        return None
    usual, *keys = _PROGRAMS[kind]
    return kind, os.path.expanduser(next((value for key, _, value in reversed(entries) if key in keys), usual))


def signing_with(kind: str, program: str, env: Mapping[str, str]) -> dict[str, str]:
    """As `git -c` passes it on. Some agents drop variables with KEY in the name, which would break GIT_CONFIG_COUNT."""
    setting = f"gpg.{kind}.program={program}".replace("'", "'\\''")
    return {"GIT_CONFIG_PARAMETERS": f"{env.get('GIT_CONFIG_PARAMETERS', '')} '{setting}'".lstrip()}
