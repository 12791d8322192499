"""A pull request, from a change's screen."""

from playwright.sync_api import expect


def test_a_held_change_is_offered_and_its_standing_shown(world, forge, lead, server, visit):
    world.script("rw1", ["sh", "touch feature && git add . && git commit -qm work"], ["say", "ok"])
    leader, visitor = lead(), visit(server)
    leader.wait(*leader.delegate({"writer": True, "land": "hold"}).ids)
    visitor.page.get_by_role("link", name="Review", exact=True).click()
    visitor.confirm("Open pull request")
    expect(visitor.page.locator("#pull-standing")).to_contain_text("#1 is green", timeout=60_000)
    assert "feature" in forge.files(forge.pulls[0]["headRefName"]) and not visitor.complaints
