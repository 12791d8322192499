"""How a person answers a request for approval, on either screen."""

import re

from neta.base.text import one_line
from neta.neo.base.events import Answer, Declined
from neta.neo.tools.permissions import Offer

PAUSE_SECONDS = 1.0  # in typing, before a question may open under the person's fingers
_WORDS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "ok", "okay", "sure"), "once"),
    **dict.fromkeys(("a", "always"), "always"),
    **dict.fromkeys(("p", "project"), "project"),
    **dict.fromkeys(("n", "no"), "no"),
}


def standing_answers(offer: Offer) -> list[tuple[str, str]]:
    """The keys that allow more than this once, and what each allows."""
    what = one_line(str(offer), 400)
    return [("a", f"allow {what} for this session"), *[("p", "the same, always in this project")] * offer.lasting]


def read_answer(typed: str, offer: Offer) -> Answer | None:
    """None if it is unclear. Only a bare word allows anything; a sentence is a refusal, and its reason."""
    text = typed.strip()
    word, *more = re.split(r"[\s,:;.!]+", text, maxsplit=1)
    answer, rest = _WORDS.get(word.lower()), "".join(more)
    if not rest:
        return None if answer == "project" and not offer.lasting else answer
    if answer == "once" or (answer not in (None, "no") and len(word) > 1) or text.startswith("/"):
        return None
    return Declined(rest if word.lower() == "n" else text)


def recorded(answer: Answer, offer: Offer) -> str:
    """What is worth a line in the transcript."""
    if answer == "always":
        return f"Allowed for this session: {offer}."
    return f"Allowed in this project: {offer}. /permissions lists and forgets these." if answer == "project" else ""
