"""How writers have fared, by what they ran on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from neta.base.tiers import TIERS
from neta.team.worker import Worker

ENOUGH = 5  # checked writers, below which a share says more of luck than of the model


@dataclass
class Tally:
    backend: str
    model: str | None
    tier: str
    writers: int = 0
    checked: int = 0  # those of whom the host knows whether they passed
    verified: int = 0
    undone: int = 0
    usd: float | None = None  # of those that have a price
    unpriced: int = 0
    estimated: bool = False
    seconds: float = 0


def tally(writers: Iterable[tuple[Worker, bool]]) -> list[Tally]:
    """Each writer comes with whether its change was undone. One that was escalated failed on each tier but its last."""
    rows: dict[tuple[str, str | None, str], Tally] = {}
    for worker, undone in writers:
        stints = worker.by_tier(now=0)  # a writer that a crash cut off has no end, and adds no time
        for stint in stints:
            key, last = (stint.backend, stint.model, stint.tier), stint is stints[-1]
            row = rows.setdefault(key, Tally(*key))
            row.writers += 1
            row.checked += not last or worker.verified is not None
            row.verified += last and bool(worker.verified)
            row.undone += last and undone
            row.seconds = round(row.seconds + max(stint.seconds, 0), 3)
            row.estimated |= stint.usage.estimated
            if stint.usage.usd is None:
                row.unpriced += 1
            else:
                row.usd = round((row.usd or 0) + stint.usage.usd, 9)
    rank = {tier: place for place, tier in enumerate(TIERS)}
    return sorted(rows.values(), key=lambda row: (rank.get(row.tier, len(rank)), row.backend, row.model or ""))


def worth_telling(rows: Sequence[Tally], limit: int) -> list[Tally]:
    """The best attested, in their order."""
    most = sorted((row for row in rows if row.checked >= ENOUGH), key=lambda row: -row.checked)[:limit]
    return [row for row in rows if row in most]
