"""Several writers with one task, and the rule by which one of them is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel

ATTEMPTS_LIMIT = 8


class Stage(StrEnum):
    OPEN = "open"  # some are at work, or the host is choosing
    HELD_UP = "held up"  # by one that needs the leader
    CLOSED = "closed"


class Attempt(BaseModel):
    """Stored with each of them."""

    group: list[str]  # all of their ids
    stage: Stage = Stage.OPEN
    offered: list[str] = []  # the others that its reviewer may prefer
    chosen: bool = False
    standing: str = ""  # how it fared in the choice, and why


@dataclass(frozen=True)
class Candidate:
    id: str
    unfinished: str = ""  # how it ended, unless it is done
    passed: bool = True  # its checks, on its last commit
    proven: bool = True  # and surely on its own code
    empty: bool = False
    weakened: Sequence[str] = ()
    altered: Sequence[str] = ()  # files that decide what the checks do
    fails_original: bool = False  # it changed tests, and does not pass them as they were
    failed_tests_of: Sequence[str] = ()  # other attempts
    lines: int = 0  # changed outside tests
    test_lines: int = 0


def why_out(candidate: Candidate) -> str | None:
    """What keeps it from landing by itself, whatever the others did."""
    faults = {
        candidate.unfinished: candidate.unfinished,
        "its checks have not passed on its last commit": not candidate.passed,
        "it changed nothing": candidate.empty,
        f"it weakened tests ({', '.join(candidate.weakened[:3])})": candidate.weakened,
        f"it changed its own checks ({', '.join(candidate.altered[:3])})": candidate.altered,
        "it fails the tests as they were before it changed them": candidate.fails_original,
    }
    return next((fault for fault, holds in faults.items() if holds), None)


def _evidence(candidate: Candidate) -> tuple[bool, int]:
    return not candidate.proven, len(candidate.failed_tests_of)


def finalists(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that the checks and tests cannot tell apart, smallest first. Added tests never count against one."""
    fit = [candidate for candidate in candidates if not why_out(candidate)]
    best = min(map(_evidence, fit), default=None)
    return sorted((c for c in fit if _evidence(c) == best), key=lambda c: (c.lines, -c.test_lines))


def standing(candidate: Candidate, candidates: Sequence[Candidate], chosen: str | None, reviewer: str = "") -> str:
    """`reviewer` has read the finalists."""
    last = finalists(candidates)
    if candidate.id == chosen:
        return f"chosen, as {_merit(candidate, candidates, last, reviewer)}"
    if fault := why_out(candidate):
        return f"not chosen: {fault}"
    if candidate not in last:
        return f"not chosen: {_flaws(candidate)}"
    if reviewer:
        return f"not chosen: {reviewer} preferred {chosen}" if chosen else f"not chosen: {reviewer} approved none"
    if candidate.lines == last[0].lines:
        return f"not chosen: it is no smaller than {chosen}, and has no more tests"
    return f"not chosen: it changes {candidate.lines} lines outside tests, and {chosen} changes {last[0].lines}"


def _flaws(candidate: Candidate) -> str:
    flaws = {
        "its checks may have run other code than its own": not candidate.proven,
        f"it fails the tests that {', '.join(candidate.failed_tests_of)} wrote": candidate.failed_tests_of,
    }
    return ", and ".join(flaw for flaw, holds in flaws.items() if holds)


def _merit(winner: Candidate, candidates: Sequence[Candidate], last: Sequence[Candidate], reviewer: str) -> str:
    fit = [candidate for candidate in candidates if not why_out(candidate)]
    if len(fit) == 1:
        merit = "the only one that passed the checks with its tests intact"
    elif len(last) == 1:
        beaten = any(other.proven == winner.proven for other in fit if other is not winner)
        merit = "the best on the tests that it did not write" if beaten else "the only one that surely passed"
    elif reviewer:
        merit = f"the one of {len(last)} equally proven changes that {reviewer} approved"
    else:
        merit = f"the smallest of {len(last)} equally proven changes"
    return f"{merit}; but {flaws}" if (flaws := _flaws(winner)) else merit
