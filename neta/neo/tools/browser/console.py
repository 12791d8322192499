"""The errors that a page's console would show: its own, uncaught exceptions, and loads that failed."""

from collections import Counter

from neta.base.text import one_line
from neta.neo.base.schema import Json

SHOWN = 10  # with one result


class ConsoleErrors:
    def __init__(self) -> None:
        self._fresh: Counter[str] = Counter()
        self._more = 0

    def note(self, event: str | None, params: Json) -> None:
        if error := one_line(_error(event, params), 500):
            if error in self._fresh or len(self._fresh) < SHOWN:
                self._fresh[error] += 1
            else:
                self._more += 1

    def take(self) -> list[str]:
        lines = [f"Console error{f' ({times} times)' * (times > 1)}: {error}" for error, times in self._fresh.items()]
        lines += [f"And {self._more:,} more console errors."] if self._more else []
        self._fresh, self._more = Counter(), 0
        return lines


def _error(event: str | None, params: Json) -> str:
    if event == "Runtime.consoleAPICalled" and params["type"] in ("error", "assert"):
        return " ".join(map(_shown, params["args"]))
    if event == "Runtime.exceptionThrown":
        details = params["exceptionDetails"]
        return f"{details['text']} {_shown(details.get('exception', {}))}"
    if event == "Log.entryAdded" and (entry := params["entry"])["level"] == "error":
        address = entry.get("url", "")
        return "" if address.endswith("/favicon.ico") else f"{entry['text']} {address}"  # the browser's own request
    return ""


def _shown(value: Json) -> str:
    if value.get("className") == "Object" and "preview" in value:
        return "{" + ", ".join(f"{one['name']}: {one.get('value')}" for one in value["preview"]["properties"]) + "}"
    return str(value.get("value", value.get("description", "")))
