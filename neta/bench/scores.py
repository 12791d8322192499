"""What the tries add up to, and how little a few of them can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

from pydantic import BaseModel

RISK = 0.05


class TaskOutcome(BaseModel):
    """Of one strategy on one task. Stored, so a field is never renamed or given a new meaning."""

    solved: bool
    verified: bool  # by the checks that the strategy could see
    usd: float | None
    fully_priced: bool
    estimated: bool
    seconds: float
    problem: str = ""


@dataclass(frozen=True)
class Score:
    name: str
    staffing: str
    outcomes: Sequence[TaskOutcome]  # in the order of the tasks

    @property
    def solved(self) -> int:
        return sum(outcome.solved for outcome in self.outcomes)

    @property
    def usd(self) -> float | None:
        known = [outcome.usd for outcome in self.outcomes if outcome.usd is not None]
        return round(sum(known), 9) if known else None

    @property
    def unpriced(self) -> int:
        return sum(not outcome.fully_priced for outcome in self.outcomes)

    @property
    def estimated(self) -> bool:
        return any(outcome.estimated for outcome in self.outcomes)

    @property
    def seconds(self) -> float:
        return round(sum(outcome.seconds for outcome in self.outcomes), 3)


@dataclass(frozen=True)
class Comparison:
    better: str
    other: str
    wins: int  # tasks that only the better one solved
    losses: int
    p: float

    @property
    def clear(self) -> bool:
        return self.p < RISK


def interval(solved: int, tried: int) -> tuple[float, float]:
    """Clopper and Pearson's, which covers the true share at least 95% of the time however few the tasks are."""
    return round(_lowest_share(solved, tried), 4), round(1 - _lowest_share(tried - solved, tried), 4)


def against_the_best(scores: Sequence[Score]) -> list[Comparison]:
    """An exact sign test on the tasks where two differ. The best was picked afterwards, so all pairs share the risk."""
    best, found = max(scores, key=lambda score: score.solved), []
    for other in (score for score in scores if score is not best):
        pairs = [(ours.solved, theirs.solved) for ours, theirs in zip(best.outcomes, other.outcomes, strict=True)]
        wins, losses = pairs.count((True, False)), pairs.count((False, True))
        chance = 2 * _at_least(wins, wins + losses, 0.5) * comb(len(scores), 2)
        found.append(Comparison(best.name, other.name, wins, losses, min(chance, 1)))
    return found


def _lowest_share(solved: int, tried: int) -> float:
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_least(solved, tried, middle) < RISK / 2 else (low, middle)
    return low


def _at_least(hits: int, tries: int, share: float) -> float:
    return sum(comb(tries, k) * share**k * (1 - share) ** (tries - k) for k in range(hits, tries + 1))
