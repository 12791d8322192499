"""Hooks as config files write them, in the form that agents share."""

import re

from msgspec import Struct

from neta.base.text import nearest, one_line
from neta.neo.base.schema import Json

BEFORE, AFTER, AFTER_FAILURE, STOP = EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop")
SECONDS = 60


class Hook(Struct, frozen=True):
    event: str
    matcher: str  # a regular expression, for a tool's whole name
    command: str
    seconds: float

    def matches(self, *names: str) -> bool:
        return any(re.fullmatch(self.matcher, name) for name in names)


def joined(*tables: Json) -> Json:
    """Hooks add up: a project's do not replace the user's."""
    whole: Json = {}
    for table in tables:
        for event, groups in table.items():
            whole[event] = [*whole.get(event, ()), *(groups if isinstance(groups, list) else [groups])]
    return whole


def read_hooks(table: Json) -> tuple[list[Hook], list[str]]:
    """Each hook once, and a warning for each that cannot be run."""
    hooks: list[Hook] = []
    warnings: list[str] = []
    for event, groups in joined(table).items():
        if event not in EVENTS:
            guess = f" Did you mean '{near}'?" if (near := nearest(event, EVENTS)) else ""
            warnings.append(f"Neo has no hook event '{one_line(event, 60)}', only {', '.join(EVENTS)}.{guess}")
            continue
        for group in groups:
            inner = group.get("hooks", [group]) if isinstance(group, dict) else [group]
            for entry in inner if isinstance(inner, list) else [inner]:
                try:
                    hooks.append(_hook(event, group, entry))
                except ValueError as error:
                    warnings.append(f"A {event} hook is left out, because {error}: {one_line(str(entry), 120)}")
    return list(dict.fromkeys(hooks)), list(dict.fromkeys(warnings))


def _hook(event: str, group: Json, entry: object) -> Hook:
    if not isinstance(entry, dict) or entry.get("type", "command") != "command":
        raise ValueError('Neo runs only those of the form {"type": "command", "command": "..."}')
    if narrowing := entry.keys() & {"if", "args"}:
        raise ValueError(f"Neo does not read its '{min(narrowing)}'")
    command, seconds, matcher = entry.get("command"), entry.get("timeout"), group.get("matcher")
    seconds = SECONDS if seconds is None else int(seconds) if str(seconds).isdecimal() else seconds
    if not isinstance(command, str) or not command.strip():
        raise ValueError("it has no command")
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise ValueError("its timeout is no number of seconds")
    matcher = ".*" if matcher in (None, "", "*") or event == STOP else str(matcher)
    is_list = re.fullmatch(r"[\w\s,|-]+", matcher)
    matcher = "|".join(re.findall(r"[\w-]+", matcher)) if is_list else f".*(?:{matcher}).*"
    try:
        re.compile(matcher)
    except re.error as error:
        raise ValueError(f"its matcher is no regular expression ({error.msg})") from error
    return Hook(event, matcher, command, seconds)
