"""Git's packs on a link. The receiver gathers one in a file, so that neither side holds it in memory."""

import base64
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.tasks import task_group
from neta.places.link import Link, Method

PACK_LIMIT = 8 << 30
PIECE_BYTES = 256 << 10
PIECES_UNDER_WAY = 8  # so that a distant place is not waited for after each
_SPOOL = "pack-"
_PIECE: Method[tuple[int, str], None] = Method("piece", tuple[int, str])


async def send_pack(link: Link, folder: Path, write: Callable[[Path], None]) -> None:
    """`write` runs in a thread."""
    with _spool(folder) as pack:
        await run_sync(write, Path(pack.name))
        if os.fstat(pack.fileno()).st_size > PACK_LIMIT:
            raise Refused(f"The history to send is over the limit of {PACK_LIMIT >> 30} GB. Use a shallow clone.")
        failures: list[Refused] = []

        async def send() -> None:
            try:
                while (offset := pack.tell(), piece := pack.read(PIECE_BYTES))[1]:
                    await link.call(_PIECE, (offset, base64.b64encode(piece).decode()))
            except Refused as failure:
                failures.append(failure)
                senders.cancel_scope.cancel()

        async with task_group() as senders:
            for _ in range(PIECES_UNDER_WAY):
                senders.start_soon(send)
        if failures:
            raise failures[0]


class Inbox:
    def __init__(self, link: Link) -> None:
        self._pack: IO[bytes] | None = None
        link.offer(_PIECE, self._take)

    @contextmanager
    def expecting(self, folder: Path) -> Iterator[Path]:
        with _spool(folder) as self._pack:
            try:
                yield Path(self._pack.name)
            finally:
                self._pack = None

    async def _take(self, piece: tuple[int, str]) -> None:
        offset, data = piece[0], base64.b64decode(piece[1], validate=True)
        if self._pack is None or not 0 <= offset <= PACK_LIMIT - len(data):
            raise Refused(f"A pack was not asked for, or is over the limit of {PACK_LIMIT >> 30} GB.")
        self._pack.seek(offset)
        self._pack.write(data)
        self._pack.flush()


def _spool(folder: Path) -> IO[bytes]:
    """Not in the temporary folder, which may be memory."""
    return tempfile.NamedTemporaryFile(dir=private_folder(folder), prefix=_SPOOL)


def delete_spools(folder: Path) -> None:
    """Those that a crash left."""
    for spool in list(folder.glob(f"{_SPOOL}*")):
        spool.unlink(missing_ok=True)
