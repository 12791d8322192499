"""What the page's buttons do. Each is an operation of a hub or, where there is no hub, a command of neta's."""

import json
import re
import subprocess
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import Field
from starlette.datastructures import State

from neta.base.errors import Refused
from neta.base.home import own_command
from neta.base.text import count, one_line
from neta.confine.ancestry import LEADER
from neta.hub.operations.kinds import TEXT_LIMIT, Arguments, CommitId, Text, Word
from neta.quick.wire import call, open_line
from neta.settings.validation import validate
from neta.store.database import StoreFault
from neta.store.page import page_path, ring
from neta.store.receipts import ARRIVED, KeySpent, has_arrived
from neta.store.registry import live_in
from neta.web import needs, pairing
from neta.web.repositories import known_repositories
from neta.web.stores import find_live, store_of, worker_of

_RESUMED = "neta: the user has resumed this session. Call neta_status, then say where things stand, or carry on."
_REOPENED = "neta: the user has reopened this session to write to {who}. Wait for its outcome, then tell them of it."
_OPENING: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # by session or repository


class Acknowledgement(NamedTuple):
    text: str
    go: str | None = None  # an address to open


Given = TypeVar("Given", bound=Arguments)
Handler = Callable[[State, object], Acknowledgement]
ACTIONS: dict[str, Handler] = {}


def _action(arguments: type[Given]) -> Callable[[Callable[[State, Given], Acknowledgement]], None]:
    def register(handler: Callable[[State, Given], Acknowledgement]) -> None:
        ACTIONS[handler.__name__] = lambda state, body: handler(state, validate(arguments, body, "This"))

    return register


class OfSession(Arguments):
    session: Word


class OfWorker(OfSession):
    who: Word


def _socket_of(session: str) -> str:
    if live := find_live(session):
        return live.socket
    raise Refused("This session has closed. Resume it, then try again.")


def _ask_hub(session: str, operation: str, **arguments: object) -> Acknowledgement:
    return Acknowledgement(call(_socket_of(session), operation, arguments)["text"])


def _command(*arguments: str, directory: str = "/", stdin: str = "") -> dict[str, Any]:
    """In a session of its own, so that it finishes even if the page's server is interrupted."""
    argv, data = own_command(*arguments, "--json"), stdin.encode(errors="replace")
    done = subprocess.run(argv, cwd=directory, input=data, capture_output=True, start_new_session=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().removeprefix("neta: ")
        raise Refused(said or f"`neta {arguments[0]}` ended with code {done.returncode}. Try it in a terminal.")
    return dict(json.loads(done.stdout))


class QuestionReply(OfSession):
    id: Word
    allow: bool
    message: str = ""


@_action(QuestionReply)
def answer(_: State, given: QuestionReply) -> Acknowledgement:
    return _ask_hub(given.session, "answer", id=given.id, allow=given.allow, message=given.message.strip())


class LineComment(Arguments):
    path: str
    side: Literal["old", "new"]
    start: int
    end: int
    code: str
    text: Text
    commit: str = Field("", pattern="^[0-9a-f]{0,64}$")  # whose diff it was written on

    def __str__(self) -> str:
        lines = f"line {self.start}" if self.start == self.end else f"lines {self.start}-{self.end}"
        version = " as removed or replaced" if self.side == "old" else self.commit and f" at {self.commit[:10]}"
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.code))])
        return f"`{one_line(self.path, 1000)}`, {lines}{version}:\n{fence}\n{self.code}\n{fence}\n{self.text.strip()}"


class Letter(OfWorker):
    once: str = Field(pattern=r"^\w{8,64}$")
    message: str = ""
    comments: list[LineComment] = Field([], max_length=500)
    commit: CommitId | None = None  # that the comments are on
    reopen: bool = False  # the person was shown that the session is closed

    @property
    def text(self) -> str:
        if not self.comments:
            return self.message
        head = f"I have read your change, and have {count(len(self.comments), 'comment')}. Address each, and commit."
        return "\n\n".join(filter(None, [head, self.message.strip(), *map(str, self.comments)]))


@_action(Letter)
def send(_: State, given: Letter) -> Acknowledgement:
    if not given.text.strip():
        raise Refused("There is nothing to send. Write something first.")
    if len(given.text) > TEXT_LIMIT:
        raise Refused(f"A message is at most {TEXT_LIMIT:,} characters. Shorten it, or send it in parts.")
    with store_of(given.session) as store:
        who = LEADER if given.who == LEADER else worker_of(store, given.who).id
    with _OPENING[given.session]:
        with store_of(given.session) as store:
            if has_arrived(store, given.once, given.text):  # its session may have closed since
                return Acknowledgement(ARRIVED)
        if given.reopen and not store.live:
            reopen = ("start", "-", f"--resume={given.session}")
            if who == LEADER:
                _command(*reopen, f"--once={given.once}", stdin=given.text)
                return Acknowledgement("The session is resumed, and its leader has your message.")
            _command(*reopen, stdin=_REOPENED.format(who=who))
    return _ask_hub(given.session, "send", workerId=who, message=given.text, once=given.once, commentsOn=given.commit)


@_action(OfSession)
def resume(_: State, given: OfSession) -> Acknowledgement:
    with _OPENING[given.session]:
        if not find_live(given.session):
            _command("start", "-", f"--resume={given.session}", stdin=_RESUMED)
    return Acknowledgement("The session is live again.")


@_action(OfWorker)
def kill(_: State, given: OfWorker) -> Acknowledgement:
    said = _ask_hub(given.session, "kill", workerId=given.who).text
    return Acknowledgement(said.partition("\n")[0])


@_action(OfSession)
def stop(_: State, given: OfSession) -> Acknowledgement:
    connection, lines, answer = open_line(_socket_of(given.session), "stop")
    with suppress(ConnectionError), connection, lines:
        lines.read()  # until the hub has gone
    return Acknowledgement(answer["text"])


class ChangeOrder(OfWorker):
    op: Literal["land", "discard", "undo", "redo"]
    expect: CommitId | None = None
    squash: bool = False
    instead: bool = False
    spare_unsure: bool = False


@_action(ChangeOrder)
def move(_: State, given: ChangeOrder) -> Acknowledgement:
    if given.op == "land" and not given.expect:
        raise Refused("The page lands only the commit that it has shown. Reload it.")
    with store_of(given.session) as store:
        who = worker_of(store, given.who).id
    if store.live:
        options = given.model_dump(include={"op", "expect", "squash", "instead", "spare_unsure"}, by_alias=True)
        return _ask_hub(given.session, "move", workerId=who, **options)
    flags = [f"--expect={given.expect}", *(["--squash"] if given.squash else [])] if given.op == "land" else []
    flags += ["--instead"] if given.op == "land" and given.instead else []
    flags += ["--spare-unsure"] if given.op == "undo" and given.spare_unsure else []
    return Acknowledgement(_command(given.op, who, f"--session={given.session}", *flags)["summary"])


class PullOrder(OfWorker):
    expect: CommitId
    draft: bool = False


@_action(PullOrder)
def pull(_: State, given: PullOrder) -> Acknowledgement:
    """Only a live session can follow it."""
    with store_of(given.session) as store:
        who = worker_of(store, given.who).id
    if store.live:
        return _ask_hub(given.session, "pr", workerId=who, expect=given.expect, draft=given.draft, follow=True)
    flags = [f"--session={given.session}", f"--expect={given.expect}", *(["--draft"] if given.draft else [])]
    return Acknowledgement(f"Its pull request is {_command('pr', who, *flags)['url']}.")


class NewTask(Arguments):
    repository: Word
    once: str = Field(pattern=r"^\w{8,64}$")
    message: Text
    leader: str = Field("", pattern=r"^[\w.-]{0,40}$")
    hold: bool = False
    to_live: bool = False  # the person was shown that it would go to the leader that is there


@_action(NewTask)
def start(state: State, given: NewTask) -> Acknowledgement:
    if not any(each.key == given.repository for each in known_repositories(state.inbox.sessions(), state.started_in)):
        raise Refused("neta does not know that repository, or it is gone. Run `neta` in it once.")
    with _OPENING[given.repository]:
        sessions = state.inbox.sessions()
        place = next(each for each in known_repositories(sessions, state.started_in) if each.key == given.repository)
        # A first try whose answer was lost may have gone the other way: a session has opened or closed since.
        for earlier in [each for each in sessions if each.directory == place.directory][:5]:
            with suppress(StoreFault), store_of(earlier.id) as store:  # one that is still opening has had nothing
                if has_arrived(store, given.once, given.message):
                    return Acknowledgement(ARRIVED, page_path(earlier.id))
        if given.to_live and not place.live:
            raise Refused("The session there has closed. Choose how a new one is to start, then try again.")
        if given.to_live and place.live:
            said = _ask_hub(place.live.id, "send", workerId=LEADER, message=given.message, once=given.once)
            return said._replace(go=page_path(place.live.id))
        options = [f"--once={given.once}", *([f"--leader={given.leader}"] if given.leader else [])]
        options += ["--hold"] if given.hold else []
        try:
            started = _command("start", "-", *options, directory=place.directory, stdin=given.message)
        except Refused as refusal:  # what is left of this start must not stand in the way of the next
            raise refusal if live_in(Path(place.directory)) else KeySpent(str(refusal)) from None
    return Acknowledgement(f"Started, and led by {started['leader']}.", page_path(started["session"]))


class OneThing(Arguments):
    id: Word


@_action(OneThing)
def dismiss(_: State, given: OneThing) -> Acknowledgement:
    needs.dismiss(given.id)
    ring()
    return Acknowledgement("Dismissed. The session's plan still shows it.")


@_action(OneThing)
def revoke(_: State, given: OneThing) -> Acknowledgement:
    return Acknowledgement(f"Revoked {count(pairing.revoke(given.id), 'browser')}.")
