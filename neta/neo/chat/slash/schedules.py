"""/schedule."""

import time

from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.words import first, unquoted, verb
from neta.neo.schedules import cron, runner
from neta.neo.schedules.store import ScheduledPrompt, ScheduleStore

_ACTIONS = ("list", "add", "remove", "pause", "resume", "run")


async def _schedule(chat: Chat, rest: str) -> None:
    conversation, screen = chat.conversation, chat.screen
    store = ScheduleStore(conversation.layout)
    action, text = verb(rest, _ACTIONS, "list")
    if action == "list":
        if schedules := store.read().schedules:
            screen.table([(f"{one.id}  {one.cron}", _described(one)) for one in schedules])
        else:
            screen.say("There are no schedules. Add one: /schedule add 30 9 * * 1-5 Summarise yesterday's commits")
        return
    chat.require_writable("change or run schedules")
    if action == "run":
        setup = replace(conversation.setup, overrides=conversation.setup.overrides | chat.inherited_settings())
        await runner.run(store, store.read().find(text), setup, screen.say)
        return
    with store.changing() as book:
        if action == "add":
            schedule = book.add(*_parted(text), str(conversation.workspace.root), time.time())
        elif action == "remove":
            book.schedules.remove(schedule := book.find(text))
        else:
            schedule = book.find(text)
            schedule.paused, schedule.settled = action == "pause", time.time()
    screen.say(f"Schedule {schedule.id}: {'removed' if action == 'remove' else _state(schedule)}.")
    if action == "add":
        screen.say("It runs while a shell or the gateway daemon does, and can change files only in auto mode.")


def _parted(text: str) -> tuple[str, str]:
    """The cron line, quoted or not, and the prompt."""
    line, prompt = first(text)
    if " " not in line and not line.startswith("@"):
        fields = text.split(None, 5)
        line, prompt = " ".join(fields[:5]), "".join(fields[5:])
    return line, unquoted(prompt)


def _state(schedule: ScheduledPrompt) -> str:
    try:
        moment = next(cron.times(schedule.cron, time.time()), None)
    except Refused as error:
        return str(error).rstrip(".")
    return "paused" if schedule.paused else f"next on {cron.shown(moment)}" if moment else "never due"


def _described(schedule: ScheduledPrompt) -> str:
    missed = f"missed {count(schedule.missed, 'run')}" * bool(schedule.missed)
    facts = (_state(schedule), missed, schedule.last and f"last on {schedule.last}")
    return f"{one_line(schedule.prompt)}\n{'; '.join(filter(None, facts))}"


COMMANDS = (
    SlashCommand(
        "schedule",
        "[add CRON PROMPT | remove ID | pause ID | resume ID | run ID]",
        "Run a prompt at the times of a cron line",
        _schedule,
        lambda _: _ACTIONS,
    ),
)
