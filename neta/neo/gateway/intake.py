"""Takes messages in. Each is on disk before it is acknowledged."""

import json
from collections.abc import Callable

from msgspec import Struct

from neta.base.errors import Refused
from neta.base.files import decode
from neta.base.text import encodable
from neta.neo.base import schema
from neta.neo.base.schema import Json, as_data
from neta.neo.config.model import Config
from neta.neo.config.routing import Envelope, identifier, route
from neta.neo.gateway.records import GatewayStore
from neta.neo.gateway.write_batcher import WriteBatcher

NOT_ALLOWED = "The message was stored but will not run: the daemon was started without --gateway-autorun."


class BadJson(Refused):
    pass


class QueueFull(Refused):
    pass


class Posted(Struct):
    envelope: Envelope
    message: str
    message_id: str | int | None = None
    autorun: bool | None = None


def read_posted(body: bytes) -> Posted:
    try:
        document = json.loads(decode(body))
    except (ValueError, RecursionError) as error:
        raise BadJson(f"The body is not valid JSON: {error}.") from error
    if isinstance(document, dict) and isinstance(envelope := document.get("envelope"), dict):
        for name, value in (*envelope.items(), ("message_id", document.get("message_id"))):
            if isinstance(value, bool | float):  # forgiven, true would become room 1, and 1e30 another room
                raise Refused(f"{encodable(name)} must be a string or a whole number; got {json.dumps(value)}.")
    posted = schema.parse(Posted, document, "The request")
    if not posted.message.strip():
        raise Refused("message is empty. Send some text.")
    return Posted(
        posted.envelope, encodable(posted.message), identifier("message_id", posted.message_id), posted.autorun
    )


class Intake:
    def __init__(
        self, config: Config, records: GatewayStore, batcher: WriteBatcher, stored: Callable[[str], None]
    ) -> None:
        """`stored` is told the id of each session that has gained a message."""
        self._config, self._records, self._batcher, self._stored = config, records, batcher, stored
        self._unanswered = self._counted_in = 0  # counted once a commit

    async def take(self, posted: Posted, sender: str | None = None) -> Json:
        answer = await self._batcher.write(lambda: self._store(posted, sender))
        if isinstance(answer, Refused):  # raised only now, or it would take back the others in its commit
            raise answer
        self._stored(answer["session_id"])
        return answer

    def _store(self, posted: Posted, sender: str | None) -> Json | Refused:
        message_id = None if posted.message_id is None else str(posted.message_id)
        if message_id and (first := self._records.earlier(posted.envelope, message_id)):
            ran = first.state not in ("received", "noted")
            place = self._records.place_of(first)
            return place | {"number": first.number, "duplicate": True, "autorun": ran}
        runs = self._config.gateway_autorun and posted.autorun is not False
        if runs and (refusal := self._reserve_place()):
            return refusal
        target = route(self._config.gateway, posted.envelope)
        number = self._records.add(
            target, posted.envelope, message_id, posted.message, "queued" if runs else "received", sender
        )
        warning = {"warning": NOT_ALLOWED} if posted.autorun and not runs else {}
        return as_data(target) | {"number": number, "duplicate": False, "autorun": runs} | warning

    def _reserve_place(self) -> QueueFull | None:
        if self._counted_in != self._batcher.number:
            self._unanswered, self._counted_in = self._records.unanswered(), self._batcher.number
        if self._unanswered >= self._config.gateway.max_queued:
            return QueueFull(
                f"The queue is full, at {self._unanswered:,} unanswered messages, so this one was not stored. "
                "Send it again later, or raise gateway.max_queued."
            )
        self._unanswered += 1
        return None
