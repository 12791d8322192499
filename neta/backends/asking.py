"""Which of an agent's calls wait for the person (`writers.ask`), and what the person is shown of one."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from neta.acp.calls import ToolCall, unified_diff
from neta.acp.peer import Json, as_object
from neta.backends.specs import WorkerSpec
from neta.base.text import folded
from neta.confine.denylist import denied_prefix

EDIT = "edit"  # the rule for an agent's edit tools, alone or before a path
SHOWN_LIMIT = 100_000
_EDITS = ("edit", "delete", "move")
_OLD_KEYS, _NEW_KEYS = ("oldstring", "oldtext", "before"), ("newstring", "newsource", "newtext", "after")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Asked:
    rule: str
    kind: Literal["command", "edit"]
    text: str  # the command, or the diff


def needs_person(call: ToolCall, spec: WorkerSpec) -> Asked | None:
    if call.kind in _EDITS:
        paths = [_from(spec.directory, path) for path in _paths(call)]
        rule = next((rule for rule in spec.ask if _covers(rule, paths)), None)
        return Asked(rule, "edit", _change(call, spec.directory) or "\n".join(paths) or call.title) if rule else None
    command = call.command or (call.title.strip("`") if call.kind == "execute" else "")
    rule = denied_prefix(command, spec.ask) if command else None
    return Asked(rule, "command", command) if rule else None


def call_in_hook(tool: str, given: Json) -> ToolCall:
    """What a vendor's hook was told, as the call that it would be over ACP."""
    if tool.lower() == "bash":
        return ToolCall("execute", tool, input=given)
    patch = given.get("patchText", given.get("command"))
    return ToolCall("edit", tool, input=given if patch is None else {"patch": patch})


def _from(directory: Path, path: str) -> str:
    whole = Path(os.path.realpath(directory / path.replace("\0", "?")))
    return str(whole.relative_to(directory.resolve()) if whole.is_relative_to(directory.resolve()) else whole)


def _covers(rule: str, paths: list[str]) -> bool:
    word, _, pattern = rule.strip().partition(" ")
    pattern = os.path.normpath(os.path.expanduser(pattern.strip()))
    if word != EDIT:
        return False
    # An edit that names no file may be of any.
    return pattern == "." or not paths or any(fnmatchcase(p, pattern) or fnmatchcase(p, f"{pattern}/*") for p in paths)


def _paths(call: ToolCall) -> list[str]:
    named = [value for key, value in call.input.items() if isinstance(value, str) and "path" in key.lower()]
    patched = _PATCHED.findall(str(call.input.get("patch", "")))
    return list(dict.fromkeys([*(str(diff.get("path")) for diff in call.diffs), *named, *patched]))


def _change(call: ToolCall, directory: Path) -> str:
    """The diff that the agent gives, or else the one that its arguments spell out."""
    given = {folded(key): value for key, value in call.input.items()}
    if isinstance(patch := given.get("patch"), str) and not call.diffs:
        return patch
    diffs = call.diffs or [_as_diff(as_object(edit), call, directory) for edit in _edits(given)]
    shown = []
    for diff in (diff for diff in diffs if diff.get("newText") is not None):
        path, old, new = _from(directory, str(diff.get("path"))), str(diff.get("oldText") or ""), str(diff["newText"])
        too_long = f"{path}: too long to show, at {len(new):,} characters in place of {len(old):,}"
        shown.append(too_long if max(len(old), len(new)) > SHOWN_LIMIT else unified_diff(path, old, new))
    return "\n".join(shown) + ("\n(wherever that text stands in the file)" if given.get("replaceall") else "")


def _edits(given: Json) -> list[object]:
    return list(given["edits"]) if isinstance(given.get("edits"), list) else [given]


def _as_diff(edit: Json, call: ToolCall, directory: Path) -> Json:
    path, edit = next(iter(_paths(call)), ""), {folded(key): value for key, value in edit.items()}
    if "content" not in edit:
        before, after = (next((edit[key] for key in keys if key in edit), None) for keys in (_OLD_KEYS, _NEW_KEYS))
        return {"path": path, "oldText": before, "newText": after}
    old = ""
    if os.path.isfile(directory / path) and os.access(directory / path, os.R_OK):
        with open(directory / path, encoding="utf-8", errors="replace") as replaced:
            old = replaced.read(SHOWN_LIMIT + 1)
    return {"path": path, "oldText": old, "newText": edit["content"]}
