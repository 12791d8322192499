"""What a hub and the far side say to each other. Both run the same version, so none of it is a stored format."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from neta.acp.calls import ToolCall
from neta.backends.asking import Asked
from neta.backends.failures import Cause
from neta.backends.specs import Tokens
from neta.places.link import Method
from neta.places.site import Ran, Use
from neta.repo.transfer import ObjectId, TreeState

Json = dict[str, Any]
Name = Annotated[str, Field(pattern=r"^\w[\w.-]{0,199}$")]  # of a folder


@dataclass(frozen=True)
class Opening:
    repository: Name
    folder: Name
    worker: str
    token: str
    branch: str | None  # a writer's
    writer: bool
    checkout: str  # the person's, which a cluster's nodes may see too
    subfolder: str
    git_settings: dict[str, str]
    ignore_rules: str  # those that no commit holds
    object_format: Literal["sha1", "sha256"]
    writers: Json
    copies: Json
    confine: bool
    env: dict[str, str]
    allowed_parts: list[str]
    finished: list[Name]  # the folders of this session that are no longer needed


@dataclass(frozen=True)
class Opened:
    folder: str
    port: int | None
    confined: bool
    sandboxed: bool


@dataclass(frozen=True)
class Holdings:
    lacks: list[ObjectId]
    tips: list[ObjectId]
    shallow: list[ObjectId]


@dataclass(frozen=True)
class Arrived:
    """A pack has been sent. Of `commits`, each is to be kept, under the name of a branch if it has one."""

    commits: dict[ObjectId, str | None] = field(default_factory=dict)
    shallow: list[ObjectId] = field(default_factory=list)


@dataclass(frozen=True)
class Placing:
    state: TreeState
    base: ObjectId


@dataclass(frozen=True)
class Seen:
    state: TreeState | None  # None if it has no worktree
    folder_id: str = ""
    set_up: bool = False
    changed: bool = False  # since it was placed, or last came home


@dataclass(frozen=True)
class Asking:
    """For the commits of a state, or else for its uncommitted files."""

    state: TreeState
    commits: bool
    known: list[ObjectId]


@dataclass(frozen=True)
class Running:
    command: str
    use: Use
    seconds: float
    limit: int


@dataclass(frozen=True)
class Checking:
    commands: list[str]
    uncommitted_code: list[str]
    generated: list[str]


@dataclass(frozen=True)
class Doubts:
    uncommitted_code: list[str]
    doubt: str


@dataclass(frozen=True)
class Starting:
    backend: str
    settings: Json
    title: str
    model: str | None
    conversation: str | None
    seconds: float


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str
    resets_at: float | None = None
    not_reopened: bool = False


@dataclass(frozen=True)
class AgentFacts:
    conversation: str = ""
    steerable: bool = False
    model: str | None = None
    model_refusal: str = ""
    left_out: str = ""
    reply: Json = field(default_factory=dict)
    failure: Failure | None = None


# The hub calls these.
OPEN: Method[Opening, Opened] = Method("open", Opening, Opened)
HOLDINGS: Method[list[str], Holdings] = Method("holdings", list[ObjectId], Holdings)
ARRIVED: Method[Arrived, None] = Method("arrived", Arrived)
PLACE: Method[Placing, Seen] = Method("place", Placing, Seen)
LOOK: Method[None, Seen] = Method("look", None, Seen)
ASK: Method[Asking, list[str]] = Method("ask", Asking, list[ObjectId])  # answers with the commits that it made
CAME_HOME: Method[TreeState, None] = Method("came_home", TreeState)
SET_UP: Method[None, None] = Method("set_up", None)
UNFIT: Method[list[str], str] = Method("unfit", list[str], str)
DOUBTS: Method[Checking, Doubts] = Method("doubts", Checking, Doubts)
RUN: Method[Running, Ran] = Method("run", Running, Ran)
REFUSALS: Method[tuple[str, str], list[str]] = Method("refusals", tuple[str, str], list[str])
NOTES: Method[None, dict[str, list[str]]] = Method("notes", None, dict[str, list[str]])
REMOVE: Method[list[str], str] = Method("remove", list[str], str)
START: Method[Starting, AgentFacts] = Method("start", Starting, AgentFacts)
PROMPT: Method[str, AgentFacts] = Method("prompt", str, AgentFacts)
CANCEL: Method[None, None] = Method("cancel", None)
STEER: Method[str, bool] = Method("steer", str, bool)
TOKENS: Method[Json, Tokens | None] = Method("tokens", Json, Tokens | None)
NEEDS_PERSON: Method[ToolCall, Asked | None] = Method("needs_person", ToolCall, Asked | None)
REFUSAL: Method[ToolCall, str | None] = Method("refusal", ToolCall, str | None)
STOP: Method[None, None] = Method("stop", None)

# The far side calls these.
GATE: Method[ToolCall, str | None] = Method("gate", ToolCall, str | None)
UPDATED: Method[Json, None] = Method("updated", Json)
CALLED: Method[tuple[str, ToolCall, Json], None] = Method("called", tuple[str, ToolCall, Json])
REFUSED: Method[tuple[ToolCall, str], None] = Method("refused", tuple[ToolCall, str])
NOISE: Method[str, None] = Method("noise", str)
EXITED: Method[None, None] = Method("exited", None)
