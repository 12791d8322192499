import pytest

from neta.bench.scores import Score, TaskOutcome, against_the_best, interval


def score(name, solved, usd=None):
    usual = {"verified": True, "usd": usd, "fully_priced": usd is not None, "estimated": False, "seconds": 1}
    return Score(name, "", [TaskOutcome(solved=mark == "+", **usual) for mark in solved])


@pytest.mark.parametrize(
    ("solved", "tried", "expected"),
    [(1, 1, (0.025, 1)), (0, 10, (0, 0.3085)), (7, 10, (0.3475, 0.9333)), (250, 500, (0.4553, 0.5447))],
)
def test_the_interval_is_the_exact_one(solved, tried, expected):
    assert interval(solved, tried) == expected


def test_a_lead_is_clear_only_past_chance_and_more_strategies_need_more():
    assert not against_the_best([score("a", "++++++"), score("b", "+-----")])[0].clear
    two = [score("b", "------"), score("a", "++++++")]
    assert [(each.better, each.wins, each.p, each.clear) for each in against_the_best(two)] == [("a", 6, 1 / 32, True)]
    assert not any(each.clear for each in against_the_best([*two, score("c", "------")]))
    assert against_the_best([score("a", "++-"), score("b", "--+")])[0].losses == 1


def test_an_unknown_cost_is_not_zero():
    assert (score("a", "++").usd, score("a", "++").unpriced, score("a", "++", 0.5).usd) == (None, 2, 1)
