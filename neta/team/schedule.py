"""Decides who may start: after its dependencies, with the writer slot if it writes, and in a free seat."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from neta.team.slot import WriterSlot


@dataclass
class _Claim:
    slot: bool
    seats: int
    after: set[str]
    place: str | None


class Schedule:
    """An agent process takes seats, by its size. Nobody waits while seated, so no two can wait for each other."""

    def __init__(self, seats: int, places: Mapping[str, int] | None = None) -> None:
        """`places` has how many workers each place holds."""
        self.slot = WriterSlot()
        self._places = places or {}
        self._placed: dict[str, str] = {}
        self._seats = seats
        self._seated: dict[str, int] = {}
        self._waiting: dict[str, _Claim] = {}

    def join(
        self, claimant: str, *, slot: bool, seats: int = 1, after: Iterable[str] = (), place: str | None = None
    ) -> None:
        self.leave(claimant)
        self._waiting[claimant] = _Claim(slot, min(seats, self._seats), set(after), place)
        self._line_up(claimant)

    def leave(self, claimant: str) -> None:
        """Withdraw a claim, or give back all that it was granted."""
        self._waiting.pop(claimant, None)
        self._seated.pop(claimant, None)
        self._placed.pop(claimant, None)
        self.slot.leave(claimant)

    def dependents(self, worker: str) -> list[str]:
        return [claimant for claimant, claim in self._waiting.items() if worker in claim.after]

    def awaits_others(self, claimant: str) -> bool:
        return claimant in self._waiting and bool(self._waiting[claimant].after)

    def satisfy(self, worker: str) -> None:
        """`worker` is done."""
        for claimant in self.dependents(worker):
            self._waiting[claimant].after.remove(worker)
            self._line_up(claimant)

    def await_again(self, claimant: str, worker: str) -> None:
        """`worker` has been revived. A claimant that still waits leaves the queue until that is done again."""
        if claimant in self._waiting:
            self._waiting[claimant].after.add(worker)
            self.slot.leave(claimant)

    def admit(self) -> list[str]:
        """Grant every claim that can be met now, oldest first."""
        admitted = []
        free = self._seats - sum(self._seated.values())
        taken = Counter(self._placed.values())
        for claimant, claim in list(self._waiting.items()):
            if claim.after or (claim.slot and self.slot.holder != claimant):
                continue
            if claim.place and taken[claim.place] >= self._places.get(claim.place, 1):
                continue
            if claim.seats > free:
                free = 0  # or smaller claims could keep a large one out for ever
                continue
            free -= claim.seats
            self._seated[claimant] = claim.seats
            if claim.place:
                self._placed[claimant] = claim.place
                taken[claim.place] += 1
            del self._waiting[claimant]
            admitted.append(claimant)
        return admitted

    def _line_up(self, claimant: str) -> None:
        claim = self._waiting[claimant]
        if claim.slot and not claim.after:
            self.slot.request(claimant)
