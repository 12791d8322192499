"""Commands that carry a mark, by which the next run finds and ends them if their own Neo was killed."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.confine import orphans
from neta.confine.processes import OUTPUT_LIMIT, Finished, Processes


def name_for(place: Path) -> str:
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


class Marked(Processes):
    """`place` is a path that only the holder of a lease uses."""

    def __init__(self, place: Path) -> None:
        super().__init__()
        self._mark = f"neo-{name_for(place)}/"

    async def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], seconds: float, limit: int = OUTPUT_LIMIT
    ) -> Finished:
        return await super().run(argv, cwd, {**env, orphans.MARK: self._mark}, seconds, limit)

    async def end_leftovers(self) -> None:
        if left := await run_sync(orphans.end_all, lambda: orphans.marked(self._mark)):
            raise Refused(f"Commands of the last run are still alive: {left}. End them, then try again.")
