"""What every part of the hub shares."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from neta.backends.catalog import Project, clean_environment
from neta.base.files import private_folder
from neta.base.tasks import Signal
from neta.base.text import one_line
from neta.confine.sandbox import Sandbox
from neta.confine.trees import ProcessTrees
from neta.hub.journal import Journal
from neta.hub.places import Places
from neta.hub.questions import Questions
from neta.hub.tree_slot import SharedSlot
from neta.places.members import member_environment, new_log
from neta.settings.load import place_named
from neta.store.listing import latest_closed, unfinished_work
from neta.store.records import Kind
from neta.store.store import Store
from neta.store.transcripts import HAPPENINGS
from neta.team.lifecycle import State
from neta.team.staffing import Staffing
from neta.team.worker import Worker


class Session:
    def __init__(self, project: Project, store: Store, trees: ProcessTrees, sandbox: Sandbox, socket: str) -> None:
        self.project, self.store, self.trees, self.sandbox, self.socket = project, store, trees, sandbox, socket
        self.settings = project.settings
        self.folder = store.folder
        self.id = store.folder.name
        self.journal = Journal(store)
        self.slot = SharedSlot(self.id, project.directory)
        self.places = Places(project.settings)
        self.changed = Signal()  # a worker's record, or a room
        self.questions = Questions(store, self.journal, self.changed)
        self.spent = Signal()  # a worker's cost
        self.observers: list[Callable[[Worker], None]] = []  # told of each change of state; they must not block
        self.moved_by_hand: Callable[[Worker], None] = lambda _: None  # told of a landing, discard, undo or redo
        self.bare = False  # served by `neta mcp`, to a host that neta did not launch
        self.trouble = ""  # why the store cannot be written just now
        self.unsent = ""  # why a notification has not gone out
        self.cost_cap = project.settings.limits.session_usd
        self._others: list[str] | None = None
        self._environment = clean_environment()

    @contextmanager
    def editing(self, worker_id: str) -> Iterator[Worker]:
        with self.store.workers.editing(worker_id) as worker:
            before = worker.state
            yield worker
        self.announce(worker, moved=worker.state is not before)

    def announce(self, worker: Worker, moved: bool = True) -> None:
        self.changed.fire()
        if moved and worker.state is not State.STARTING:
            self.milestone(worker, f"{worker.state}: {worker.reason}".removesuffix(": "))
        for observer in self.observers if moved else ():
            observer(worker)

    def milestone(self, worker: Worker, text: str) -> None:
        self.journal.add(HAPPENINGS, Kind.HOST, one_line(f"{worker.id} {worker.name} {text}", 300))

    def now(self) -> float:
        return time.time()

    def new_log(self, name: str) -> Path:
        return new_log(self.folder, name)

    def place_of(self, tier: str) -> str | None:
        entry = self.settings.tiers.get(tier)
        return place_named(self.settings, (entry and entry.place) or "")

    def staffing(self) -> Staffing:
        return self.store.fact(Staffing) or Staffing()

    def left_by_others(self) -> list[str]:
        """Held or interrupted work of closed sessions in this working tree. Only the first call looks at them all."""
        found = unfinished_work(self.project.layout.root, latest_closed() if self._others is None else self._others)
        self._others = list(found)
        return list(found.values())

    def caps_cost(self, worker: Worker) -> bool:
        return self.cost_cap is not None or bool(worker.budget and worker.budget.usd)

    def over_cost_cap(self) -> str | None:
        if self.cost_cap is None or (self.store.workers.usage().usd or 0) < self.cost_cap:
            return None
        return (
            f"the session's budget of ${self.cost_cap:g} is used up. "
            "Only the user can go on, by raising limits.sessionUsd in the settings"
        )

    def environment(self, scratch: Path) -> dict[str, str]:
        return member_environment(self._environment, self.folder, self.socket, scratch)

    def scratch(self, name: str) -> Path:
        return private_folder(self.folder / "scratch" / name)
