"""Tells a model that is stuck from one that is waiting: only a call that gives the same result again counts."""

import json
import re
from collections import Counter

from msgspec import Struct, field

from neta.neo.base.messages import ToolResult, ToolUse

REPEATS = 5
REPEATS_WHILE_ACTING = 10  # a call that acts may get somewhere without saying so, as a press of a key does
WAITING_SECONDS = 10
# What differs between two runs that did the same: how long they took, the log's name, an object's address.
_NOISE = re.compile(r"\d+\.\d+ ?(?:s|sec|seconds)\b|\d+(?:\.\d+)? ?ms\b|\d+ s so far|/\d+\.log\b|\b0x[0-9a-f]{6,}")


class Repetition(Struct):
    result: ToolResult
    times: int
    limit: int


class Repeats(Struct):
    _seen: set[int] = field(default_factory=set)
    _counts: Counter[int] = field(default_factory=Counter)  # since anything new was seen
    _acted: bool = False

    def note(self, answered: list[tuple[ToolUse, ToolResult]], acted: bool, seconds: float) -> Repetition:
        """Takes one round, and returns the call of it that has come most often since there was any news."""
        keyed = {_key(call, result): result for call, result in answered}
        waited = seconds >= WAITING_SECONDS and not any(result.failed for result in keyed.values())
        if waited or not self._seen.issuperset(keyed):
            self._counts.clear()
            self._acted = False
        self._seen.update(keyed)
        self._counts.update(keyed.keys())
        self._acted |= acted
        most = max(keyed, key=lambda key: (self._counts[key], keyed[key].failed))
        return Repetition(keyed[most], self._counts[most], REPEATS_WHILE_ACTING if self._acted else REPEATS)


def _key(call: ToolUse, result: ToolResult) -> int:
    said = (_NOISE.sub("", result.text), result.failed, *(image.data for image in result.images))
    return hash((call.name, json.dumps(call.arguments, sort_keys=True), *said))
