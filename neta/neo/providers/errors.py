"""Sorts a provider's failures into the few kinds that call for different cures."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.base.messages import Spend

Kind = Literal[
    "auth", "rate_limit", "billing", "overflow", "no_tools", "no_images", "server_error", "network", "invalid_request"
]

SAID_LIMIT = 8000
_OVERFLOW = (
    r"(prompt|input|request|conversation)( is)? too (long|large)|request_too_large|body exceeds \d+ bytes"
    r"|\b(exceed\w*|(longer|greater|larger|more) than|too (large|long) for|over(flow\w*)?)\b[^.]{0,60}"
    r"(context|(model|input|prompt) (token limit|length)|max(imum)?[_ ](model|seq\w*|prompt)?[_ ]?len)"
    r"|context[_ ](length|window|size|limit)[^.]{0,30}(exceed|full|overflow)|configured context size"
    r"|maximum (context|prompt|input) length|range of input length|reduce the length of the (messages|prompt)"
    r"|(input|prompt) tokens?\b.{0,40}exceed|too many (input )?tokens|token limit exceeded|string_above_max_length"
)
_NO_MONEY = (
    r"credit balance is too low|insufficient[_ ](balance|credit|funds)|billing[_ ](hard[_ ]limit|error|not[_ ]active)"
    r"|reached your specified.{0,20} usage limit|(spend(ing)?|credit|key) limit|budget (has been )?exceeded"
)
_SPENT = r"insufficient_quota|usage_limit_reached|usage_not_included"
_LIMITED = r"rate.?limit|too many requests|resource_exhausted|throttl"
_OVERLOADED = r"overload|(at|over|no|insufficient) capacity|high demand|(server|service) is busy"
_BAD_KEY = r"api.key.(not.valid|invalid)|authentication_error|invalid.api.key"
_NO_TOOLS = r"does not support tools|tools param requires|support tool use|tool choice requires"
_NO_IMAGES = r"image(_url| input| data| exceeds)|(process|support|invalid|unsupported) image|multimodal"
_OF_IMAGES = r"(?<![a-z_])(images?|vision|media.?type|mime.?type|too much media)(?![a-z])|input_image"
_OF_TOOLS = r"schema|function.?declaration"
_SPAN = r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m|h|d)[a-z]*"
_UNITS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class ProviderError(Refused):
    def __init__(self, kind: Kind, message: str, *, retry: bool = False, wait: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry, self.wait = kind, retry, wait  # wait: seconds, as the provider asked
        self.status, self.said = 0, ""  # the provider's own answer, if this is one
        self.spend: Spend | None = None  # what the failed request cost all the same

    @property
    def overloaded(self) -> bool:
        return self.retry and (self.status in (503, 529) or re.search(_OVERLOADED, self.said, re.I) is not None)


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ProviderError:
    text = body.decode("utf-8", "replace")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = text
    if 300 <= status < 400:
        document = f"it redirects to {headers.get('location')}; set base_url to the final address"
    return _sorted(status, text, f"HTTP {status}: {_message(document)}", _wait(headers, text))


def from_stream(error: object) -> ProviderError:
    """A failure inside a reply that began with 200."""
    text = json.dumps(error)
    code = error.get("code") if isinstance(error, dict) else None
    guess = 429 if re.search(_LIMITED, text, re.I) else 400 if "invalid_" in text else 500
    status = code if isinstance(code, int) and 400 <= code < 600 else guess
    return _sorted(status, text, _message(error), _wait({}, text))


def _sorted(status: int, text: str, message: str, wait: float | None) -> ProviderError:
    error = _by_cure(status, text[:SAID_LIMIT], message, wait)
    error.status, error.said = status, text[:SAID_LIMIT]
    return error


def _by_cure(status: int, text: str, message: str, wait: float | None) -> ProviderError:
    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.I) is not None

    if status == 402 or says(_NO_MONEY):
        return ProviderError("billing", message)
    if status == 429 or says(_SPENT) or (status == 400 and says(_LIMITED)):
        return ProviderError("rate_limit", message, retry=not says(_SPENT), wait=wait)
    if status in (401, 403) or says(_BAD_KEY):
        return ProviderError("auth", message)
    if status == 413 or (says(_OVERFLOW) and not says(r"deadline|context cancel")):
        return ProviderError("overflow", message)
    if says(_NO_TOOLS):
        return ProviderError("no_tools", message)
    if (says(_NO_IMAGES) or (status in (400, 415, 422) and says(_OF_IMAGES))) and not says(_OF_TOOLS):
        return ProviderError("no_images", message)
    if status == 408 or status >= 500:
        return ProviderError("server_error", message, retry=True, wait=wait)
    return ProviderError("invalid_request", message)


def _message(document: Any) -> str:
    for _ in range(4):
        if isinstance(document, list) and document:
            document = document[0]
        elif isinstance(document, dict):
            document = document.get("message") or document.get("error") or document.get("detail") or document
    return one_line(document if isinstance(document, str) else json.dumps(document), 600) or "no reason given"


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    if re.fullmatch(r"\d{1,12}(\.\d+)?", asked := headers.get("retry-after-ms", "").strip()):
        return float(asked) / 1000
    if asked := headers.get("retry-after", "").strip():
        if re.fullmatch(r"\d{1,9}(\.\d+)?", asked):
            return float(asked)
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(asked):
            return max(0.0, mktime_tz(date) - time.time())
    if found := re.search(r'"(?:retryDelay|resets_in_seconds)": ?"?(\d{1,9}(?:\.\d+)?)', text):
        return float(found[1])
    if found := re.search(r'"resets_at": ?(\d{10})\b', text):
        return max(0.0, int(found[1]) - time.time())
    if found := re.search(rf"(?:again|retry|wait)(?: in| after| for)? ((?:{_SPAN},? ?){{1,4}})", text.lower()):
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, found[1]))
    return None
