"""A stretch of a transcript, as blocks. A block is known by its first entry, and only the last one can still grow."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from neta.confine.ancestry import LEADER
from neta.hub.operations.steer import FROM_USER
from neta.store.records import Entry, Kind
from neta.store.transcripts import PIECE, Transcripts

CHARACTERS, ENTRIES = 24_000, 400  # in one stretch
BLOCK_CHARACTERS, BLOCK_CALLS = 8000, 30
_STREAMED = (Kind.TEXT, Kind.THOUGHT)
_OF_CALLS = (Kind.TOOL, Kind.OUTPUT, Kind.DIFF)
_END = 1 << 62


@dataclass
class TranscriptBlock:
    stream: str
    entries: list[Entry] = field(default_factory=list)
    text: str = ""

    @property
    def number(self) -> int:
        return self.entries[0].number

    @property
    def kind(self) -> str:
        return "calls" if self.entries[0].kind in _OF_CALLS else self.entries[0].kind

    @property
    def calls(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == Kind.TOOL]

    @property
    def failures(self) -> int:
        return sum(entry.kind == Kind.OUTPUT and entry.text.startswith("failed") for entry in self.entries)

    @property
    def by_person(self) -> bool:
        """Of a prompt."""
        return not self.text.startswith("neta: ") if self.stream == LEADER else self.text.startswith(FROM_USER)

    def takes(self, entry: Entry) -> bool:
        last = self.entries[-1]
        if entry.kind in _OF_CALLS:
            return last.kind in _OF_CALLS and (entry.kind != Kind.TOOL or len(self.calls) < BLOCK_CALLS)
        if entry.kind != last.kind:
            return False
        if entry.kind not in _STREAMED:
            return len(last.text) == PIECE
        whole = "\n" in last.text and self.text.count("```") % 2 == 0
        return len(self.text) < (BLOCK_CHARACTERS if whole else 4 * BLOCK_CHARACTERS)


class Excerpt(NamedTuple):
    blocks: list[TranscriptBlock]
    earlier: bool  # there are entries before it
    later: bool


def excerpt(transcripts: Transcripts, stream: str, start: int | None = None, before: int | None = None) -> Excerpt:
    """From the entry `start` on, or else up to the entry `before`, or else the end."""
    if start is not None:
        entries = _forward(transcripts, stream, start)
    else:
        entries = _backward(transcripts, stream, before or _END)
    blocks = _blocks(stream, entries, whole=start is None)
    if not blocks:
        return Excerpt([], False, False)
    previous = transcripts.before(stream, blocks[0].number, 1)
    following = transcripts.after(stream, blocks[-1].entries[-1].number, 1)
    for last, block in zip([next(iter(previous), None), *(each.entries[-1] for each in blocks)], blocks, strict=False):
        block.text = _unfinished_line(last, block.entries[0]) + block.text
    for block, first in zip(blocks, [*(each.entries[0] for each in blocks[1:]), *following], strict=False):
        block.text = block.text.removesuffix(_unfinished_line(block.entries[-1], first))
    return Excerpt(blocks, bool(previous), bool(following))


def _unfinished_line(last: Entry | None, first: Entry) -> str:
    """Where long text is cut in two, this moves to the second block."""
    if last and last.kind == first.kind and last.kind in _STREAMED and "\n" in last.text:
        return last.text.rpartition("\n")[2]
    return ""


def _blocks(stream: str, entries: Iterator[Entry], whole: bool) -> list[TranscriptBlock]:
    """Unless `whole`, it ends once there is enough, but not before a second block, or the next call would repeat it."""
    blocks: list[TranscriptBlock] = []
    size = 0
    for taken, entry in enumerate(entries):
        if not (blocks and blocks[-1].takes(entry)):
            if not whole and len(blocks) > 1 and (size > CHARACTERS or taken > ENTRIES):
                break
            blocks.append(TranscriptBlock(stream))
        blocks[-1].entries.append(entry)
        blocks[-1].text += entry.text
        size += len(entry.text)
    return blocks


def _forward(transcripts: Transcripts, stream: str, start: int) -> Iterator[Entry]:
    after = start - 1
    while entries := transcripts.after(stream, after, 50):
        yield from entries
        after = entries[-1].number


def _backward(transcripts: Transcripts, stream: str, before: int) -> Iterator[Entry]:
    """Enough for a stretch and, within reason, back to where a message began."""
    found: list[Entry] = []
    size = 0
    while entries := transcripts.before(stream, before, 50):
        for entry in entries:
            enough = max(size / CHARACTERS, len(found) / ENTRIES)
            if found and enough > (2 if entry.kind == found[-1].kind else 1):
                return reversed(found)
            found.append(entry)
            size += len(entry.text)
        before = entries[-1].number
    return reversed(found)
