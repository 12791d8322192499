"""What Codex's hooks run where `neta hook` will not do. The event is JSON on stdin."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.quick.wire import call

# A resumed conversation still holds the text of its earlier runs.
_PREFACE = "These are neta's instructions. They replace any earlier ones from neta in this conversation.\n\n"


def _is_main(event: dict[str, Any]) -> bool:
    """A review runs as a subagent, and a side chat is attached to the conversation that the person will go back to."""
    if event.get("agent_id") or not event.get("transcript_path"):
        return False
    try:
        with open(event["transcript_path"], "rb") as transcript:
            return not json.loads(transcript.readline())["payload"].get("attached_thread")
    except (OSError, ValueError, KeyError):  # not written yet, or in a later format
        return True


def _confine(event: dict[str, Any], shell: str) -> None:
    """Stands in for Codex's own sandbox."""
    command = shlex.join([shell, "-c", event["tool_input"]["command"]])
    answer = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": command}}
    print(json.dumps({"hookSpecificOutput": answer}))


def main(arguments: list[str]) -> int:
    event = json.loads(sys.stdin.buffer.read())
    match arguments:
        case ["instruct", file]:
            sys.stdout.buffer.write(_PREFACE.encode() + Path(file).read_bytes())
        case ["prompted"]:
            if _is_main(event):
                call(os.environ["NETA_SOCKET"], "conversation", {"id": event["session_id"], "prompted": True})
        case ["confine", shell]:
            _confine(event, shell)
        case ["refuse-patch"]:
            print("Denied by neta: you are read-only, and a patch changes files. That is for a writer", file=sys.stderr)
            return 2
        case _:
            raise Refused("neta was upgraded. Quit the leader, then reopen the session with `neta resume`.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except Refused as refusal:
        sys.exit(f"neta: {refusal}")
