"""`neta questions` and `neta answer`, and the hook by which a vendor's agent asks."""

from typing import Any

from neta.backends.asking import call_in_hook
from neta.base.errors import Refused
from neta.base.text import one_line, plain
from neta.hub import render
from neta.hub.operations.channel import own_run
from neta.hub.operations.kinds import Arguments, Call, Operation, Remark, Reply, Word, reading
from neta.store.store import Store


def waiting(store: Store, _: Arguments) -> Reply:
    questions = store.questions()
    parts = [
        f"{question.id}: {question.asker} {question.request}, in {one_line(question.directory, 400)}\n"
        + "\n".join(f"  │ {line}" for line in question.text.split("\n"))
        for question in questions
    ]
    how = (
        [f"Answer with: neta answer {questions[0].id} allow|deny [--message TEXT]"] if questions else ["No questions."]
    )
    return Reply("\n\n".join([*parts, *how]), {"questions": list(map(render.question_json, questions))})


class Answering(Arguments):
    id: Word
    allow: bool
    message: Remark | None = None


async def answer(call: Call, given: Answering) -> Reply:
    if call.actor != "user":
        raise Refused("Only the user can answer a permission question. Tell them that `neta questions` lists it.")
    question = call.hub.session.questions.answer(given.id, given.allow, plain(given.message or "").strip())
    text = f"{question.id} is {'allowed' if given.allow else 'denied'}, and {question.asker} goes on."
    return Reply(text, {**render.question_json(question), "allowed": given.allow})


class HookEvent(Arguments):
    tool: Word
    input: dict[str, Any]


async def permit(call: Call, given: HookEvent) -> Reply:
    await own_run(call).controls.refuse_unless_permitted(call_in_hook(given.tool, given.input))
    return Reply("")


QUESTIONS = reading(Arguments, waiting)
ANSWER = Operation(Answering, answer)
PERMIT = Operation(HookEvent, permit)
