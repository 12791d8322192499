"""What a session's workers share of each place."""

import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ByteStream

from neta.base.errors import Refused
from neta.places.engines.engine import Engine
from neta.settings.model import Settings

SWEEP_SECONDS = 60


@dataclass
class Place:
    engine: Engine
    opening: anyio.Semaphore
    sending: anyio.Lock = field(default_factory=anyio.Lock)  # or workers that start together would each send it all
    swept: bool = False

    async def sweep_once(self) -> None:
        from neta.places.connection import sweep

        if not self.swept:
            self.swept = True
            try:
                with anyio.move_on_after(SWEEP_SECONDS):
                    await sweep(self.engine)
            except (Refused, OSError) as refusal:  # if the place is down, its worker says so
                logging.error("%s was not swept: %s", self.engine.name, refusal)


class Places:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: dict[str, Place] = {}
        # Serves a far worker's connection, with that worker's rights. A closed session has none.
        self.serve: Callable[[str, ByteStream], Coroutine[Any, Any, None]] | None = None

    def __getitem__(self, name: str) -> Place:
        from neta.places.engines.catalog import engine_of

        if name not in self._known:
            engine = engine_of(self._settings, name)
            self._known[name] = Place(engine, anyio.Semaphore(engine.opens_at_once))
        return self._known[name]
