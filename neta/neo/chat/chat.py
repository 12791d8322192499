"""What a person's line does, on any screen."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

import anyio

from neta.base.errors import Refused
from neta.base.tasks import Signal
from neta.base.text import nearest
from neta.neo.base.messages import Image, User
from neta.neo.base.schema import Json
from neta.neo.chat import mentions
from neta.neo.chat.attachments import Attachment, require_room
from neta.neo.chat.history import withheld
from neta.neo.chat.inbox import Inbox
from neta.neo.chat.screen import Screen
from neta.neo.config.vault import Vault
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.providers.keys import what_is_missing

LINE_LIMIT = 4 << 20
_COMMAND = re.compile(r"/([\w.-]+)(?:\s+|\Z)")
_HOLDS_A_SECRET = (
    "That seems to hold a password or a key, so it went nowhere. Give a /vault command on its own; "
    "/login and /setup ask for a key."
)
# What a person can change while the shell runs, besides the permissions.
LIVE_KEYS = (
    *("provider", "model", "base_url", "api_key_env", "wire"),
    *("thinking", "reasoning_effort", "show_thinking", "stop_sequences", "active_skills"),
)


@dataclass
class SlashCommand:
    name: str  # without the slash
    usage: str  # what may follow the name
    summary: str
    run: Callable[["Chat", str], Awaitable[None]]  # gets the rest of the line; raises Refused
    choices: Callable[["Chat"], Iterable[str]] = lambda chat: ()  # completions of its first word
    secret: bool = False  # its line may hold a secret: see history.withheld
    mid_turn: bool = False  # it may run between two steps of a turn


@dataclass
class Chat:
    conversation: Conversation
    screen: Screen
    built_in: Mapping[str, SlashCommand]
    attached: list[Attachment] = field(default_factory=list)  # they go with the next prompt
    vault: Vault = field(default_factory=Vault)
    typed_keys: dict[str, str] = field(default_factory=dict, repr=False)  # by provider; never stored
    models: list[str] = field(default_factory=list)  # as last listed, for completion
    last: TurnOutcome | None = None  # None until a turn has ended
    failed: bool = False  # whether any turn has, or any prompt was refused
    leaving: bool = False
    lending: bool = False  # another program has the terminal, and Ctrl-C is meant for it
    inbox: Inbox = field(default_factory=Inbox)
    _working: anyio.CancelScope | None = None
    _begun: Signal = field(default_factory=Signal)

    def __post_init__(self) -> None:
        self.conversation.client.keys.sources += [self.typed_keys.get, self.vault.key_for]
        self.conversation.interjection = self._interjection
        if self.conversation.background:
            self.conversation.background.say = self.screen.say

    @property
    def busy(self) -> bool:
        return self._working is not None

    @property
    def occupied(self) -> bool:
        """Busy, or about to be."""
        return self.busy or bool(self.inbox.lines)

    async def until_busy(self) -> None:
        while not self.busy:
            await self._begun.wait()

    def commands(self) -> dict[str, SlashCommand]:
        """For running, completion and /help. Skills and phases are commands too, but never replace a built-in one."""
        library = self.conversation.library
        prompts = {skill.name: skill.description for skill in library.skills.values()}
        prompts |= {name: saved.description for name, saved in library.commands.items()}
        prompts |= {name: phase.description for name, phase in library.phases.items()}
        own = {name: _prompting(name, summary) for name, summary in prompts.items() if name not in self.built_in}
        return {**self.built_in, **own}

    def live_settings(self) -> Json:
        config = self.conversation.config
        return {key: getattr(config, key) for key in LIVE_KEYS}

    def inherited_settings(self) -> Json:
        """Config keys for another conversation that is to work as this one now does."""
        return self.live_settings() | {"permissions": self.conversation.permissions.mode}

    async def submit(self, line: str) -> None:
        """A prompt, a slash command or a `!` command. A mistake is shown, never raised."""
        await self._attempt(line, self._route)

    async def wake(self, text: str) -> None:
        """A turn that the person did not start: its text is never a command, and their attachments stay queued."""

        async def turn(text: str) -> None:
            self._ended(await self.conversation.ask(text, self.screen, undoable=True))

        await self._attempt(text, turn)

    async def prompt(self, text: str) -> TurnOutcome:
        try:
            return await self._send(text)
        except Refused:
            self.failed = True
            raise

    async def _send(self, text: str) -> TurnOutcome:
        text, images = await self._with_attachments(text)
        await self.unlock_for_key()
        queued, self.attached = self.attached, []
        try:
            return self._ended(await self._turn(text, images))
        except BaseException:  # a prompt that is refused must not lose them
            self.attached = queued + self.attached
            raise

    async def _turn(self, text: str, images: list[Image]) -> TurnOutcome:
        if not self.conversation.config.ralph:
            return await self.conversation.ask(text, self.screen, images, undoable=True)
        if images:
            raise Refused("The Ralph loop takes no images. Use /ralph off, or /attach clear.")
        return await self._prompt_in_loop(text)

    async def _with_attachments(self, text: str) -> tuple[str, list[Image]]:
        """A mentioned file that cannot go along stays a name, which the model's tools may still make use of."""
        if withheld(text) != text:
            raise Refused(_HOLDS_A_SECRET)
        conversation, files = self.conversation, list(self.attached)
        for name in mentions.mentioned(text, conversation.workspace):
            if any(one.name == name for one in files):
                continue
            try:
                file = await anyio.to_thread.run_sync(mentions.read_mentioned, name, conversation.workspace)
                require_room(files, file, conversation.context_size)
            except (Refused, OSError) as error:
                self.screen.complain(f"Only the name was sent. {error}")
                continue
            files.append(file)
            if self.screen.interactive:
                self.screen.say(f"Attached {file.name} ({file.summary}).")
        return "\n\n".join([text, *(one.text for one in files)]), [one.image for one in files if one.image]

    async def _interjection(self) -> User | None:
        """The next line that steers the turn. A command that must wait for its end holds back what follows."""
        while self.inbox.lines and self._fits_mid_turn(self.inbox.lines[0].strip()):
            self.screen.echo(line := self.inbox.lines.popleft())
            try:
                if _COMMAND.match(line.strip()):
                    await self._route(line)
                    continue
                with anyio.CancelScope(shield=True):  # it has left the inbox, so a stop could not give it back
                    message = self.conversation.message(*await self._with_attachments(line))
                    self.attached = []
                    return message
            except (Refused, OSError) as error:
                self.screen.complain(str(error))
        return None

    def _fits_mid_turn(self, text: str) -> bool:
        if named := _COMMAND.match(text):
            return (command := self.built_in.get(named[1].lower())) is not None and command.mid_turn
        return not text.startswith("!") and len(text) <= LINE_LIMIT

    async def _prompt_in_loop(self, text: str) -> TurnOutcome:
        """In the foreground and with the session's own permissions, so the person may be asked."""
        from neta.neo.ralph.loop import Loop
        from neta.neo.ralph.plan import goal_plan

        conversation = self.conversation
        report = await Loop(conversation, goal_plan(text), self.screen, self.screen.say).run()
        conversation.steer(f"[{report}\nThe last iteration's summary: {report.text[:2000]}]")
        if report.state == "passed":
            self.screen.say(str(report))
            return TurnOutcome("done", report.text, report.spent)
        return TurnOutcome(
            "cancelled" if report.state == "stopped" else "error", report.text, report.spent, str(report)
        )

    async def unlock_for_key(self) -> None:
        """Ask for the vault's password when the only key that would do lies in it."""
        config, vault = self.conversation.config, self.vault
        locked = self.screen.interactive and vault.exists and not vault.unlocked
        if locked and what_is_missing(config, self.conversation.client.keys) and config.provider in vault.names():
            password = await self.screen.ask(f"The {config.provider} key is in the vault. Its password", secret=True)
            await anyio.to_thread.run_sync(vault.unlock, password.strip())

    def require_writable(self, what: str) -> None:
        if self.conversation.permissions.locked:
            raise Refused(f"This session was started with --read-only, so it cannot {what}.")

    def interrupt(self) -> None:
        """Stop the turn or the command. What waited behind it comes back to be edited: it may no longer be wanted."""
        if self.lending:
            return
        if unsent := self.inbox.take_back():
            self.screen.give_back(unsent)
        if self.conversation.turn:
            self.conversation.cancel()
        elif self._working:
            self._working.cancel()

    async def _attempt(self, text: str, work: Callable[[str], Awaitable[None]]) -> None:
        try:
            with anyio.CancelScope() as self._working:
                self._begun.fire()
                await work(text)
            if self._working.cancelled_caught:
                self.screen.complain("Stopped.")
        except Refused as error:
            self.screen.complain(str(error))
        except OSError as error:
            self.screen.complain(f"{error.filename or 'That failed'}: {error.strerror or error}.")
        finally:
            self._working = None

    async def _route(self, line: str) -> None:
        text = line.strip()
        if len(text) > LINE_LIMIT:
            raise Refused(f"That is over {LINE_LIMIT >> 20} MB. Put the material in a file, and name that.")
        if named := _COMMAND.match(text):
            await self._command(named[1], text[named.end() :])
        elif text.startswith("!"):
            await self._command("shell", text[1:].strip())
        elif text:
            await self.prompt(line)

    async def _command(self, name: str, rest: str) -> None:
        self.conversation.refresh_library()
        commands = self.commands()
        command = commands.get(name) or commands.get(name.lower())
        if command is None:
            guess = nearest(name, commands)
            raise Refused(
                f"There is no /{name}. " + (f"Did you mean /{guess}?" if guess else "/help lists the commands.")
            )
        if not command.secret and withheld(f"/{name} {rest}") != f"/{name} {rest}":
            raise Refused(_HOLDS_A_SECRET)
        await command.run(self, rest)

    def _ended(self, outcome: TurnOutcome) -> TurnOutcome:
        self.last = outcome
        self.failed |= bool(outcome.problem)
        self.screen.turn_ended(outcome)
        return outcome


def _prompting(name: str, summary: str) -> SlashCommand:
    async def run(chat: Chat, rest: str) -> None:
        await chat.prompt(f"/{name} {rest}".strip())

    return SlashCommand(name, "[TEXT]", summary, run)
