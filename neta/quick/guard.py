"""`neta guard`: the PreToolUse hook that keeps a leader or a reader from writing. It runs before every tool call."""

import atexit
import gc
import json
import os
import sys

ALLOW, DENY = 0, 2
INPUT_LIMIT = 16 << 20

_SHELL_TOOLS = ("Bash", "Monitor")
_EDIT_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_GARBLED = "the hook's input is not a tool call in JSON"

_LEADER_ADVICE = "You lead and do not write: delegate this to a writer with neta_delegate."
_READER_ADVICE = (
    "You are read-only: report what should change, and the leader will delegate it to a writer. "
    "To build or test, use `neta try -- CMD` or neta_try."
)


def main(arguments: list[str]) -> int:
    if arguments or sys.stdin is None or sys.stdin.isatty():
        print("Usage: neta guard < CALL.json\nA PreToolUse hook: exit 0 allows the call, 2 denies it.", file=sys.stderr)
        return ALLOW if arguments in (["--help"], ["-h"]) else DENY
    atexit.register(gc.freeze)  # collecting garbage on the way out would take a tenth of the run
    try:
        reason = _objection(sys.stdin.buffer.read(INPUT_LIMIT))
    except Exception as error:  # any exit status but 2 would let the call through
        reason = f"the guard failed ({error!r})"
    if reason is None:
        return ALLOW
    advice = _READER_ADVICE if os.environ.get("NETA_WORKER_ID") else _LEADER_ADVICE
    print(f"Denied by neta: {reason}. {advice}", file=sys.stderr)
    return DENY


def _objection(data: bytes) -> str | None:
    try:
        call = json.loads(data)
    except (ValueError, RecursionError):
        return _GARBLED
    if not isinstance(call, dict) or not isinstance(tool := call.get("tool_name"), str):
        return _GARBLED
    if tool not in (*_SHELL_TOOLS, *_EDIT_TOOLS):
        return None
    fields, cwd = call.get("tool_input"), call.get("cwd") or os.getcwd()
    if not isinstance(fields, dict) or not isinstance(cwd, str):
        return _GARBLED
    if tool in _EDIT_TOOLS:
        path = fields.get("notebook_path" if tool == "NotebookEdit" else "file_path")
        return None if isinstance(path, str) and _is_own_note(path, cwd) else f"{tool} changes a file"
    if not isinstance(command := fields.get("command"), str):
        return f"the {tool} call has no command to check"

    from neta.confine.guard import objection

    scratch = os.environ.get("NETA_SCRATCH")
    return objection(command, cwd, [scratch] if scratch else [])


def _is_own_note(path: str, cwd: str) -> bool:
    """Whether this is one of the CLI's own plan or memory files, and no part of the repository."""
    from pathlib import Path

    from neta.repo.layout import find_layout

    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().resolve()
    file = Path(cwd, os.path.expanduser(path)).resolve()
    parts = file.relative_to(home).parts if file.is_relative_to(home) else ()
    is_note = parts[:-1][:1] == ("plans",) or parts[:-1][:3:2] == ("projects", "memory")
    # The shell's folder may have wandered; the project's has not.
    layout = find_layout(Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd))
    return is_note and not (layout.git_dir and any(map(file.is_relative_to, layout.protected)))
