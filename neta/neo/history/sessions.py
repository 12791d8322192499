"""Sessions on disk: one file each, a JSON record a line, only ever appended to."""

import json
import os
import re
import time
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.locks import try_lock
from neta.base.text import one_line
from neta.neo.base.messages import (
    Assistant,
    Message,
    Spend,
    TokenUsage,
    ToolResult,
    User,
    as_typed,
    paired,
)
from neta.neo.base.schema import Json, as_data, build
from neta.neo.config.model import home
from neta.neo.history import compaction
from neta.neo.history.turns import CallChanges, Moment, SavedTurn
from neta.repo.layout import Layout, find_layout

FORMAT = 1
_ID = r"[A-Za-z0-9][\w.-]{0,127}"
_CLASSES: dict[str, type[Message]] = {"user": User, "assistant": Assistant, "result": ToolResult}
_TYPES = {kind: name for name, kind in _CLASSES.items()}


class NoSuchSession(Refused):
    pass


class Summary(Struct):
    id: str
    title: str  # the start of its first prompt, as it was typed
    updated: float


class ModelChoice(Struct):
    provider: str
    model: str
    address: str  # a digest


def control_folders(layout: Layout) -> list[Path]:
    """Where Neo's state for this repository may lie. New state goes in the first."""
    place = layout.common_dir or layout.root
    name = re.sub(r"[^\w.-]", "_", (place.parent if place.name == ".git" else place).name, flags=re.ASCII)[:60]
    own = home() / "projects" / f"{name}-{crc32(os.fsencode(place)):08x}"
    if layout.common_dir is None:
        return [own]
    inside = layout.common_dir / "neo"
    deepest = next((folder for folder in (inside / "sessions", inside) if folder.exists()), layout.common_dir)
    return [inside, own] if deepest.is_dir() and _writable(deepest) else [own, inside]


def _writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)  # the mode binds root too


class Sessions:
    def __init__(self, layout: Layout, folder: Path | None = None) -> None:
        """`folder` is where a person works. Only their own sessions are marked with it, for `latest`."""
        self._root, self._folder = layout.root, folder
        self.folders = [folder / "sessions" for folder in control_folders(layout)]

    def new(self) -> "SavedSession":
        """Its file appears with its first message."""
        return self.named(f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")

    def named(self, session_id: str) -> "SavedSession":
        """The session of exactly this id, new if there is none."""
        if not re.fullmatch(_ID, session_id, re.ASCII):
            raise Refused(
                f"'{one_line(session_id, 80)}' cannot be a session id. Use letters, digits, '.', '_' and '-'."
            )
        file = self._file(session_id)
        in_place = file and _writable(file) and _writable(file.parent)
        session = SavedSession(file if file and in_place else self.folders[0] / f"{session_id}.jsonl", self._folder)
        if file:
            session.load(file)
        return session

    def resume(self, prefix: str) -> "SavedSession":
        return self.named(self.find(prefix).stem)

    def find(self, prefix: str) -> Path:
        if re.fullmatch(_ID, prefix, re.ASCII) and (file := self._file(prefix)):
            return file
        matches = [file for name, file in self._files().items() if prefix and name.startswith(prefix)]
        if len(matches) > 1:
            raise Refused(f"'{prefix}' starts {len(matches)} session ids. Give more of it; `neo sessions` lists them.")
        if not matches:
            raise NoSuchSession(f"There is no session '{one_line(prefix, 80)}' here. `neo sessions` lists them.")
        return matches[0]

    def latest(self) -> str:
        """The person's last session in this folder, or failing that, elsewhere in its working tree."""
        nearby = []
        for name, file in sorted(self._files().items(), key=lambda item: -item[1].stat().st_mtime_ns):
            with suppress(OSError, Refused), closing(_records(file)) as records:
                folder = next(records, {}).get("folder", str(self._root))  # earlier releases stored none
                if folder and any(record.get("kind") == "prompt" for record in records):
                    if Path(folder) == self._folder:
                        return name
                    nearby += [name] if find_layout(Path(folder)).root == self._root else []
        if not nearby:
            raise NoSuchSession("There is no session of yours here to go on with. Leave --continue out to start one.")
        return nearby[0]

    def summaries(self) -> list[Summary]:
        """The newest first."""
        found = []
        for name, file in self._files().items():
            with suppress(OSError, Refused):  # one that cannot be read says why when it is resumed
                found.append(Summary(name, "", file.stat().st_mtime))
                prompts = (record for record in _records(file) if record.get("kind") == "prompt")
                found[-1].title = _title(str(next(prompts, {}).get("text", "")), 80)
        return sorted(found, key=lambda summary: -summary.updated)

    def _file(self, session_id: str) -> Path | None:
        """Of two copies, the longer is the one that went on."""
        copies = [file for folder in self.folders if (file := folder / f"{session_id}.jsonl").is_file()]
        return max(copies, key=lambda file: file.stat().st_size, default=None)

    def _files(self) -> dict[str, Path]:
        names = {file.stem for folder in self.folders for file in folder.glob("*.jsonl")}
        return {name: file for name in names if (file := self._file(name))}


class SavedSession:
    """Open in one process at a time. `messages` is what the model sees; the file keeps everything."""

    def __init__(self, path: Path, folder: Path | None = None) -> None:
        self.id, self.path, self._folder = path.stem, path, folder
        self.model: ModelChoice | None = None
        self.turns: list[SavedTurn] = []
        self.undone: list[SavedTurn] = []  # the one to redo comes last
        self.messages: list[Message] = []
        self.spent: list[Spend] = []
        self.files: dict[str, str] = {}  # a digest of each, as the model last saw it
        self.changed: set[str] = set()  # those that it wrote
        self.created = time.time()
        self.rewrites = 0
        self.tokens = 0  # an estimate, of `messages`
        self._file: BinaryIO | None = None
        self._torn = False

    def load(self, source: Path) -> None:
        if source == self.path:
            self._open()
        try:
            for record in _records(source):
                # A damaged record is passed over, and `paired` mends what its loss leaves open.
                with suppress(KeyError, TypeError, ValueError):
                    self._replay(record)
        except BaseException:
            self.close()
            raise
        self.messages = paired(self.messages)
        self.tokens = sum(map(compaction.tokens, self.messages))
        if source != self.path:  # it cannot be written where it is: go on in a copy
            size = self._open()
            self._write(source.read_bytes()[size:] + b"\n")

    def save(self) -> None:
        """Make the file now, so that the id can be resumed even if nothing is said."""
        if self._file is None and not self._open():
            folder = self._folder and str(self._folder)
            self._append(
                {"type": "session", "format": FORMAT, "id": self.id, "created": self.created, "folder": folder}
            )

    def add(self, message: Message) -> None:
        self._append(_record(message))
        self.messages.append(message)
        self.tokens += compaction.tokens(message)

    def spend(self, spend: Spend) -> None:
        self._append({"type": "spend", **as_data(spend)})
        self.spent.append(spend)

    def note_file(self, path: str, digest: str, changed: bool = False) -> None:
        if changed or self.files.get(path) != digest:
            self._enter({"type": "file", "path": path, "digest": digest, "changed": changed})

    def note_model(self, choice: ModelChoice | None) -> None:
        if choice and choice != self.model:
            self._enter({"type": "model", **as_data(choice)})

    def begin_turn(self, prompt: User, recorded: bool) -> None:
        self._enter({"type": "turn", "title": _title(prompt.text, 60), "recorded": recorded})
        self.add(prompt)

    def note_changes(self, changes: CallChanges) -> None:
        self._enter({"type": "changes", "of": as_data(changes)})

    def undo_turn(self, way_back: CallChanges | None) -> None:
        self._enter({"type": "undo", "way_back": way_back and as_data(way_back)})

    def redo_turn(self) -> None:
        self._enter({"type": "redo"})

    def rewrite(self, messages: list[Message]) -> None:
        """From here on the model sees `messages` in place of all that came before."""
        self._append({"type": "rewrite", "messages": [_record(message) for message in messages]})
        self.messages, self.tokens = messages, sum(map(compaction.tokens, messages))
        self.rewrites += 1

    def transcript(self) -> list[Message]:
        return read_transcript(self.path) if self.path.exists() else []

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _enter(self, record: Json) -> None:
        self._append(record)
        self._replay(record)

    def _moment(self) -> Moment:
        return Moment(self.messages, len(self.messages), self.rewrites, dict(self.files), set(self.changed))

    def _return_to(self, moment: Moment) -> None:
        self.messages, self.rewrites = paired(moment.history[: moment.length]), moment.rewrites
        self.files, self.changed = dict(moment.files), set(moment.changed)
        self.tokens = sum(map(compaction.tokens, self.messages))

    def _replay(self, record: Json) -> None:
        if record["type"] == "session":
            self.created = float(record["created"])
        elif record["type"] == "turn":
            self.turns.append(SavedTurn(record["title"], self._moment(), record["recorded"]))
            self.undone = []
        elif record["type"] == "changes" and self.turns:
            self.turns[-1].calls[record["of"]["call"]] = CallChanges.read(record["of"])
        elif record["type"] == "undo" and self.turns:
            way_back = [CallChanges.read(record["way_back"])] if record["way_back"] else []
            self.undone.append(turn := replace(self.turns.pop(), end=self._moment(), way_back=way_back))
            self._return_to(turn.start)
        elif record["type"] == "redo" and self.undone:
            self.turns.append(turn := self.undone.pop())
            self._return_to(turn.end or turn.start)
        elif record["type"] == "model":
            self.model = build(ModelChoice, record)
        elif record["type"] == "rewrite":
            self.messages = [_message(inner) for inner in record["messages"]]
            self.rewrites += 1
        elif record["type"] == "file":
            self.files[record["path"]] = record["digest"]
            self.changed.update([record["path"]] if record["changed"] else ())
        elif record["type"] == "spend":
            self.spent.append(Spend(record["provider"], record["model"], TokenUsage(**record["usage"])))
        elif record["type"] in _CLASSES:
            self.messages.append(_message(record))

    def _open(self) -> int:
        """Take the file, and return its size."""
        try:
            private_folder(self.path.parent)
            descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unsaved(error) from error
        if not try_lock(descriptor):
            os.close(descriptor)
            raise Refused(f"Session {self.id} is in use by another Neo. Close that one first.")
        self._file = os.fdopen(descriptor, "ab", buffering=0)
        size = os.fstat(descriptor).st_size
        self._torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        return size

    def _append(self, record: Json) -> None:
        self.save()
        self._write(json.dumps(record, separators=(",", ":")).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        assert self._file
        rest = memoryview(b"\n" + data if self._torn else data)
        self._torn = True
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise self._unsaved(error) from error
        self._torn = False

    def _unsaved(self, error: OSError) -> Refused:
        return Refused(f"Cannot save the session in {self.path.parent}: {error.strerror}. Mend that and resume it.")


def read_transcript(file: Path) -> list[Message]:
    """Every message of a session, compacted or not, but for undone turns. It takes no lock."""
    turns: list[list[Message]] = [[]]
    undone: list[list[Message]] = []
    for record in _records(file):
        with suppress(KeyError, TypeError, ValueError):
            if record["type"] in _CLASSES:
                turns[-1].append(_message(record))
            elif record["type"] == "turn":
                turns.append([])
            elif record["type"] == "undo" and turns[1:]:
                undone.append(turns.pop())
            elif record["type"] == "redo" and undone:
                turns.append(undone.pop())
    return [message for turn in turns for message in turn]


def _title(prompt: str, limit: int) -> str:
    return one_line(as_typed(prompt).partition("\n[Attached ")[0], limit)


def _records(file: Path) -> Generator[Json]:
    with file.open("rb") as lines:
        for line in lines:
            try:
                record = json.loads(line)
            except ValueError:
                continue  # the line that a crash cut short
            if isinstance(record, dict):
                if record.get("type") == "session" and record.get("format") != FORMAT:
                    raise Refused(f"{file} was written by a newer Neo. Upgrade neta to open it.")
                yield record


def _record(message: Message) -> Json:
    return {
        "type": _TYPES[type(message)],
        **{key: value for key, value in as_data(message).items() if value or key == "text"},
    }


def _message(record: Json) -> Message:
    return build(_CLASSES[record["type"]], record)
