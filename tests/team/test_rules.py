"""Staffing, budgets and goals."""

import pytest

from neta.base.errors import Refused
from neta.team import goal
from neta.team.budget import Budget, Usage
from neta.team.staffing import Pool, Staffing, assign, failover

POOL = Pool(["a", "b", "c"], {"architect": ["b", "gone", "c"]})


def test_a_tier_keeps_its_backend_for_the_whole_session():
    staffing = Staffing()
    tiers = ["expert", "apprentice", "expert", "journeyman", "apprentice"]
    assert [assign(staffing, POOL, tier, "scout", [], 0) for tier in tiers] == ["a", "b", "a", "c", "b"]


def test_diversity_never_overrides_a_pin():
    assert assign(Staffing(last_writer="b"), POOL, "architect", "reviewer", [], 0) == "b"


def test_debaters_use_every_backend_before_one_is_used_twice():
    staffing, room = Staffing(last_writer="a"), []
    for _ in range(4):
        room.append(assign(staffing, POOL, "expert", "debater", room, 0))
    assert room == ["b", "c", "a", "b"]


def test_a_backend_is_set_aside_only_until_its_reset():
    staffing = Staffing(set_aside={"b": 100})
    assert [assign(staffing, POOL, "architect", "scout", [], now) for now in (99, 101)] == ["c", "b"]


def test_pinned_work_moves_only_to_an_installed_fallback_and_spread_work_anywhere():
    assert failover(Staffing(), POOL, "architect", ["b"], 0) == "c"
    assert failover(Staffing(), POOL, "architect", ["b", "c"], 0) is None
    assert failover(Staffing(set_aside={"a": 5}), POOL, "expert", ["b"], 0) == "c"


def test_a_cumulative_cost_is_counted_once_even_if_the_agent_starts_counting_again():
    usage = Usage().with_conversation_cost(1).with_conversation_cost(1.5)
    assert (usage.usd, usage.with_conversation_cost(0.25).usd) == (1.5, 1.75)
    assert usage.in_new_conversation().with_conversation_cost(2).usd == 3.5


def test_a_budget_counts_from_its_grant():
    budget, granted = Budget(tokens=100), Usage(tokens=500)
    assert budget.overrun(9999, granted, Usage(tokens=599)) is None
    assert budget.overrun(0, granted, Usage(tokens=600)) == "100 tokens"


def test_only_a_new_objective_is_a_new_revision_and_a_later_goal_counts_on():
    first = goal.begin(None, "Ship", None, None)
    assert goal.revise(goal.set_policy(first, "locked"), "Ship", "").revision == 1
    revised = goal.revise(first, "Ship less", "")
    assert (revised.revision, revised.original_intent) == (2, "Ship")
    with pytest.raises(Refused, match="active"):
        goal.begin(revised, "Other", None, None)
    assert goal.begin(goal.end(revised, "complete", ""), "Other", None, None).revision == 3
