"""Shortens a history to fit the context: the person's requests, a summary, and the latest steps whole."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from neta.base.text import clip, one_line
from neta.neo.base.messages import Assistant, Message, ToolResult, User
from neta.neo.providers.wire import Block, Request

BYTES_A_TOKEN = 3.5
IMAGE_TOKENS = 1500
FULL = 0.8  # of the context; the rest is room for the reply, and for error in the estimate
# Shares of the room that a compacted history may take.
PROMPTS, SUMMARY, FACTS, TAIL, DIGESTED = 0.25, 0.12, 0.08, 0.25, 0.6

INSTRUCTIONS = """\
Below is the earlier part of a coding session. Write notes from which the assistant can carry on without it: what \
the user wants and has ruled out, what was done, the files changed, what was learnt, what failed and why, and what \
comes next. Keep exact names, paths and commands. Write the notes alone, and do not continue the work."""


class CompactionPlan(Struct):
    prompts: list[Message]
    dropped: Sequence[Message]
    tail: list[Message]
    room: int

    def request(self, session: str) -> Request:
        return Request([Block(INSTRUCTIONS, stable=True)], [User(self.digest(DIGESTED))], session=session)

    def digest(self, share: float = SUMMARY) -> str:
        """The dropped messages as text. Each result gets an equal part, so that the early steps are seen too."""
        limit = int(self.room * share * BYTES_A_TOKEN)
        each = max(120, limit // max(len(self.dropped), 1))
        return _fitted("\n".join(_described(message, each) for message in self.dropped), self.room * share)

    def history(self, summary: str, facts: str = "") -> list[Message]:
        """The facts are Neo's own, and do not depend on what the summary remembers."""
        notes = f"{_fitted(summary, self.room * SUMMARY)}\n\n{_fitted(facts, self.room * FACTS)}".rstrip()
        opening = "[Earlier messages were replaced by these notes, to fit the context. Carry on from them.]"
        return [*self.prompts, User(f"{opening}\n{notes}", kind="summary"), *self.tail]


def text_tokens(text: str) -> int:
    return int((len(text) if text.isascii() else len(text.encode("utf-8", "replace"))) / BYTES_A_TOKEN)


def tokens(message: Message) -> int:
    if isinstance(message, Assistant):
        replayed = message.thinking if message.verbatim else ""
        return 4 + text_tokens(message.text + replayed) + sum(text_tokens(repr(call)) for call in message.calls)
    return 8 + text_tokens(message.text) + IMAGE_TOKENS * len(message.images)


def plan(history: Sequence[Message], room: int) -> CompactionPlan:
    """`room` is the tokens that the messages may take. A cut never falls between a call and its result."""
    cut, size = len(history), 0
    for position in range(len(history) - 1, 0, -1):
        size += tokens(history[position])
        if _may_open(history[position]):
            if size > room * TAIL and cut < len(history):
                break
            cut = position
    tail = list(history[cut:])
    if sum(map(tokens, tail)) > room * TAIL:
        tail = _squeezed(tail, room * TAIL)
    if sum(map(tokens, tail)) > room * TAIL * 1.5 and not _is_prompt(history[cut]):
        cut, tail = len(history), []  # the calls themselves are too long; the summary tells of them
    return CompactionPlan(_prompts(history[:cut], room * PROMPTS), history[:cut], tail, room)


def _may_open(message: Message) -> bool:
    return isinstance(message, Assistant) or (isinstance(message, User) and message.kind != "results")


def _is_prompt(message: Message) -> bool:
    return isinstance(message, User) and message.kind == "prompt"


def _prompts(dropped: Sequence[Message], budget: float) -> list[Message]:
    """The latest request always stays, whole if it can; then the first; then the others, the newest first."""
    positions = [position for position, message in enumerate(dropped) if _is_prompt(message)]
    kept: dict[int, Message] = {}
    for rank, position in enumerate(dict.fromkeys([*positions[-1:], *positions[:1], *reversed(positions)])):
        message = dropped[position]
        allowed = budget * 2 if rank == 0 else max(budget, 200)
        if tokens(message) > allowed and rank < 2:
            message = User(_fitted(message.text, allowed))
        elif tokens(message) > budget and rank >= 2:
            break
        kept[position] = message
        budget -= tokens(message)
    return [kept[position] for position in sorted(kept)]


def _squeezed(tail: list[Message], budget: float) -> list[Message]:
    return [
        message
        if isinstance(message, Assistant) or _is_prompt(message)
        else replace(message, text=_fitted(message.text, budget / len(tail)), images=[])
        for message in tail
    ]


def _described(message: Message, limit: int) -> str:
    if isinstance(message, ToolResult):
        return f"{message.name} {'failed' if message.failed else 'gave'}: {clip(message.text, limit)}"
    if isinstance(message, User):
        return f"{message.kind}: {message.text if message.kind == 'summary' else clip(message.text, limit * 4)}"
    calls = [f"called {call.name} {one_line(str(call.arguments), limit)}" for call in message.calls]
    return "\n".join([f"assistant: {clip(message.text, limit * 2)}", *calls] if message.text else calls)


def _fitted(text: str, budget: float) -> str:
    size = text_tokens(text)
    return text if size <= budget else clip(text, max(100, int(len(text) * budget / size)))
