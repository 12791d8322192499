"""A worker's states, and the only ways between them."""

from enum import StrEnum


class State(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    KILLED = "killed"
    INTERRUPTED = "interrupted"


class Event(StrEnum):
    ADMIT = "admit"
    PROMPT = "prompt"
    FINISH = "finish"
    ASK = "ask"
    FAIL = "fail"
    KILL = "kill"
    INTERRUPT = "interrupt"
    SEND = "send"
    LAND = "land"  # somebody has landed the change that it was blocked on


_CUT_SHORT = {Event.FAIL: State.FAILED, Event.KILL: State.KILLED, Event.INTERRUPT: State.INTERRUPTED}

NEXT: dict[State, dict[Event, State]] = {
    State.QUEUED: {Event.ADMIT: State.STARTING, **_CUT_SHORT},
    State.STARTING: {Event.PROMPT: State.RUNNING, Event.ASK: State.BLOCKED, **_CUT_SHORT},
    State.RUNNING: {Event.PROMPT: State.RUNNING, Event.FINISH: State.DONE, Event.ASK: State.BLOCKED, **_CUT_SHORT},
    # A revived writer waits its turn again.
    State.BLOCKED: {
        Event.SEND: State.QUEUED,
        Event.KILL: State.KILLED,
        Event.LAND: State.DONE,
        Event.FAIL: State.FAILED,
    },
    State.DONE: {Event.SEND: State.QUEUED},
    State.FAILED: {Event.SEND: State.QUEUED},
    State.INTERRUPTED: {Event.SEND: State.QUEUED, Event.KILL: State.KILLED},
    State.KILLED: {},
}

ACTIVE = (State.QUEUED, State.STARTING, State.RUNNING)


def allows(state: State, event: Event) -> bool:
    return event in NEXT[state]
