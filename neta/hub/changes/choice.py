"""Which attempt of a group is the chosen one."""

from collections.abc import Iterable

from neta.store.store import Store
from neta.team.worker import Worker


def chosen_among(store: Store, member: Worker) -> str | None:
    group = member.attempt.group if member.attempt else []
    return next((other for other in group if (change := store.changes.find(other)) and change.chosen), None)


def with_choices(store: Store, worker_ids: Iterable[str]) -> list[str]:
    """Once the choice is made, each attempt stands for the chosen one."""
    workers = map(store.workers.get, worker_ids)
    return list(dict.fromkeys((not w.undecided and chosen_among(store, w)) or w.id for w in workers))


def mark_chosen(store: Store, winner: Worker, by: str = "") -> None:
    """`by` is for a choice that was not the host's."""
    if winner.attempt is None or chosen_among(store, winner) == winner.id:
        return
    with store.transaction():
        for worker_id in winner.attempt.group:
            with store.workers.editing(worker_id) as member:
                assert member.attempt
                change, won = store.changes.find(worker_id), worker_id == winner.id
                if by and (won or not member.attempt.standing.startswith("not chosen")):
                    judged = won and member.attempt.standing.startswith("not chosen")
                    before = f" (before, {member.attempt.standing})" if judged else ""
                    member.attempt.standing = (
                        f"chosen by the {by}{before}" if won else f"not chosen: the {by} chose {winner.id}"
                    )
                member.attempt.chosen = won
                if change:
                    store.changes.save(worker_id, change.model_copy(update={"chosen": won, "obstacle": ""}))
