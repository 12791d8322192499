"""Why an agent could not do its turn, in one shape for every backend."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from neta.acp.peer import Json, RpcError, as_object
from neta.base.errors import Refused

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(weeks?|days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|[dhms])(?![a-z])"
_CLOCK = re.compile(
    rf"(?:resets?|again)(?: at| on)? (?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d+)\w*,? (?:\d{{4}},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>am|pm)?(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"usage.?limit|rate.?limit|hit your [\w\- ]*limit|too many requests|quota|\b429\b|credit balance|credits.exhausted",
    re.IGNORECASE,
)
_LOGIN = re.compile(
    r"authentication (?:required|failed|error)|unauthori[sz]ed|(?:invalid|incorrect|missing)[\w\- ]{0,12}api.?key"
    r"|not logged in|\b401\b",
    re.IGNORECASE,
)

_ERROR_KEY = re.compile(r"(?:error|failure)s?[_.-]?(?:message|msg|text|reason|details?|info)?$", re.IGNORECASE)


class Cause(StrEnum):
    LOGIN = "not logged in"
    LIMIT = "usage limit"
    PROVIDER = "provider error"
    CRASH = "crash"
    STARTUP = "could not start"


class AgentFailure(Refused):
    def __init__(self, cause: Cause, detail: str, resets_at: float | None = None) -> None:
        super().__init__(f"{cause}: {detail}")
        self.cause, self.detail, self.resets_at = cause, detail, resets_at


class NotReopened(AgentFailure):
    """The agent runs, but does not take up its earlier conversation."""


def words_of(error: RpcError) -> str:
    """Agents often put the cause in the data, under a message that says only that something failed."""
    data = as_object(error.data)
    detail = next(
        (text for text in (data.get("message"), data.get("details"), error.data) if isinstance(text, str)), ""
    )
    message = error.message.removeprefix("Internal error").lstrip(": ")
    return (message if detail in message else f"{message} {detail}").strip() or "internal error"


def error_beside(reply: Json, depth: int = 4) -> str:
    """What went wrong, where an agent puts that in a reply which otherwise ends the turn as usual."""
    for key, value in reply.items():
        if _ERROR_KEY.search(key) and value and type(value) not in (int, float):  # a number only counts them
            first = value[0] if isinstance(value, list) else value
            words = as_object(first).get("message") or (reply.get("message") if first is True else first)
            return words if isinstance(words, str) else json.dumps({key: value})
        if depth and (inner := error_beside(as_object(value), depth - 1)):
            return inner
    return ""


def cause_in(message: str) -> Cause:
    """For an agent that gives only words."""
    if _LIMIT.search(message):
        return Cause.LIMIT
    return Cause.LOGIN if _LOGIN.search(message) else Cause.PROVIDER


def reset_time(message: str, now: float) -> float | None:
    """When a limit ends, from "in 2 hours 5 minutes", "resets 5pm (Europe/Paris)", "at Jan 3rd 9:10 AM" or ISO."""
    if span := re.search(rf"\b(?:in|after) ((?:{_AMOUNT},? ?(?:and )?)+)", message, re.IGNORECASE):
        return now + sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_AMOUNT, span[1].lower()))
    with suppress(ValueError, KeyError, OSError):
        if stamp := re.search(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::[\d.]+)?(?:Z|[+-]\d\d:\d\d)?", message):
            return datetime.fromisoformat(stamp[0]).timestamp()
        if (clock := _CLOCK.search(message)) and (clock["half"] or clock["minute"]):
            return _next_occurrence(clock, now)
    return None


def _next_occurrence(clock: re.Match[str], now: float) -> float:
    today = datetime.fromtimestamp(now, ZoneInfo(clock["zone"]) if clock["zone"] else None)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    moment = today.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    if clock["month"]:
        moment = moment.replace(month=_MONTHS.index(clock["month"].lower()) + 1, day=int(clock["day"]))
        return (moment if moment > today - timedelta(days=1) else moment.replace(year=today.year + 1)).timestamp()
    return (moment if moment > today - timedelta(minutes=1) else moment + timedelta(days=1)).timestamp()
