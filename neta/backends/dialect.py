"""Where an agent's ACP says a thing in a way of its own, puts that in the usual way. One serves one process."""

import json
import re
import shlex
from contextlib import suppress

from neta.acp.client import AcpClient, objects
from neta.acp.peer import Json, as_object
from neta.backends.profile import BackendProfile


class Dialect:
    """Changes nothing."""

    def update(self, update: Json) -> Json:
        return update

    def call(self, call: Json) -> Json:
        """An update to a tool call, or the call in a request for permission."""
        return call

    async def prompt(self, client: AcpClient, text: str) -> Json:
        """The reply. It has an `error` if the turn failed, and the turn's `usage` if that is known."""
        return await client.prompt(text)


class DescribedDialect(Dialect):
    """Goes by a profile. The rules for denied commands, questions and refusals all depend on a call's true shape."""

    def __init__(self, profile: BackendProfile) -> None:
        self._profile = profile
        self._error = ""
        self._counted: dict[str, int] = {}

    def update(self, update: Json) -> Json:
        profile, kind = self._profile, update.get("sessionUpdate")
        if kind == "tool_call":
            self._error = ""
        if kind != "agent_message_chunk" or not (text := str(as_object(update.get("content")).get("text") or "")):
            return update
        if profile.remark and re.match(profile.remark, text):
            return {"sessionUpdate": "notice", "title": text}
        self._error = text if profile.error and re.match(profile.error, text) else ""
        return update

    def call(self, call: Json) -> Json:
        call, title = dict(call), str(call.get("title") or "")
        for kind, start in self._profile.kinds.items():
            if call.get("kind") in (None, "other") and re.match(start, title):
                call["kind"] = kind
        if call.get("kind") == "execute" and "rawInput" not in call and title:
            call["rawInput"] = {"command": title}
        given = as_object(call.get("rawInput"))
        if "command" not in given and isinstance(commands := given.get("commands"), list):
            call["rawInput"] = given | {"command": "\n".join(map(_command_line, commands))}
        if call.get("kind") == "edit" and str(given.get("input")).startswith("*** Begin Patch"):
            call["rawInput"] = {"patch": given["input"]}
        if not call.get("content") and (printed := _printed(call.get("rawOutput"))):
            call["content"] = [{"type": "content", "content": {"type": "text", "text": printed}}]
        return call

    async def prompt(self, client: AcpClient, text: str) -> Json:
        self._error = ""
        reply = await client.prompt(text)
        if self._profile.counts_tokens == "wrongly":
            reply.pop("usage", None)
        elif self._profile.counts_tokens == "process" and (usage := as_object(reply.get("usage"))):
            before, self._counted = self._counted, {key: n for key, n in usage.items() if type(n) is int}
            reply["usage"] = {key: n - before.get(key, 0) for key, n in self._counted.items()}
        return reply | ({"error": self._error} if self._error else {})


def object_in(text: object) -> Json:
    """Empty unless the text is one whole JSON object."""
    with suppress(ValueError, RecursionError):
        return as_object(json.loads(text)) if isinstance(text, str) else {}
    return {}


def _command_line(entry: object) -> str:
    """A shell line, or a program with its arguments."""
    if not isinstance(entry, dict):
        return str(entry)
    arguments = entry["args"] if isinstance(entry.get("args"), list) else []
    return " ".join([str(entry.get("command", "")), *(shlex.quote(str(word)) for word in arguments)])


def _printed(output: object) -> str:
    """What a call answered, from results that were meant for the model."""
    results = objects(output if isinstance(output, list) else [output])
    texts = (result.get(key) for result in results for key in ("result", "error", "message"))
    return "\n".join(text for text in texts if isinstance(text, str) and text)
