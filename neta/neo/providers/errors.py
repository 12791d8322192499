"""Sorts a provider's failures into the few kinds that call for different cures."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from neta.base.errors import Refused
from neta.base.text import one_line

Kind = Literal[
    "auth", "rate_limit", "billing", "overflow", "no_tools", "no_images", "server_error", "network", "invalid_request"
]

_OVERFLOW = (
    r"prompt (is )?too long|request_too_large|exceeds the (available )?context|context_length_exceeded"
    r"|maximum context length|input token count.*exceeds the maximum"
)
_SPENT = r"insufficient_quota|usage_limit_reached|usage_not_included"
_LIMITED = r"rate.?limit|too many requests|resource_exhausted"
_BAD_KEY = r"api.key.(not.valid|invalid)|authentication_error|invalid.api.key"
_NO_TOOLS = r"does not support tools|tools param requires|support tool use|tool choice requires"
_NO_IMAGES = r"image(_url| input| data| exceeds)|(process|support|invalid|unsupported) image|multimodal"


class ProviderError(Refused):
    def __init__(self, kind: Kind, message: str, *, retry: bool = False, wait: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry, self.wait = kind, retry, wait  # wait: seconds, as the provider asked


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
    guess = 429 if re.search(_LIMITED, text, re.I) else 400 if "invalid_request" in text else 500
    status = code if isinstance(code, int) and 400 <= code < 600 else guess
    return _sorted(status, text, _message(error), _wait({}, text))


def _sorted(status: int, text: str, message: str, wait: float | None) -> ProviderError:
    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.I) is not None

    if status == 402 or says("credit balance is too low"):
        return ProviderError("billing", message)
    if status == 429 or says(_SPENT):
        return ProviderError("rate_limit", message, retry=not says(_SPENT), wait=wait)
    if status in (401, 403) or says(_BAD_KEY):
        return ProviderError("auth", message)
    if status == 413 or says(_OVERFLOW):
        return ProviderError("overflow", message)
    if says(_NO_TOOLS):
        return ProviderError("no_tools", message)
    if says(_NO_IMAGES):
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
    return None
