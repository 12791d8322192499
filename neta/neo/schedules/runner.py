"""Fires the schedules for as long as a shell or the gateway daemon runs."""

import time
from collections.abc import Callable

import anyio
from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.tasks import task_group
from neta.base.text import clip, count, one_line
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Unattended
from neta.neo.base.schema import Json
from neta.neo.core.setup import Setup
from neta.neo.schedules.cron import shown
from neta.neo.schedules.store import COUNTED, ScheduledPrompt, ScheduleStore, settle
from neta.repo.layout import find_layout

Say = Callable[[str], None]


async def keep_schedules(
    setup: Setup, say: Say, live: Callable[[], Json] = dict, enough: anyio.Event | None = None
) -> None:
    """Runs until it is cancelled, or until `enough` is set and the runs under way have ended.

    `live` gives the settings that a person has changed since the start.
    """
    if setup.read_only:  # it would take runs away from a process that can do them
        return
    store = ScheduleStore(find_layout(setup.load().workspace))
    told: set[str] = set()

    def complain_once(problem: str) -> None:
        if problem not in told:
            told.add(problem)
            say(problem)

    async with task_group() as runs:
        while True:
            for schedule in claim(store, time.time(), say, complain_once):
                runs.start_soon(run, store, schedule, replace(setup, overrides=setup.overrides | live()), say)
            with anyio.move_on_after(60.05 - time.time() % 60):
                await (enough.wait() if enough else anyio.sleep_forever())
                break


def claim(store: ScheduleStore, now: float, say: Say, complain: Say) -> list[ScheduledPrompt]:
    """The schedules that this process is to run now. No other process will be given these firings."""
    if not store.file.exists():
        return []
    due = []
    try:
        with store.changing() as book:
            for schedule in book.schedules:
                try:
                    fire, missed = settle(schedule, now)
                except Refused as error:
                    complain(f"Schedule {schedule.id} cannot run: {error}")
                    continue
                if missed:
                    say(_missed(schedule, missed))
                if fire:
                    due.append(schedule)
    except (Refused, OSError) as error:
        complain(f"No schedule can run: {error}")
        return []
    return due


async def run(store: ScheduleStore, schedule: ScheduledPrompt, setup: Setup, say: Say) -> None:
    """One run, unattended, in a session of its own."""
    alone = Setup(
        setup.directory,
        overrides=setup.overrides | {"workspace": schedule.directory},
        config_file=setup.config_file,
        read_only=setup.read_only,
        keys=setup.keys,
    )
    started, ending, said = time.time(), "interrupted", ""
    try:
        with store.running(schedule):
            async with open_conversation(alone) as conversation:
                say(f"Schedule {schedule.id} starts: {one_line(schedule.prompt, 100)}")
                ending = f"interrupted, in session {conversation.session.id}"
                outcome = await conversation.ask(schedule.prompt, Unattended())
                ending = f"{outcome.stop}, in session {conversation.session.id}"
                said = outcome.problem or outcome.text
    except (Refused, OSError) as error:
        ending = f"not run: {error}"
    finally:
        _note(store, schedule, f"{shown(started)}, {ending}", say)
        say(f"Schedule {schedule.id}: {ending}\n{clip(said, 2000)}".strip())


def _note(store: ScheduleStore, schedule: ScheduledPrompt, text: str, say: Say) -> None:
    try:
        with store.changing() as book:
            for stored in book.schedules:
                if stored.id == schedule.id:
                    stored.last = text
    except (Refused, OSError) as error:
        say(f"The run of schedule {schedule.id} could not be recorded: {error}")


def _missed(schedule: ScheduledPrompt, missed: list[float]) -> str:
    many = "at least " if len(missed) == COUNTED else ""
    return (
        f"Schedule {schedule.id} ({one_line(schedule.prompt, 60)}) missed {many}{count(len(missed), 'run')} "
        f"since {shown(missed[0])}. Run it now with /schedule run {schedule.id}."
    )
