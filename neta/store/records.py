"""The small records of a session. All are stored, so a field is never renamed or given a new meaning."""

from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel

from neta.base.tiers import TIERS


class BoundsInForce(BaseModel):
    sandbox: str
    writable: list[str]
    hidden: list[str]


class Driven(BaseModel):
    """A leader that has no terminal."""

    task: str
    model: str | None = None
    busy: bool = True
    problem: str = ""  # why it did not finish its last turn


class About(BaseModel):
    """The session itself."""

    id: str
    directory: str
    created_at: float
    opened_at: float
    leader: str | None = None  # None under an MCP host of the user's own
    conversation: str | None = None
    prompted: bool = False  # the leader's conversation has had a message, so its CLI can resume it
    tiers: list[str] = list(TIERS)
    confinement: dict[str, str] = {}  # backend: what keeps its readers from writing
    confines_writers: bool = False
    writer_bounds: BoundsInForce | None = None  # None if they are off, or no sandbox works
    warnings: list[str] = []
    unattended: bool = False  # led by `neta run`, so nobody can approve anything
    driven: Driven | None = None
    holds: bool = False  # as under `writers.land: hold`, whatever the settings say
    commands: int = 0  # neta_exec calls so far
    questions: int = 0  # put to the person so far


class Slot(BaseModel):
    holder: str | None = None
    queue: list[str] = []


class OpenQuestion(BaseModel):
    id: str
    asker: str  # a worker's id, or the leader
    kind: Literal["command", "edit"]
    text: str  # the command or the diff
    directory: str
    asked_at: float

    @property
    def request(self) -> str:
        return "asks to run this" if self.kind == "command" else "asks to make this edit"


class OpenQuestions(BaseModel):
    waiting: list[OpenQuestion] = []


class Untold(BaseModel):
    """Work whose end `notifyUrls` have not heard of."""

    workers: list[str] = []
    leader: bool = False


class Receipts(BaseModel):
    digests: dict[str, str] = {}  # of the latest messages, by the key that their sender gave


class Rooms(BaseModel):
    seen: dict[str, int] = {}  # room: the last entry that the leader was given


class Kind(StrEnum):
    """What an entry of a transcript is."""

    PROMPT = "prompt"
    TEXT = "text"
    THOUGHT = "thought"
    TOOL = "tool"
    OUTPUT = "output"
    DIFF = "diff"
    PLAN = "plan"
    PROGRESS = "progress"
    HOST = "host"  # neta's own remarks: states, refusals, checks
    POST = "post"
    QUESTION = "question"  # for the person's permission


class Entry(NamedTuple):
    number: int
    kind: str
    text: str
    author: str
    time: float


class Note(NamedTuple):
    number: int
    text: str
    open: bool

    @property
    def id(self) -> str:
        return f"n{self.number}"


class Discovery(NamedTuple):
    number: int
    worker: str
    impact: str
    finding: str
    suggestion: str
    resolution: str | None

    @property
    def id(self) -> str:
        return f"d{self.number}"
