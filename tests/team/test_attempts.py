"""The rule of choice."""

import itertools

import pytest

from neta.team.attempts import Candidate, finalists, standing
from neta.team.staffing import Pool, Staffing, spread

RANKED = [
    Candidate("tested", lines=9, test_lines=50),
    Candidate("bare", lines=9),
    Candidate("large", lines=30),
    Candidate("narrow", lines=2, failed_tests_of=["tested"]),
    Candidate("doubted", lines=1, proven=False),
]
OUT = [
    Candidate("rewrote", lines=1, fails_original=True),
    Candidate("a", unfinished="it is failed"),
    Candidate("b", passed=False),
    Candidate("c", empty=True),
    Candidate("d", weakened=["test_x.py"]),
    Candidate("e", altered=["Makefile"]),
]


@pytest.mark.parametrize("best", range(len(RANKED)))
def test_evidence_outranks_size_in_any_order_and_the_unfit_never_win(best):
    for order in itertools.permutations(RANKED[best:]):
        assert finalists([*OUT, *order])[0] == RANKED[best]
    assert finalists(OUT) == []


def test_each_is_told_why():
    everyone = [*RANKED, OUT[0], OUT[4]]
    assert [standing(each, everyone, "tested") for each in everyone] == [
        "chosen, as the smallest of 3 equally proven changes",
        "not chosen: it is no smaller than tested, and has no more tests",
        "not chosen: it changes 30 lines outside tests, and tested changes 9",
        "not chosen: it fails the tests that tested wrote",
        "not chosen: its checks may have run other code than its own",
        "not chosen: it fails the tests as they were before it changed them",
        "not chosen: it weakened tests (test_x.py)",
    ]


@pytest.mark.parametrize(
    ("pins", "aside", "expected"),
    [({}, {}, "abca"), ({}, {"b": 9}, "acac"), ({"expert": ["b", "c"]}, {}, "bbbb")],
)
def test_attempts_spread_over_backends_unless_the_tier_is_pinned(pins, aside, expected):
    staffing, taken = Staffing(set_aside=aside), []
    for _ in expected:
        taken.append(spread(staffing, Pool("abc", pins), "expert", "worker", taken, now=0))
    assert "".join(taken) == expected
