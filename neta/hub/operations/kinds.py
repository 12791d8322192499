"""What an operation is."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from anyio import Event, to_thread
from anyio.abc import TaskGroup
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from neta.base.text import encodable
from neta.confine.ancestry import started_by_agent
from neta.hub.background import Background
from neta.hub.display import Display
from neta.hub.pulls.following import PullFollowers
from neta.hub.schemas import tool_schema
from neta.hub.session import Session
from neta.hub.supervisor import Supervisor
from neta.hub.waking import Waker
from neta.settings.validation import validate
from neta.store.store import Store
from neta.team.change import Actor

TEXT_LIMIT = 200_000
REMARK_LIMIT = 16_000


def _worded(value: object) -> object:
    return encodable(value) if isinstance(value, str) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty; say something")
    return text


def _commit_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{7,64}", text):
        raise ValueError("give a commit's id, or at least its first 7 digits")
    return text


Word = Annotated[str, Field(max_length=200), BeforeValidator(_worded)]
Text = Annotated[str, Field(max_length=TEXT_LIMIT), BeforeValidator(_worded), AfterValidator(_not_blank)]
Remark = Annotated[str, Field(max_length=REMARK_LIMIT), BeforeValidator(_worded), AfterValidator(_not_blank)]
CommitId = Annotated[str, AfterValidator(_commit_id)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, allow_inf_nan=False, defer_build=True)


class OneWorker(Arguments):
    worker_id: Word


class Reply(NamedTuple):
    text: str
    data: dict[str, Any] | Callable[[], dict[str, Any]] | None = None  # for --json; a function if it is costly

    def json(self) -> dict[str, Any]:
        return self.data() if callable(self.data) else self.data or {}


class Caller(Enum):
    LEADER = auto()
    PERSON = auto()  # a command in a terminal, a hook or a script
    WORKER = auto()


@dataclass(frozen=True)
class Hub:
    session: Session
    supervisor: Supervisor
    waker: Waker
    background: Background
    display: Display
    tasks: TaskGroup  # for work that outlives a call
    stopping: Event = field(default_factory=Event)
    tools_listed: Event = field(default_factory=Event)  # to the leader

    @property
    def store(self) -> Store:
        return self.session.store

    @cached_property
    def followers(self) -> PullFollowers:
        return PullFollowers(self.session, self.supervisor, self.tasks)


@dataclass(frozen=True)
class Call:
    hub: Hub
    caller: Caller
    worker_id: str = ""
    pid: int | None = None  # of a command
    send_part: Callable[[str], Awaitable[None]] | None = None  # if the caller takes a long text ahead of the reply

    @property
    def actor(self) -> Actor:
        """A command is the leader's too if it ran that in its own shell, or by neta_exec."""
        by_agent = self.pid is not None and started_by_agent(self.pid, self.hub.session.folder.parent)
        return "user" if self.caller is Caller.PERSON and not by_agent else "leader"


Given = TypeVar("Given", bound=Arguments)


@dataclass(frozen=True)
class Operation(Generic[Given]):
    arguments: type[Given]
    handler: Callable[[Call, Given], Awaitable[Reply]]
    description: str = ""  # one that has a description is listed as a tool
    read_only: bool = False
    # For one that needs only the store, and so serves a closed session too.
    reader: Callable[[Store, Given], Reply] | None = None

    @cached_property
    def schema(self) -> dict[str, Any]:
        return tool_schema(self.arguments)

    async def perform(self, name: str, call: Call, arguments: object) -> Reply:
        return await self.handler(call, validate(self.arguments, _without_nulls(arguments), name))


def reading(arguments: type[Given], reader: Callable[[Store, Given], Reply], description: str = "") -> Operation[Given]:
    async def handler(call: Call, given: Given) -> Reply:
        call.hub.session.journal.flush()
        return reader(call.hub.store, given)

    return Operation(arguments, handler, description, read_only=True, reader=reader)


def asking_git(arguments: type[Given], prepare: Callable[[Store, Given], Callable[[], Reply]]) -> Operation[Given]:
    """As `reading`, for one that takes time. `prepare` reads the store, and what it returns runs in a thread."""

    async def handler(call: Call, given: Given) -> Reply:
        return await to_thread.run_sync(prepare(call.hub.store, given))

    return Operation(arguments, handler, read_only=True, reader=lambda store, given: prepare(store, given)())


def _without_nulls(value: object, depth: int = 4) -> object:
    """Some models fill in every field, with null or "" for those that they do not mean."""
    if depth and isinstance(value, dict):
        return {key: _without_nulls(inner, depth - 1) for key, inner in value.items() if inner not in (None, "")}
    return [_without_nulls(inner, depth - 1) for inner in value] if depth and isinstance(value, list) else value
