"""A room that is handed to a neta session. Neo lies below the orchestrator, so this goes through its commands."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from neta.base.errors import Refused
from neta.base.home import own_command
from neta.base.text import plain
from neta.neo.base.schema import Json
from neta.neo.config.model import Binding, Gateway
from neta.neo.config.routing import Envelope, binding_for
from neta.neo.gateway.chat.outbox import ChatOutbox
from neta.neo.gateway.chat.questions import ChatQuestions, outcome_of
from neta.neo.gateway.chat.service import backoff
from neta.neo.gateway.chat.store import ChatStore, RoomTeam
from neta.neo.gateway.records import RoomMessage
from neta.neo.gateway.session_tasks import SessionTasks

MESSAGE_LIMIT = 30_000  # characters, which fit in one argument of a command
COMMAND_SECONDS = 180
WAIT_SECONDS = 120
TRIES_AFTER_A_RESTART = 6


def repository_of(binding: Binding | None, workspace: Path) -> str | None:
    return str(workspace / Path(binding.repository).expanduser()) if binding and binding.repository else None


class RoomTeams:
    def __init__(
        self,
        tasks: TaskGroup,
        gateway: Gateway,
        workspace: Path,
        store: ChatStore,
        outbox: ChatOutbox,
        questions: ChatQuestions,
        log: Callable[[str], None],
    ) -> None:
        self._gateway, self._workspace, self._store, self._log = gateway, workspace, store, log
        self._outbox, self._questions = outbox, questions
        self._failures: Counter[str] = Counter()
        self._follow = SessionTasks(tasks, self._take_news, log).wake
        self.pass_on_verdict = SessionTasks(tasks, self._answer, log).wake
        for team in store.followed_teams():
            self._follow(team.session)
        for question in store.open_questions():
            self.pass_on_verdict(question.id)

    def repository(self, place: Envelope) -> str | None:
        """From the config and never from the records, so that a room which was taken out hears nothing more."""
        return repository_of(binding_for(self._gateway, place), self._workspace)

    async def hand_over(self, message: RoomMessage) -> str:
        """Returns what to tell the room."""
        if len(message.text) > MESSAGE_LIMIT:
            raise Refused(f"A message to a team is at most {MESSAGE_LIMIT:,} characters. Put the rest in a file.")
        for failures in range(1, TRIES_AFTER_A_RESTART if message.starts > 1 else 0):
            try:
                return await self._hand_over(message)
            except Refused:  # the last daemon's command may still be starting the session
                await anyio.sleep(backoff(failures))
        return await self._hand_over(message)

    async def _hand_over(self, message: RoomMessage) -> str:
        place, text = message.envelope, plain(message.text)
        binding, repository = binding_for(self._gateway, place), self.repository(place)
        assert binding and repository
        once = f"--once={message.session}-{message.number}-{message.received}"
        team = self._store.latest_team(place, repository)
        live = await self._is_live(team.session) if team else None
        with anyio.CancelScope(shield=True):  # a session that has started must be on record, if only to be stopped
            if team and live:
                await self._neta("send", f"--session={team.session}", once, "--", "leader", text)
                session, reply = team.session, f"Passed on to the leader of session {team.session}."
            else:
                flags = [f"--resume={team.session}"] if team and live is not None else []
                flags += [f"--leader={binding.leader}"] if binding.leader else []
                flags += ["--hold"] if binding.hold else []
                session = (await self._neta("start", once, *flags, "-", stdin=text, cwd=repository))["session"]
                reply = f"Session {session} is at work in {Path(repository).name}. /stop ends it."
            self._store.note_handed(session, place, repository)
        self._follow(session)
        return reply

    async def stop(self, here: Callable[[Envelope], bool]) -> list[str]:
        """A line for each session that was ended, or could not be."""
        lines = []
        for team in self._store.followed_teams():
            try:
                if here(team.place) and await self._is_live(team.session):
                    await self._neta("stop", f"--session={team.session}")
                    lines.append(f"Stopped session {team.session}.")
            except Refused as refusal:
                lines.append(f"Session {team.session} was not stopped. {refusal}")
        return lines

    async def _take_news(self, session: str) -> bool:
        team = self._store.team(session)
        if not (team and team.followed and self.repository(team.place) == team.repository):
            return False
        try:
            news = await self._neta(
                "replies", f"--session={session}", f"--after={team.cursor}", f"--wait={WAIT_SECONDS}"
            )
        except Refused as refusal:  # as when the session ends during the wait
            self._failures[session] += 1
            if self._failures[session] == 3:
                self._log(f"Session {session} cannot be followed, and is tried again. {refusal}")
            await anyio.sleep(backoff(self._failures[session]))
            if await self._is_live(session) is not None:
                return True
            news = {"replies": [], "questions": [], "cursor": team.cursor, "live": False}  # it was pruned
        del self._failures[session]
        if news["live"] or self._store.team(session) == team:  # else a message has opened it again meanwhile
            with self._store.transaction():
                self._tell(team, news)
        return True

    def _tell(self, team: RoomTeam, news: Json) -> None:
        for reply in news["replies"]:
            text = _leaders(reply["text"]) if reply["from"] == "leader" else f"neta: {reply['text']}"
            self._outbox.say(team.place, text + (_standing(team, news) if reply is news["replies"][-1] else ""))
        waiting = {question["id"]: question for question in news["questions"] if news["live"]}
        for shown in self._store.open_questions():
            if shown.team == team.session and shown.team_question not in waiting and not shown.verdict:
                self._questions.close(shown.id, "This was answered elsewhere, or withdrawn.")
        for its_id, question in waiting.items():
            if not self._store.was_asked(team.session, its_id):
                self._questions.put(team.place, _worded(question), team.session, its_id)
        if not news["live"]:
            self._outbox.say(team.place, f"Session {team.session} has ended. A message here opens it again.")
        self._store.note_followed(team.session, news["cursor"], news["live"])

    async def _answer(self, asked: str) -> bool:
        question = self._store.question(asked)
        if question and question.open and question.verdict and question.team_question:
            try:
                await self._neta("answer", f"--session={question.team}", question.team_question, question.verdict)
                self._questions.close(asked, outcome_of(question))
            except Refused as refusal:
                self._questions.close(asked, f"The session did not take this answer. {refusal}")
        return False

    async def _is_live(self, session: str) -> bool | None:
        """None if there is no such session any more."""
        rows = (await self._neta("sessions", "--all"))["sessions"]
        return next((bool(row["live"]) for row in rows if row["id"] == session), None)

    async def _neta(self, command: str, *arguments: str, stdin: str = "", cwd: str = "/") -> Json:
        try:
            with anyio.fail_after(COMMAND_SECONDS):
                done = await anyio.run_process(
                    own_command(command, "--json", *arguments),
                    input=stdin.encode() or None,
                    stdin=None if stdin else subprocess.DEVNULL,
                    cwd=cwd,
                    check=False,
                    start_new_session=True,
                )
        except TimeoutError:
            raise Refused(f"`neta {command}` took over {COMMAND_SECONDS} s. Look at `neta sessions`.") from None
        except OSError as error:
            raise Refused(f"Cannot run `neta {command}` in {cwd}: {error.strerror}. Check the binding.") from error
        remarks = done.stderr.decode(errors="replace").strip().removeprefix("neta: ")
        if done.returncode:
            raise Refused(remarks or f"`neta {command}` ended with code {done.returncode}.")
        if remarks:
            self._log(f"neta {command}: {remarks}")
        try:
            return dict(json.loads(done.stdout))
        except ValueError as error:
            raise Refused(f"`neta {command} --json` printed no JSON. Run it in a terminal to see why.") from error


def _leaders(text: str) -> str:
    """No line of the leader's may pass for the host's."""
    return re.sub(r"(?im)^(?=[^\S\n]*neta:)", "> ", plain(text))


def _standing(team: RoomTeam, news: Json) -> str:
    """What the host knows, under what the leader says."""
    lines = [f"neta: still at work: {', '.join(news['working'])}."] if news["working"] and news["live"] else []
    lines += [f"neta: {held} is held. To land it: neta land {held} --session {team.session}" for held in news["held"]]
    return "".join(f"\n\n{line}" for line in lines)


def _worded(question: Json) -> str:
    request = "run this" if question["kind"] == "command" else "make this edit"
    return f"{question['workerId']} asks to {request}, in {question['directory']}:\n{question['text']}"
