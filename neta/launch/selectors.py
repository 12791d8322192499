"""The two questions at launch: who leads, and which tiers may be staffed."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from neta.backends.backend import Backend
from neta.base.errors import Refused
from neta.base.files import read_text, write_private
from neta.base.home import neta_home
from neta.base.tiers import TIERS

if TYPE_CHECKING:
    from questionary import Question

FORMAT = 1


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def last_leader(leaders: Sequence[Backend]) -> Backend:
    name = _remembered().get("leader")
    return next((backend for backend in leaders if backend.name == name), leaders[0])


def choose_leader(leaders: Sequence[Backend]) -> Backend:
    last = last_leader(leaders)
    if len(leaders) == 1 or not interactive():
        return last
    name = choose("Who leads?", {backend.name: backend.profile.title for backend in leaders}, last.name)
    _remember(leader=name)
    return next(backend for backend in leaders if backend.name == name)


def choose(question: str, labels: dict[str, str], default: str | None = None) -> str:
    import questionary

    choices = [questionary.Choice(label, key) for key, label in labels.items()]
    hint = "(arrows move, enter confirms, esc cancels)"
    return str(_ask(questionary.select(question, choices, default=default, instruction=hint)))


def choose_tiers() -> list[str]:
    if not interactive():
        return list(TIERS)
    import questionary

    last = _remembered().get("tiers")
    ticked = [tier for tier in TIERS if isinstance(last, list) and tier in last] or list(TIERS)
    choices = [questionary.Choice(f"{t:<10}  {use}", t, checked=t in ticked) for t, use in TIERS.items()]
    question = questionary.checkbox(
        "Worker tiers",
        choices,
        instruction="(space toggles, enter confirms, esc cancels)",
        validate=lambda tiers: bool(tiers) or "Choose at least one tier.",
        erase_when_done=True,
    )
    tiers = list(_ask(question))
    _remember(tiers=tiers)
    return tiers


def confirm(question: str, default: bool) -> bool:
    import questionary

    return bool(_ask(questionary.confirm(question, default=default, auto_enter=False)))


def _ask(question: "Question") -> Any:
    """Esc interrupts, as Ctrl-C does."""
    from prompt_toolkit.key_binding import KeyBindings, merge_key_bindings

    escape, application = KeyBindings(), question.application
    escape.add("escape", eager=True)(lambda event: event.app.exit(exception=KeyboardInterrupt))
    application.key_bindings = merge_key_bindings([application.key_bindings or KeyBindings(), escape])
    application.ttimeoutlen = 0.05
    try:
        return question.unsafe_ask()
    except EOFError as error:
        raise KeyboardInterrupt from error


def _remembered() -> dict[str, Any]:
    """Only where the selectors start, so a damaged file costs nothing."""
    with suppress(Refused, ValueError, TypeError):
        return dict(json.loads(read_text(neta_home() / "startup.json")))
    return {}


def _remember(**answers: object) -> None:
    write_private(neta_home() / "startup.json", json.dumps({**_remembered(), "format": FORMAT, **answers}))
