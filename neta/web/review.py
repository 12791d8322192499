"""The screen of a change, and the parts of its diff that load later."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from neta.base.errors import Refused
from neta.hub.changes.record import Record
from neta.repo.diff import FileChange
from neta.repo.names import shown
from neta.repo.objects import id_of
from neta.store.page import page_path
from neta.web.change import ChangeSight, check_runs, has_lines, remark_on
from neta.web.lines import FILE_LIMIT, PART_ROWS, compare
from neta.web.plan import member_of
from neta.web.rendering import screen
from neta.web.screens import number_in, surroundings
from neta.web.stores import NothingThere, store_of, worker_of

FILES_SHOWN = 1000
FIRST_FILES, FIRST_ROWS = 6, 100  # drawn with the screen itself
PARTS_AT_ONCE = 20
_SHOWN_APART = ("commits: ", "tests weakened: ", "changed what the checks run: ")  # of a report's lines


@dataclass(frozen=True)
class DiffPiece:
    """Either its lines, or the address that has them."""

    rows: int
    html: Markup | None = None
    url: str = ""
    folded: bool = False


@dataclass(frozen=True)
class FileLines:
    session: str
    directory: str
    name: str
    old: str  # blobs
    new: str
    split: bool

    def later(self, rows: int, start: int = 0, end: int | None = None) -> DiffPiece:
        query = {"name": self.name, "old": self.old, "new": self.new, "from": start, **({"to": end} if end else {})}
        query |= {"view": "split"} if self.split else {}
        return DiffPiece(rows, url=f"{page_path(self.session)}/lines?{urlencode(query)}", folded=end is not None)

    def _drawn(self, start: int, end: int) -> DiffPiece:
        return DiffPiece(
            end - start, compare(self.directory, self.old, self.new).drawn(self.name, start, end, self.split)
        )

    def onward(self, start: int) -> list[DiffPiece]:
        """Some of the changed parts from that row on, and then the address of the rest."""
        parts, pieces, room = compare(self.directory, self.old, self.new).parts(start), [], PART_ROWS
        for at, part in enumerate(parts):
            if part.folded:
                pieces.append(self.later(part.end - part.start, part.start, part.end))
            elif room <= 0 or len(pieces) >= PARTS_AT_ONCE:
                return [*pieces, self.later(sum(1 if p.folded else p.end - p.start for p in parts[at:]), part.start)]
            else:
                pieces.append(self._drawn(part.start, part.end))
                room -= part.end - part.start
        return pieces

    def unfolded(self, start: int, end: int) -> list[DiffPiece]:
        cut = min(end, start + PART_ROWS)
        return [self._drawn(start, cut), *([self.later(end - cut, cut, end)] if cut < end else [])]

    @property
    def remarks(self) -> list[str]:
        return compare(self.directory, self.old, self.new).remarks


@dataclass(frozen=True)
class ShownFile:
    change: FileChange
    remarks: list[str]
    pieces: list[DiffPiece]


def _id_in(request: Request, name: str) -> str:
    if not re.fullmatch("([0-9a-f]{7,64})?", given := request.query_params.get(name, "")):
        raise NothingThere(f"In this address, {name} must be an id of git's.")
    return given


def _files(sight: ChangeSight, model: FileLines) -> list[ShownFile]:
    files, room = [], FIRST_ROWS
    for at, file in enumerate(sight.files[:FILES_SHOWN]):
        lines = replace(model, name=shown(file.path), old=id_of(file.old), new=id_of(file.new))
        remarks, pieces = list(filter(None, [remark_on(file)])), []
        if has_lines(file) and at < FIRST_FILES and room > 0:
            remarks, pieces = [*remarks, *lines.remarks], lines.onward(0)
            room -= sum(piece.rows for piece in pieces if piece.html)
        elif has_lines(file):
            pieces = [lines.later((file.added or 0) + (file.removed or 0))]
        files.append(ShownFile(file, remarks, pieces))
    return files


def change(request: Request) -> Response:
    """With `shown`, the browser has a diff of that version already, and keeps it."""
    after, split = _id_in(request, "since"), request.query_params.get("view") == "split"
    version = request.query_params.get("shown")
    with store_of(request.path_params["session"]) as store:
        worker = worker_of(store, request.path_params["worker"])
        if not worker.writer:
            raise NothingThere(f"{worker.id} is a reader, so it has no change.")
        around, member, record = surroundings(store), member_of(store, worker), Record.read(store, worker)
        said, pending = store.workers.result(worker.id), store.workers.messages(worker.id)
        reviewer = store.workers.find(worker.review.reviewer) if worker.review and worker.review.reviewer else None
        pull = store.pulls().of_writer(worker.id)
    sight, files, problem = None, [], ""
    try:
        sight = record and request.app.state.sights.of(record, after, fresh=version is None)
        if sight and not version:
            files = _files(sight, FileLines(around["session"], around["about"].directory, "", "", "", split))
    except Refused as refusal:
        sight, problem = None, str(refusal)
    return screen(
        request,
        "change.html",
        **around,
        member=member,
        who=worker.id,
        said=said,
        pull=pull,
        pending=pending,
        reviewer=reviewer,
        findings=[line for line in worker.findings if not line.removeprefix("earlier: ").startswith(_SHOWN_APART)],
        runs=check_runs(record) if record else [],
        sight=sight,
        files=files,
        problem=problem,
        since=after,
        split=split,
        kept=version or "",
        moved=bool(record and sight and version and sight.moved_from(version, record.change.state)),
        file_limit=FILE_LIMIT,
    )


def lines(request: Request) -> Response:
    session, query = request.path_params["session"], request.query_params
    with store_of(session) as store:
        directory = store.about().directory
    blobs = _id_in(request, "old"), _id_in(request, "new")
    file = FileLines(session, directory, query.get("name", "")[-200:], *blobs, query.get("view") == "split")
    start, end = number_in(request, "from") or 0, number_in(request, "to")
    pieces = file.unfolded(start, end) if end else file.onward(start)
    return screen(request, "pieces.html", pieces=pieces, remarks=[] if start or end else file.remarks)
