"""Prints a diff as it comes, however long it is."""

import json
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from neta.base.text import plain
from neta.quick.commands import show
from neta.quick.target import TargetSession
from neta.quick.wire import call_in_parts
from neta.store.registry import session_folder


def show_diff(target: TargetSession, arguments: dict[str, Any], as_json: bool) -> None:
    begun = False

    def take(piece: str) -> None:
        nonlocal begun
        sys.stdout.write(("" if begun else '{\n  "diff": "') + json.dumps(piece)[1:-1] if as_json else plain(piece))
        begun = True

    rest = (
        call_in_parts(target.socket, "diff", arguments, take)
        if target.socket
        else _of_closed(target.id, arguments, take)
    )
    if begun and as_json:
        others = {key: value for key, value in rest["data"].items() if key != "diff"}
        print('",' + json.dumps(others, indent=2).removeprefix("{"))
    elif rest["text"]:
        show(rest, as_json)


def _of_closed(session_id: str, arguments: dict[str, Any], take: Callable[[str], None]) -> dict[str, Any]:
    from neta.hub.operations.diff import Differing, differ
    from neta.settings.validation import validate
    from neta.store.store import Store

    with (
        closing(Store.to_read(session_folder(session_id))) as store,
        closing(differ(store, validate(Differing, arguments, "diff"))()) as shown,
    ):
        for piece in shown.diff:
            take(piece)
        return {"text": shown.rest().text, "data": shown.rest().json()}
