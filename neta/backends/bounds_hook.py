"""A PreToolUse hook that holds an agent's file tools to a writer's bounds. Its argument is the file with the rules."""

import json
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from neta.confine.bounds import Bounds
from neta.confine.refusals import refuse

_WRITING = ("write", "edit", "multiedit", "notebookedit", "patch", "apply_patch")
_PATH_FIELDS = ("file_path", "filePath", "notebook_path", "path")
_PATCH_FIELDS = ("command", "input", "patchText")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)$", re.MULTILINE)


def objection(bounds: Bounds, call: dict[str, Any]) -> str | None:
    tool, directory = call["tool_name"].lower(), call.get("cwd") or os.getcwd()
    paths = [os.path.join(directory, os.path.expanduser(name)) for name in _named(tool, call["tool_input"])]
    if refusal := next(filter(None, (refuse(bounds, path, tool in _WRITING) for path in paths)), None):
        return refusal
    if tool == "grep" and (hidden := [found for path in paths or [directory] for found in bounds.hidden_in(path)]):
        return (
            f"Denied by neta: this would search {hidden[0]}, which is hidden. Name a narrower path, or use the shell."
        )
    return None


def _named(tool: str, fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if isinstance(value, str) and key in _PATH_FIELDS:
            yield value
        elif isinstance(value, str) and key in _PATCH_FIELDS and tool.endswith("patch"):
            yield from map(str.strip, _PATCHED.findall(value))


def main(file: str) -> int:
    try:
        reason = objection(Bounds.load(file), json.loads(sys.stdin.buffer.read()))
    except Exception as error:  # any exit status but 2 would let the call through
        reason = f"Denied by neta: the call could not be checked ({error!r})."
    if reason:
        print(reason, file=sys.stderr)
    return 2 if reason else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
