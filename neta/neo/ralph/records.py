"""What a loop keeps on disk: the checkpoint, the ledger and the patches."""

import json
import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from neta.base.errors import Refused
from neta.base.files import private_folder, writing
from neta.confine.checks import Check
from neta.neo.base.schema import Json
from neta.neo.base.stored import Stored, TooNew, load_record, parse_record, save_record, write_durably
from neta.neo.config.model import Config
from neta.repo.snapshot import Snapshot

LEDGER = ".neo/ralph-ledger.jsonl"
PATCHES = ".neo/ralph-patches"
_TAIL = 4 << 20

Ending = Literal["passed", "unverified", "exhausted", "stalled", "stopped", "failed"]
Verdict = Literal["passed", "unverified", "failed", "unchanged", "rolled_back", "interrupted"]


class LedgerEntry(Stored):
    """One line of the ledger."""

    run: str
    iteration: int
    task: str
    goal: str
    session: str
    started: float
    seconds: float | None = None
    verdict: Verdict = "interrupted"
    stop: str | None = None  # how the model's turn ended
    summary: str = ""
    verification: list[Check] = Field(default_factory=list)
    changed: list[str] = Field(default_factory=list)
    patch: str = ""  # clipped
    patch_file: str | None = None  # whole; from the workspace
    cost: Json | None = None
    warnings: list[str] = Field(default_factory=list)


class Carry(BaseModel):
    """All that one iteration hands to the next."""

    task: str
    history: list[str] = Field(default_factory=list)  # a line for each of the latest iterations
    summary: str = ""
    undone: str = ""  # what the last iteration broke, if it was rolled back
    changed: bool = False  # whether any change has been kept
    rolled_back: bool = False  # whether any has not


class Checkpoint(Stored):
    run: str
    state: Literal["running"] | Ending = "running"
    message: str = ""
    goal: str = ""
    prd: str | None = None
    feature: int = 1
    features: int = 1
    iteration: int = 0
    updated: float = 0
    verify_commands: list[str] = Field(default_factory=list)  # a record only: commands are never taken from here
    finished: dict[str, dict[str, Literal["passed", "unverified"]]] = Field(default_factory=dict)  # by prd, task
    carry: Carry | None = None
    under_way: LedgerEntry | None = None
    before: Snapshot | None = None  # the tree as `under_way` found it


class Records:
    def __init__(self, workspace: Path, config: Config) -> None:
        self.workspace = workspace
        self.checkpoint = workspace / os.path.expanduser(config.ralph_checkpoint_file)
        self.ledger, self.patches = workspace / LEDGER, workspace / PATCHES

    def refuse_links(self) -> None:
        """A cloned project must not aim the loop's writes at the user's other files."""
        for file in self.paths:
            for step in (file, *file.parents):
                if self.workspace in step.parents and step.is_symlink():
                    raise Refused(f"{step} is a link, and the Ralph loop writes through none. Remove it.")

    @property
    def paths(self) -> list[Path]:
        return [self.checkpoint, self.ledger, self.patches]

    def load(self) -> Checkpoint | None:
        return load_record(Checkpoint, self.checkpoint)

    def save(self, checkpoint: Checkpoint) -> None:
        save_record(checkpoint, self.checkpoint)

    def append(self, entry: LedgerEntry) -> None:
        with writing(self.ledger):
            private_folder(self.ledger.parent)
            with open(os.open(self.ledger, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                size = os.fstat(file.fileno()).st_size
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((b"\n" if torn else b"") + json.dumps(entry.model_dump(mode="json")).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())

    def latest(self, most: int) -> list[LedgerEntry]:
        """Oldest first. A line that a crash cut short is passed over."""
        if not self.ledger.is_file():
            return []
        try:
            with self.ledger.open("rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL))
                lines = file.read().splitlines()
        except OSError as error:
            raise Refused(f"Cannot read {self.ledger}: {error.strerror}. Check its permissions.") from error
        entries: list[LedgerEntry] = []
        while lines and len(entries) < most:
            try:
                entries.insert(0, parse_record(LedgerEntry, lines.pop(), self.ledger))
            except TooNew:
                raise
            except Refused:
                continue
        return entries

    def keep_patch(self, entry: LedgerEntry, patch: bytes) -> str:
        """Never over an earlier one: after a crash in a rollback, that is the only copy of the work."""
        file = self.patches / f"{entry.run}-{entry.iteration}.patch"
        while os.path.lexists(file):
            file = file.with_suffix(".later.patch")
        write_durably(file, patch)
        return str(file.relative_to(self.workspace))
