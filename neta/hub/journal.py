"""Gathers what workers stream, and appends it to the store in batches."""

import logging
from dataclasses import dataclass

import anyio

from neta.base.tasks import Signal
from neta.store.database import StoreFault
from neta.store.records import Kind
from neta.store.store import Store

BATCH_SECONDS = 0.05
BATCH_SIZE = 1 << 20
_STREAMED = (Kind.TEXT, Kind.THOUGHT)
_LOST = "Some output is missing here: it could not be saved. The disk may have been full."


@dataclass
class _Draft:
    kind: Kind
    pieces: list[str]


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._drafts: dict[str, list[_Draft]] = {}
        self._size = 0
        self._added = Signal()
        self.written = Signal()

    def add(self, stream: str, kind: Kind, text: str) -> None:
        drafts = self._drafts.setdefault(stream, [])
        if drafts and kind in _STREAMED and drafts[-1].kind is kind:
            drafts[-1].pieces.append(text)
        else:
            drafts.append(_Draft(kind, [text]))
        self._size += len(text) + 1
        if self._size > BATCH_SIZE:
            self.flush()
        self._added.fire()

    def flush(self) -> None:
        """Streamed output is acknowledged to nobody, so what cannot be saved is dropped, with a mark in its place."""
        batch, self._drafts, self._size = self._drafts, {}, 0
        if not batch:
            return
        try:
            with self._store.transaction():
                for stream, drafts in batch.items():
                    for draft in drafts:
                        self._store.transcripts.append(stream, draft.kind, "".join(draft.pieces))
        except StoreFault as fault:
            logging.error("%s", fault)
            self._drafts = {stream: [_Draft(Kind.HOST, [_LOST])] for stream in batch}
        self.written.fire()

    async def keep_flushing(self) -> None:
        while True:
            await self._added.wait()
            await anyio.sleep(BATCH_SECONDS)
            self.flush()
