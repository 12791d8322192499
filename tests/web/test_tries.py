"""Attempts and stats, in a real Chromium."""

import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize("size", ["desk", "phone"])
def test_attempts_stand_side_by_side_the_person_swaps_the_winner_and_stats_show_it(world, lead, server, visit, size):
    visitor = visit(server, size)
    page = visitor.page
    cost = ["update", {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 0.25}}]
    for worker, work in (("rw1", "echo 42"), ("rw2", "printf '42\\n<b>why</b>\\n'"), ("rw3", "echo 41")):
        world.script(worker, cost, ["sh", f"{work} > answer; git add .; git commit -qm answer"], ["say", "Done."])
    leader = lead()
    order = {"writer": True, "name": "answer", "attempts": 3, "verify": ["grep -x 42 answer"], "verifyAttempts": 1}
    leader.wait(*leader.delegate(order).ids)
    page.reload()
    expect(page.locator("#at-work, .row").first).to_be_visible()
    expect(page.locator(".need")).to_have_count(0)  # those that lost need nobody

    page.goto(f"{server.url}/s/{leader.hub.session.id}/rw1/change")
    page.get_by_role("link", name="Attempts").click()
    expect(page.locator(".attempts .pill")).to_have_text(["landed", "held", "failed"])
    for words in ("Chosen, as the smallest of 2", "Not chosen: it failed its checks", "+<b>why</b>"):
        visitor.sees(words)
    visitor.audit("attempts")
    visitor.press("Land instead", page.locator("#attempt-rw2"))
    visitor.press("Land instead", page.get_by_role("dialog"))
    expect(page.locator(".attempts .pill")).to_have_text(["undone", "landed", "failed"])
    assert "why" in world.sh("cat answer")

    page.get_by_role("link", name="Stats").click()
    expect(page.locator("tbody td:not(:last-child)")).to_have_text(["3", "2 of 3", "1", "$0.75"])
    visitor.audit("stats")
