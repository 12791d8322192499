"""The ways of working that a bench compares."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from neta.backends.catalog import Project
from neta.base.errors import Refused
from neta.base.text import one_line
from neta.base.tiers import tier_named
from neta.team.attempts import ATTEMPTS_LIMIT
from neta.team.staffing import Staffing, assign, spread

Way = Literal["solo", "escalate", "attempts"]


class Seat(NamedTuple):
    tier: str
    named: str  # the backend, if the user chose it
    runs_on: str  # the backend and the model, as they are set now


@dataclass(frozen=True)
class Strategy:
    way: Way
    seats: tuple[Seat, ...]

    @property
    def name(self) -> str:
        tiers = ",".join(f"{seat.tier}@{seat.named}" if seat.named else seat.tier for seat in self.seats)
        return tiers if self.way == "solo" else f"{self.way} {tiers}"

    @property
    def staffing(self) -> str:
        return (", then " if self.way == "escalate" else " beside ").join(seat.runs_on for seat in self.seats)

    def order(self) -> dict[str, Any]:
        """Its part of a worker in neta_delegate."""
        first, *later = self.seats
        if self.way == "attempts":
            return {"tier": first.tier, "attempts": [{"tier": s.tier, "backend": s.named} for s in self.seats]}
        return {"tier": first.tier, "backend": first.named, "escalate": [seat.tier for seat in later]}


def strategy(project: Project, way: Way, text: str) -> Strategy:
    """`text` is TIER or TIER@BACKEND, or several of them with commas. It is staffed as a new session would do it."""
    words, given = [word.strip() for word in text.split(",")], f"--{way} {one_line(text, 80)}"
    if way == "solo" and len(words) > 1:
        raise Refused(f"{given}: give one tier, and repeat --solo for another.")
    if way != "solo" and not 2 <= len(words) <= ATTEMPTS_LIMIT:
        raise Refused(f"{given}: give from 2 to {ATTEMPTS_LIMIT} tiers, with commas between them.")
    if way == "escalate" and "@" in text:
        raise Refused(f"{given}: an escalation takes tiers alone. Pin each to its backend in the settings.")
    backends, staffing, seats = project.backends, Staffing(), []
    pool = backends.pool()
    taken: list[str] = []
    for word in words:
        tier, _, named = word.partition("@")
        try:
            tier = tier_named(tier)
        except ValueError as error:
            raise Refused(f"{given}: {error}") from error
        chosen = named or (
            spread(staffing, pool, tier, "worker", taken, 0)
            if way == "attempts" and taken
            else assign(staffing, pool, tier, "worker", (), 0)
        )
        if not chosen:
            raise Refused(backends.nothing_installed())
        backend = backends.named(chosen)
        if fault := backend.missing() or backend.unusable():
            raise Refused(f"{given}: {fault}")
        taken.append(backend.name)
        runs_on = f"{backend.name} {backends.model_for(backend, tier) or ''}".strip()
        seats.append(Seat(tier, named and backend.name, runs_on))
    return Strategy(way, tuple(seats))
