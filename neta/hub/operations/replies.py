"""`neta replies`: what a leader with no terminal said as it came to rest, for a person or a program that relays it."""

from itertools import groupby

import anyio
from pydantic import Field

from neta.base.text import plain
from neta.hub.operations.kinds import Arguments, Call, Operation, Reply
from neta.hub.operations.status import summary
from neta.store.records import Kind
from neta.store.store import Store
from neta.store.transcripts import REPLIES


class RepliesSince(Arguments):
    after: str = Field("", pattern=r"^(\d{1,15}(\.q\d+)*)?$")  # the last entry that was read, and the open questions
    wait: float = Field(0, ge=0)

    @property
    def position(self) -> int:
        return int(self.after.partition(".")[0] or 0)


def _cursor(store: Store, position: int) -> str:
    return ".".join([str(position), *(question.id for question in store.questions())])


def replies(store: Store, given: RepliesSince) -> Reply:
    entries, status = store.transcripts.after(REPLIES, given.position, limit=-1), summary(store).json()
    said = [
        {"from": "leader" if kind == Kind.TEXT else "neta", "text": "".join(piece.text for piece in pieces)}
        for (kind, _), pieces in groupby(entries, lambda entry: (entry.kind, entry.author))
    ]
    data = {
        "replies": said,
        "cursor": _cursor(store, entries[-1].number if entries else given.position),
        "working": [worker["id"] for worker in status["workers"] if worker["state"] != "blocked"],
        **{name: status[name] for name in ("live", "leader", "questions", "held")},
    }
    return Reply(plain("\n\n".join(f"{one['from']}: {one['text']}" for one in said)) or "No replies.", data)


async def await_replies(call: Call, given: RepliesSince) -> Reply:
    store = call.hub.store
    with anyio.move_on_after(given.wait):
        while not store.transcripts.after(REPLIES, given.position, 1):
            if _cursor(store, given.position) != (given.after or "0"):
                break
            await call.hub.session.changed.wait()
    return replies(store, given)


REPLIES_SINCE = Operation(RepliesSince, await_replies, reader=replies)
