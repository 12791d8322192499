"""`neta hook NAME`: what the agents' own hooks and plugins run. Input is JSON on stdin."""

import json
import os
import sys
from contextlib import suppress

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.quick.wire import Unreachable, call, call_across_restarts

WAKE = 2  # the exit code that makes an agent start a turn with our stderr
OUTPUT_SENT = 100_000
DENY = 2  # and, before a call, show the model our stderr instead


def main(arguments: list[str]) -> int:
    name, path = " ".join(arguments), os.environ.get("NETA_SOCKET")
    if not path:
        raise Refused("`neta hook` is run by an agent inside a session, not by hand.")
    match name:
        case "conversation" | "prompted":
            call(path, "conversation", {"id": _event().get("session_id"), "prompted": name == "prompted"})
        case "notices":
            event = _event()
            if notices := call(path, "notices", _last_command(event) if "NETA_BOUNDS" in os.environ else {})["text"]:
                answer = {"hookEventName": event.get("hook_event_name"), "additionalContext": notices}
                print(json.dumps({"hookSpecificOutput": answer}))
        case "permit":
            return _permit(path)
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


def _last_command(event: dict[str, object]) -> dict[str, str]:
    """So that a confined writer hears what to ask for together with the kernel's refusal."""
    fields, response = event.get("tool_input"), event.get("error") or event.get("tool_response")
    if not (isinstance(fields, dict) and isinstance(command := fields.get("command"), str)):
        return {}
    parts = response.values() if isinstance(response, dict) else [response]
    output = "\n".join(part for part in parts if isinstance(part, str))
    return {"command": encodable(command[:OUTPUT_SENT]), "output": encodable(output[-OUTPUT_SENT:])}


def _permit(path: str) -> int:
    """Waits for the person. Whatever goes wrong is a refusal."""
    try:
        event = _event()
        call(path, "permit", {"tool": event.get("tool_name"), "input": event.get("tool_input")})
    except (Refused, OSError) as refusal:
        print(refusal, file=sys.stderr)
        return DENY
    return 0


def _event() -> dict[str, object]:
    try:
        return dict(json.loads(sys.stdin.buffer.read() or b"{}"))
    except (ValueError, TypeError) as error:
        raise Refused("A hook's input must be one JSON object.") from error
