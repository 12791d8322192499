"""One strategy on one task: a real session with no leader, in a copy, and then the hidden tests."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from neta.backends.asking import EDIT
from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.home import neta_home
from neta.base.text import one_line
from neta.bench import copies
from neta.bench.history import HistoryTask
from neta.bench.scores import TaskOutcome
from neta.bench.strategies import Strategy
from neta.bench.workshop import Workshop
from neta.launch.owner import Owner
from neta.quick.wire import call
from neta.settings.model import HERE, Settings
from neta.settings.prompts import shipped
from neta.store.store import Store
from neta.team.attempts import Stage
from neta.team.budget import Budget
from neta.team.lifecycle import ACTIVE, State
from neta.team.staffing import Staffing
from neta.team.worker import Worker


def try_task(workshop: Workshop, task: HistoryTask, strategy: Strategy, budget: Budget) -> TaskOutcome:
    """Refuses where the result would say nothing of the strategy, as at a usage limit."""
    order = {"role": "worker", "writer": True, "task": f"{shipped('bench')}\n\n{task.message}", **strategy.order()}
    order |= {"verify": list(workshop.verify), "budget": budget.model_dump(exclude_none=True)}
    order |= {"place": HERE}  # nothing would hide the solution on another machine
    with workshop.new_root() as root:
        copies.for_a_strategy(workshop.source, root, task, workshop.ignored)
        if failed := workshop.set_up(root, task):
            raise Refused(f"The copy could not be set up (copies.setup): {failed}")
        settings, home = _settings(workshop, root, task), _own_home(root.parents[1])
        with (
            _environment(workshop.environment(root) | {"NETA_DIR": str(home)}),
            Owner(root / workshop.at, settings=settings.model_dump_json(by_alias=True, exclude_unset=True)) as owner,
        ):
            owner.await_hub()
            owner.keep, began = True, time.monotonic()
            call(owner.socket, "delegate", {"workers": [order]})
            _await_the_end(owner.socket)
            seconds = time.monotonic() - began
        with closing(Store.to_read(owner.folder)) as store:
            workers, usage = store.workers.in_states(list(State)), store.workers.usage()
            _refuse_unfair(workers, store.fact(Staffing) or Staffing())
        failed = workshop.failure_on_hidden_tests(task, root)
    stopped = "; ".join(dict.fromkeys(one_line(worker.reason) for worker in workers if worker.reason))
    return TaskOutcome(
        solved=not failed,
        verified=any(worker.verified for worker in workers),
        usd=usage.usd,
        fully_priced=all(each.usage.usd is not None for worker in workers for each in worker.by_tier(0)),
        estimated=usage.estimated,
        seconds=round(seconds, 3),
        problem="\n".join(filter(None, [stopped, f"On the hidden tests, {failed}"])) if failed else "",
    )


def _await_the_end(socket: str) -> None:
    """Nobody answers questions. A worker that has asked one is ended, so that the choice among attempts goes ahead."""
    watched = [worker["id"] for worker in call(socket, "workers", data=True)["data"]["workers"]]
    while True:
        found = call(socket, "wait", {"workerIds": watched}, data=True)["data"]
        if not found["timedOut"] and not any(_undecided(worker) for worker in found["workers"]):
            return
        for worker in found["workers"]:
            if worker["state"] == State.BLOCKED and _undecided(worker):
                call(socket, "kill", {"workerId": worker["id"]})
        time.sleep(0.2)  # a wait returns at once for as long as a worker is stalled


def _undecided(worker: Mapping[str, object]) -> bool:
    attempt = worker["attempt"]
    at_work = worker["state"] in ACTIVE
    return at_work or (isinstance(attempt, dict) and attempt["stage"] != Stage.CLOSED)


def _refuse_unfair(workers: list[Worker], staffing: Staffing) -> None:
    reasons = [worker.reason for worker in workers if worker.state is State.FAILED]
    if staffing.set_aside:
        backends = ", ".join(staffing.set_aside)
        raise Refused(" ".join([f"{backends} met a usage limit or has no login.", *reasons[:1]]))
    for worker in workers:
        if worker.state is State.FAILED and worker.conversation is None:
            raise Refused(f"{worker.backend} never began the task: {worker.reason}")


def _settings(workshop: Workshop, root: Path, task: HistoryTask) -> Settings:
    """Today's, never those in the old tree, and with nothing that waits for a person or calls one."""
    settings = workshop.project.settings
    writable, hidden = workshop.bounds(root, task)
    commands = [rule for rule in settings.writers.ask if rule.split()[0] != EDIT]
    writers = {"isolated": False, "land": "auto", "required_checks": [], "confine": True, "ask": []}
    writers |= {"deny": [*settings.writers.deny, *commands], "writable": writable, "hidden": hidden}
    return settings.model_copy(
        update={"writers": settings.writers.model_copy(update=writers), "notifications": False, "notify_urls": []}
    )


def _own_home(step: Path) -> Path:
    """So that the session is not among the person's, which are hidden, and does not count in `neta stats`."""
    home = private_folder(step / "neta")
    for name in ("roles", "cache"):
        if (neta_home() / name).is_dir():
            (home / name).symlink_to(neta_home() / name)
    return home


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """An owner finds its home in this process's environment, and hands all of that to its hub."""
    earlier = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(earlier)
