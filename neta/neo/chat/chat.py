"""What a person's line does, on any screen."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

import anyio

from neta.base.errors import Refused
from neta.base.text import nearest
from neta.neo.base.schema import Json
from neta.neo.chat.attachments import Attachment
from neta.neo.chat.history import withheld
from neta.neo.chat.screen import Screen
from neta.neo.config.vault import Vault
from neta.neo.core.conversation import Conversation
from neta.neo.core.outcome import TurnOutcome
from neta.neo.providers.keys import what_is_missing

LINE_LIMIT = 4 << 20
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
    _working: anyio.CancelScope | None = None

    def __post_init__(self) -> None:
        self.conversation.client.keys.sources += [self.typed_keys.get, self.vault.key_for]
        if self.conversation.background:
            self.conversation.background.say = self.screen.say

    @property
    def busy(self) -> bool:
        return self._working is not None

    def commands(self) -> dict[str, SlashCommand]:
        """For running, completion and /help. Skills and phases are commands too, but never replace a built-in one."""
        library = self.conversation.library
        prompts = {skill.name: skill.description for skill in library.skills.values()}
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
        if withheld(text) != text:
            raise Refused(_HOLDS_A_SECRET)
        await self.unlock_for_key()
        text = "\n\n".join([text, *(one.text for one in self.attached)])
        images = [one.image for one in self.attached if one.image]
        if not self.conversation.config.ralph:
            outcome = await self.conversation.ask(text, self.screen, images, undoable=True)
        elif images:
            raise Refused("The Ralph loop takes no images. Use /ralph off, or /attach clear.")
        else:
            outcome = await self._prompt_in_loop(text)
        self.attached = []  # only now: a prompt that is refused must not lose them
        return self._ended(outcome)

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
        """Ctrl-C: stop the turn or the command, and keep the session."""
        if self.conversation.turn:
            self.conversation.cancel()
        elif self._working and not self.lending:
            self._working.cancel()

    async def _attempt(self, text: str, work: Callable[[str], Awaitable[None]]) -> None:
        try:
            with anyio.CancelScope() as self._working:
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
        if named := re.match(r"/([\w.-]+)(?:\s+|\Z)", text):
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
