"""The permission questions that wait for the person."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from neta.backends.asking import SHOWN_LIMIT, Asked
from neta.base.errors import Refused
from neta.base.tasks import Signal
from neta.base.text import clip, one_line, visible
from neta.hub.journal import Journal
from neta.store.database import StoreFault
from neta.store.records import Kind, OpenQuestion
from neta.store.store import Store
from neta.store.transcripts import HAPPENINGS

OPEN_LIMIT = 20  # of one asker


@dataclass(frozen=True)
class Answer:
    allowed: bool
    reason: str = ""  # for the model
    explained: bool = False  # the person wrote something, which the model must get to read


WITHDRAWN = Answer(False, "the turn ended before the user had answered")


class Questions:
    """A question lasts as long as the call that asks it, so none outlives a hub. Its id is never given again."""

    def __init__(self, store: Store, journal: Journal, changed: Signal) -> None:
        self._store, self._journal, self._changed = store, journal, changed
        self._answers: dict[str, Answer] = {}
        self.open: dict[str, OpenQuestion] = {}
        self.answered_at = 0.0
        self.observers: list[Callable[[str], None]] = []  # told whose questions have changed; they must not block

    def of(self, asker: str) -> list[OpenQuestion]:
        return [question for question in self.open.values() if question.asker == asker]

    async def ask(self, asker: str, asked: Asked, directory: str) -> Answer:
        if why_not := self._unanswerable(asker, asked):
            return Answer(False, f"`{asked.rule}` needs the user's permission, and {why_not}")
        try:
            return await self._put(asker, asked, directory)
        except StoreFault as fault:
            return Answer(False, f"the user could not be asked. {fault}")

    async def _put(self, asker: str, asked: Asked, directory: str) -> Answer:
        with self._store.editing_about() as about:
            about.questions += 1
        text = visible(clip(asked.text, SHOWN_LIMIT))
        question = OpenQuestion(
            id=f"q{about.questions}", asker=asker, kind=asked.kind, text=text, directory=directory, asked_at=time.time()
        )
        try:
            self.open[question.id] = question
            self._journal.add(asker, Kind.QUESTION, f"{question.id}: {question.request}\n{text}")
            self._journal.add(HAPPENINGS, Kind.HOST, f"{asker} waits for permission ({question.id})")
            self._publish(asker)
            while question.id not in self._answers:
                await self._changed.wait()
            return self._answers[question.id]
        finally:
            self._close(question, WITHDRAWN, "withdrawn")
            del self._answers[question.id]

    def _unanswerable(self, asker: str, asked: Asked) -> str:
        if self._store.about().unattended:
            return "nobody is here to give it. Say in your report that it is due"
        if asked.kind == "command" and len(asked.text) > SHOWN_LIMIT:
            return f"a command of over {SHOWN_LIMIT:,} characters is too long to show. Shorten it"
        return f"{OPEN_LIMIT} questions of yours are waiting already" if len(self.of(asker)) >= OPEN_LIMIT else ""

    def answer(self, word: str, allowed: bool, message: str) -> OpenQuestion:
        name = f"q{word.strip().lower().removeprefix('q')}"
        if name not in self.open:
            past = name[1:].isdecimal() and 0 < int(name[1:]) <= self._store.about().questions
            fact = f"{name} was answered or withdrawn" if past else f"There is no question '{one_line(word, 40)}'"
            raise Refused(f"{fact}. `neta questions` lists those that wait.")
        question, verb, said = self.open[name], "allowed" if allowed else "denied", f": {message}" if message else ""
        self.answered_at = time.time()
        answer = Answer(allowed, f"the user {verb} it{message and ', saying'}{said}", bool(message))
        self._close(question, answer, f"{verb} by the user{said}")
        return question

    def withdraw(self, asker: str) -> None:
        for question in self.of(asker):
            self._close(question, WITHDRAWN, "withdrawn")

    def _close(self, question: OpenQuestion, answer: Answer, outcome: str) -> None:
        if self.open.pop(question.id, None):
            self._answers[question.id] = answer
            self._journal.add(question.asker, Kind.HOST, f"{question.id} {outcome}")
            with suppress(StoreFault):  # only a copy for display; the next change saves it again
                self._publish(question.asker)

    def _publish(self, asker: str) -> None:
        self._changed.fire()
        self._journal.flush()
        self._store.set_questions(list(self.open.values()))
        for observer in self.observers:
            observer(asker)
