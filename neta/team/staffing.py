"""Which backend takes a worker: the leader's choice, the tier's pin, or the spread."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

# These judge other agents' work, and a model is lenient with its own.
SECOND_OPINIONS = ("reviewer", "debater")


class Staffing(BaseModel):
    """What a session remembers of its choices. Stored."""

    spread: dict[str, str] = {}  # tier: backend
    last_writer: str | None = None
    set_aside: dict[str, float] = {}  # backend: until when

    def aside(self, now: float) -> set[str]:
        return {backend for backend, until in self.set_aside.items() if until > now}


@dataclass(frozen=True)
class Pool:
    backends: Sequence[str]  # enabled and installed, in a fixed order
    pins: Mapping[str, Sequence[str]]  # tier: its backend, then its fallbacks

    def allowed(self, tier: str) -> list[str]:
        """Everywhere that a tier's work may go, best first."""
        if tier not in self.pins:
            return list(self.backends)
        pinned, *fallbacks = self.pins[tier]
        return [pinned, *(backend for backend in fallbacks if backend in self.backends)]


def assign(staffing: Staffing, pool: Pool, tier: str, role: str, opponents: Sequence[str], now: float) -> str | None:
    """Choose a backend, noting a tier's first one in `staffing`. `opponents`: the backends of the room's debaters."""
    choices = pool.allowed(tier)
    if not choices:
        return None
    aside = staffing.aside(now)
    if tier in pool.pins:
        return min(choices, key=lambda backend: backend in aside)

    if staffing.spread.get(tier) not in choices:
        staffing.spread[tier] = choices[len(staffing.spread) % len(choices)]
    first = choices.index(staffing.spread[tier])
    return min(
        choices[first:] + choices[:first],
        key=lambda backend: (
            backend in aside,
            opponents.count(backend) if role == "debater" else 0,
            role in SECOND_OPINIONS and backend == staffing.last_writer,
        ),
    )


def spread(staffing: Staffing, pool: Pool, tier: str, role: str, taken: Sequence[str], now: float) -> str | None:
    """For one of several attempts: a backend that the others have used least, unless the tier is pinned."""
    usual, aside = assign(staffing, pool, tier, role, (), now), staffing.aside(now)
    if usual is None or tier in pool.pins:
        return usual
    return min([usual, *pool.allowed(tier)], key=lambda backend: (backend in aside, taken.count(backend)))


def choose_reviewer(staffing: Staffing, pool: Pool, tier: str, author: str, now: float) -> str | None:
    """Another backend than the author's, unless the tier is pinned."""
    return assign(staffing.model_copy(update={"last_writer": author}, deep=True), pool, tier, "reviewer", (), now)


def failover(staffing: Staffing, pool: Pool, tier: str, tried: Collection[str], now: float) -> str | None:
    closed = {*tried, *staffing.aside(now)}
    return next((backend for backend in pool.allowed(tier) if backend not in closed and backend in pool.backends), None)
