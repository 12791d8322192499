"""Permission questions, as messages with buttons."""

import secrets

import anyio

from neta.base.text import one_line, visible
from neta.neo.base.actions import Action
from neta.neo.base.events import Answer, Declined
from neta.neo.config.routing import Envelope
from neta.neo.gateway.chat.outbox import ChatOutbox
from neta.neo.gateway.chat.service import BUTTONS, ButtonPress
from neta.neo.gateway.chat.store import ChatQuestion, ChatStore

SHOWN_LIMIT = 30_000
OUTCOME_LIMIT = 160
_ROOM_FOR_OUTCOME = OUTCOME_LIMIT * 5 + 2  # a character may be sent as five
WITHDRAWN = "Withdrawn: this no longer waits for an answer."


def outcome_of(question: ChatQuestion) -> str:
    return f"{'Allowed' if question.verdict == 'allow' else 'Denied'} by {question.pressed_by}."


class ChatQuestions:
    def __init__(self, store: ChatStore, outbox: ChatOutbox) -> None:
        self._store, self._outbox = store, outbox
        for question in store.open_questions():
            if not question.team:  # the call that asked it ended with the last daemon
                self.close(question.id, WITHDRAWN)

    def put(self, place: Envelope, text: str, team: str | None = None, its_id: str | None = None) -> str:
        """The whole text is shown, and the buttons come under its last part."""
        question = secrets.token_hex(12)
        *first, last = self._outbox.parts(place, visible(text), _ROOM_FOR_OUTCOME)
        with self._store.transaction():
            self._store.add_question(question, place, team, its_id, last)
            for part in first:
                self._outbox.add(place, "text", part, question)
            self._outbox.add(place, "buttons", last, question)
        return question

    def decide(self, press: ButtonPress) -> ChatQuestion | None:
        """Only the first press counts, and only in the room that was asked."""
        verdict, _, asked = press.value.partition(":")
        question = self._store.question(asked) if verdict in BUTTONS and asked.isascii() else None
        if not (question and question.open and not question.verdict):
            return None
        if (question.place.channel, question.place.peer_id) != (press.channel, press.room):
            return None
        self._store.note_verdict(asked, verdict, one_line(press.name, 60))
        self._outbox.questions_changed.fire()
        return question

    def close(self, asked: str, outcome: str) -> None:
        if (question := self._store.question(asked)) and question.open:
            with self._store.transaction():
                self._store.close_question(asked)
                text = f"{question.shown.rstrip()}\n\n{one_line(outcome, OUTCOME_LIMIT)}"
                self._outbox.add(question.place, "rewrite", text, asked)

    async def ask_for_neo(self, place: Envelope, action: Action, seconds: float) -> Answer:
        why = f" ({action.why.rstrip('.')})" if action.why else ""
        text = f"Neo asks for permission{why}:\n{action.title}" + (f"\n{action.diff.unified()}" if action.diff else "")
        if len(text) > SHOWN_LIMIT:
            return Declined(f"(from the gateway) Over {SHOWN_LIMIT:,} characters cannot be shown. Take smaller steps.")
        asked, outcome = self.put(place, text), WITHDRAWN
        try:
            with anyio.move_on_after(seconds):
                while (question := self._store.question(asked)) and question.open:
                    if question.verdict:
                        outcome = outcome_of(question)
                        return "once" if question.verdict == "allow" else "no"
                    await self._outbox.questions_changed.wait()
            outcome = f"Not allowed: nobody answered within {seconds:g} s."
            return "nobody"
        finally:
            self.close(asked, outcome)
