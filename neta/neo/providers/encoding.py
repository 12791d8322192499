"""Encodes each message once, so that a step costs the same however long the history is."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from neta.neo.base.messages import Assistant, Message
from neta.neo.providers.wire import Request, Target, Wire

# The steps that are still encoded afresh, because the cache marks move through them.
OPEN_STEPS = 2


def encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "replace")


class Encoder:
    """Gives the JSON of `wire.body`, reusing the text of the history that the previous request began with."""

    def __init__(self) -> None:
        self._key: object = None
        self._settled: Sequence[Message] = []
        self._text = bytearray()  # the settled items, each followed by a comma

    def encode(self, wire: Wire, target: Target, request: Request) -> bytes:
        messages = request.messages
        cut = _settled_length(messages)
        if not cut:
            return encoded(wire.body(target, request))
        key, known = (wire.path, target.source, target.without, request.binding), len(self._settled)
        if key != self._key or known > cut or messages[:known] != self._settled:  # the same objects compare at once
            self._key, self._text, known = key, bytearray(), 0
        if cut > known:
            part = wire.body(target, replace(request, messages=messages[known:cut], cache_marks=False))
            self._text += _listed(part[wire.history][wire.leading :])
        self._settled = messages[:cut]
        body = wire.body(target, replace(request, messages=messages[cut:]))
        items = body.pop(wire.history)
        opening = encoded(body)[:-1] + f',"{wire.history}":['.encode() + _listed(items[: wire.leading])
        return b"".join((opening, self._text, encoded(items[wire.leading :])[1:], b"}"))


def _listed(items: list[object]) -> bytes:
    return encoded(items)[1:-1] + b"," if items else b""


def _settled_length(messages: Sequence[Message]) -> int:
    """A cut before a reply: no wire joins or moves anything across that."""
    steps = 0
    for position in range(len(messages) - 1, 0, -1):
        steps += isinstance(messages[position], Assistant) and not isinstance(messages[position - 1], Assistant)
        if steps == OPEN_STEPS:
            return position
    return 0
