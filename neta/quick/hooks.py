"""`neta hook NAME`: what the agents' own hooks and plugins run. Input is JSON on stdin."""

import json
import os
import sys
from contextlib import suppress

from neta.base.errors import Refused
from neta.quick.wire import Unreachable, call, call_across_restarts

WAKE = 2  # the exit code that makes an agent start a turn with our stderr


def main(arguments: list[str]) -> int:
    name, path = " ".join(arguments), os.environ.get("NETA_SOCKET")
    if not path:
        raise Refused("`neta hook` is run by an agent inside a session, not by hand.")
    match name:
        case "conversation" | "prompted":
            call(path, "conversation", {"id": _event().get("session_id"), "prompted": name == "prompted"})
        case "notices":
            event = _event().get("hook_event_name")
            if notices := call(path, "notices")["text"]:
                print(json.dumps({"hookSpecificOutput": {"hookEventName": event, "additionalContext": notices}}))
        case "idle":
            call(path, "idle")
        case "wake":
            with suppress(Unreachable):
                if news := call_across_restarts(path, "wake")["text"]:
                    print(news, file=sys.stderr)
                    return WAKE
        case _:
            raise Refused(f"There is no hook '{name}'. Quit the leader, then reopen the session with `neta resume`.")
    return 0


def _event() -> dict[str, object]:
    try:
        return dict(json.loads(sys.stdin.buffer.read() or b"{}"))
    except (ValueError, TypeError) as error:
        raise Refused("A hook's input must be one JSON object.") from error
