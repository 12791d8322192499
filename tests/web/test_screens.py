"""The page in a real Chromium."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from fixtures.page import PageServer
from fixtures.real_vendors import only_session
from fixtures.rig import until

HOSTILE = "<img src=x onerror=\"document.title='ran'\">"
HOLD = {"writer": True, "land": "hold"}
DONE = ["say", "Done."]
FIRST = """
seq 1 60 | sed 's/.*/value_& = &/' > values.py; seq 100 140 > old.txt; echo gone > gone.txt; echo 'echo hi' > run.sh
printf 'def test_one():\\n    assert 1\\n' > test_values.py; git add .; git commit -qm more
"""
ODD = """
sed -i 's/= 30$/= "thirty"  # <b>/' values.py; git mv old.txt 'new <i>.txt'; git rm -q gone.txt; chmod +x run.sh
printf '\\0\\1' > logo.png; seq 500000 > huge.txt; echo pass > test_values.py; git add .; git commit -qm odd
"""
PROSE = "## Found\n\nIt is in **`lex`**:\n\n```python\ndef lex(): ...\n```\n\n| a | b |\n| - | -: |\n| 1 | 2 |\n\n"


def commit(line):
    return ["sh", f"echo '{line}' >> app.py && git add . && git commit -qm step"]


def address(leader, *parts):
    return "/".join(["/s", leader.hub.session.id, *parts])


def prompts(world, worker):
    return [row["text"] for row in world.events("prompt", worker)]


def with_leader(world, *steps, **more):
    world.settings["backends"]["boss"] = world.backend("boss")
    world.settings["leader"] = {"backend": "boss"}
    world.save_settings()
    world.script("boss", *steps, **more)


@pytest.mark.parametrize("size", ["desk", "phone"])
def test_every_screen_is_accessible_fits_and_keeps_text_as_text(world, lead, server, visit, size):
    visitor = visit(server, size)
    page = visitor.page
    visitor.sees("No sessions yet")
    visitor.audit("empty")

    world.sh(FIRST)
    world.settings["writers"] = {"ask": ["npm publish"]}
    world.save_settings()
    world.script("ro1", ["tool", "cat README.md"], ["tool", "false"], ["say", PROSE + HOSTILE])
    world.script("rw2", ["sh", ODD], ["say", "All is well."])
    world.script("ro3", ["mcp", "neta_blocked", {"question": f"Which lexer? {HOSTILE}"}])
    world.script("rw4", ["ask", "execute", {"command": f"npm publish # {HOSTILE}"}], ["gate", "never"])
    world.script("ro5", ["fail", {"code": -32603, "message": "The model fell over."}])
    world.script("ro6", ["mcp", "neta_verdict", {"approve": True, "comments": "Fine, *mostly*."}], DONE)
    leader = lead()
    leader.ok("neta_goal", op="init", originalIntent=f"Rewrite the lexer {HOSTILE}")
    writer = {**HOLD, "name": "values", "after": ["ro1"], "verify": ["echo 12 passed"], "review": {}}
    leader.delegate({"name": "survey"}, writer, {"name": HOSTILE}, {"writer": True, "after": ["ro1"]}, {})

    expect(page.locator(".need .pill")).to_have_text(["permission", "blocked", "held", "failed"])
    visitor.sees(f"Which lexer? {HOSTILE}")
    visitor.audit("inbox")
    page.locator("#at-work .row").first.click()
    expect(page.locator(".graph path")).to_have_count(3)
    visitor.sees("Writer slot rw4")
    visitor.audit("session")
    page.locator("#member-ro1 a").click()
    page.get_by_text("2 calls").click()
    expect(page.locator("pre.output").first).to_have_text("hello")
    expect(page.locator(".prose table")).to_be_visible()
    visitor.audit("worker")
    page.go_back()
    page.get_by_role("link", name="Review", exact=True).click()

    for text in ("Tests weakened: test_values.py", "old.txt → new <i>.txt", "A binary file", "Too large to show"):
        visitor.sees(text)
    for text in ("Made executable", "✓ Approved", "12 passed", '"thirty"  # <b>'):
        visitor.sees(text)
    visitor.press("Show 26 unchanged lines")
    visitor.sees("value_1 = 1")
    page.get_by_label("Comment on added line 30").click()
    page.keyboard.type("Keep it a number.")
    visitor.audit("change")
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator(".pair:has(.del):has(.add) + .comment textarea")).to_have_value("Keep it a number.")
    visitor.audit("split")
    for name in ("New task", "Browsers"):
        page.get_by_role("link", name=name).click()
        page.wait_for_load_state()
        visitor.audit(name.split()[0].lower())
    assert not visitor.complaints

    page.goto(address(leader, "rw9"))
    visitor.sees("no such worker")
    visitor.audit("missing")
    page.goto("/browsers")
    visitor.confirm("Revoke")
    visitor.sees("This browser is not paired")
    visitor.audit("unpaired")


def test_comments_outlast_a_reload_and_go_as_one_message_and_only_what_was_shown_lands(world, lead, server, visit):
    world.script("rw1", *map(commit, ("a = 1", "b = 2", "c = 3")), DONE, on={"Rename": [commit("d = 4"), DONE]})
    leader, visitor = lead(), visit(server)
    page = visitor.page
    leader.wait(*leader.delegate({**HOLD, "verify": ["tail -1 app.py"]}).ids)
    page.get_by_role("link", name="Review", exact=True).click()
    page.get_by_label("Comment on added line 1").click()
    page.get_by_label("Comment on added line 2").click()
    page.keyboard.type("Rename these.")
    page.keyboard.press("Escape")
    for key in ("ArrowUp", "Enter", *"Why?"):
        page.keyboard.press(key)
    page.reload()
    visitor.press("Send to rw1", page.locator("#tray"))
    visitor.sees("This change has moved")
    (message,) = prompts(world, "rw1")[1:]
    assert re.search(
        r"`app.py`, lines 1-2 at \w+:\n```\na = 1\nb = 2\n```\nRename these.\n\n.*line 3.*\n.*\nc = 3", message
    )
    expect(page.locator(".comment, #land")).to_have_count(0)
    expect(page.locator("#diff")).not_to_contain_text("d = 4")
    page.get_by_role("link", name="Show what changed").click()
    expect(page.locator(".line.add code")).to_have_text(["d = 4"])
    expect(page.locator("#checks")).to_contain_text("d = 4")

    expect(page.locator("#land")).to_be_visible()
    (worktree,) = (world.home / ".neta/sessions").glob("*/worktrees/rw1")
    world.sh(f"cd {worktree} && {commit('unseen = 5')[1]}")
    visitor.press("Land")
    visitor.sees("It has moved since you saw it")
    assert not (world.repo / "app.py").exists()
    page.get_by_role("link", name="Show all of it").click()
    visitor.sees("They ran on an earlier state")
    visitor.press("Discard")
    visitor.press("Redo")
    visitor.press("Land")
    visitor.sees("Landed on main")
    assert "unseen" in (world.repo / "app.py").read_text()
    visitor.confirm("Undo")
    visitor.sees("Undone by you")
    assert not (world.repo / "app.py").exists()
    visitor.press("Redo")
    visitor.sees("Landed on main")
    assert all("409" in complaint for complaint in visitor.complaints)


def test_a_message_is_acknowledged_or_stays_and_is_never_doubled(world, lead, server, visit):
    leader, visitor = lead(), visit(server, "phone")
    page = visitor.page
    leader.wait(*leader.delegate({}).ids)
    page.goto(address(leader, "ro1"))
    box = page.get_by_label("Message to ro1")

    def send_and_lose_the_answer(text):
        visitor.lose_the_answer("send")
        box.fill(text)
        visitor.press("Send")
        visitor.sees("did not acknowledge")
        leader.wait("ro1")

    send_and_lose_the_answer("first")
    page.reload()
    expect(box).to_have_value("first")
    visitor.press("Send")
    expect(box).to_have_value("")

    send_and_lose_the_answer("second")
    box.fill("second, and more")
    visitor.press("Send")
    visitor.sees("An earlier wording of this did arrive")
    box.fill("and more")
    held = []
    visitor.intercept("send", held.append)
    box.press("Control+Enter")
    box.press("Control+Enter")
    box.press_sequentially(" typed meanwhile")
    held[0].continue_()
    expect(box).to_have_value("typed meanwhile")
    leader.wait("ro1")

    server.stop()
    visitor.sees("Not connected")
    visitor.press("Send")
    visitor.sees("did not acknowledge")
    leader.ok("neta_send", workerId="ro1", message="while it was down")
    leader.wait("ro1")
    server.start_again()
    visitor.sees("while it was down")
    expect(page.locator("#connection")).to_be_empty()
    other = visitor.tab()
    other.goto(page.url)
    expect(other.get_by_label("Message to ro1")).to_have_value("typed meanwhile")
    visitor.press("Send", other)
    expect(box).to_have_value("")
    leader.wait("ro1")
    sent = [text.partition("From the user:\n")[2] for text in prompts(world, "ro1")[1:]]
    assert sent == ["first", "second", "and more", "", "typed meanwhile"]


def test_a_live_update_takes_away_nothing_that_is_typed_or_read(world, lead, server, visit):
    world.settings["writers"] = {"ask": ["ls"]}
    world.save_settings()
    lines = "".join(f"line {number}\n" for number in range(6000))
    story = [["say", lines], ["tool", "echo folded"], ["gate", "go"], ["say", "the end"]]
    world.script("ro1", *story, ["ask", "execute"], ["ask", "execute"], ["gate", "never"])
    leader, visitor = lead(), visit(server)
    page = visitor.page
    leader.delegate({})
    world.saw("at:go")
    page.goto(address(leader, "ro1"))
    page.get_by_text("1 call").click()
    page.get_by_label("Message to ro1").press_sequentially("half a th")
    page.evaluate("scroller.scrollTop = 1000")
    world.open_gate("go")
    visitor.sees("Asks to run this")
    page.keyboard.type("ought")
    expect(page.get_by_label("Message to ro1")).to_have_value("half a thought")
    assert page.evaluate("scroller.scrollTop") == 1000 and page.locator(".calls[open]").count() == 1
    while page.locator("#earlier").is_visible():
        blocks = page.locator("#blocks > *").count()
        page.evaluate("scroller.scrollTop = 0")
        expect(page.locator("#blocks > *")).not_to_have_count(blocks)
    assert re.findall(r"line \d+", page.locator("#blocks").inner_text()) == lines.splitlines()

    page.goto("/")
    page.get_by_label("A note for ro1").fill("Not yet.")
    world.sh("neta answer q1 allow")
    expect(page.locator(".outdated textarea")).to_have_value("Not yet.")
    fresh = page.locator(".need:not(.outdated)")
    expect(fresh.locator("textarea")).to_have_value("")
    fresh.locator("textarea").fill("Too risky.")
    visitor.press("Deny", fresh)
    page.locator(".outdated textarea").fill("")
    visitor.sees("Nothing needs you")
    until(lambda: [row["allowed"] for row in world.events("ask")] == [True, False], "both answers")

    page.goto(address(leader, "ro1"))
    visitor.sees("denied by the user: Too risky.")
    visitor.confirm("Kill")
    visitor.sees("killed by the user")
    expect(page.get_by_label("Message to ro1")).to_have_value("half a thought")
    assert not visitor.complaints


def test_a_session_is_started_once_stopped_reviewed_while_closed_resumed_and_seen_to_die(world, server, visit):
    writer = {"role": "worker", "tier": "expert", "task": "Write app.py", "writer": True}
    with_leader(world, ["mcp", "neta_delegate", {"workers": [writer]}], ["say", "On it."])
    world.script("rw1", commit("a = 1"), DONE, on={"Again": [commit("b = 2"), DONE]})
    visitor = visit(server)
    page = visitor.page
    page.goto("/new")
    page.get_by_label("What is to be done?").fill("--help me build it")
    visitor.lose_the_answer("start")
    visitor.press("Start")
    visitor.sees("did not acknowledge")
    visitor.sees("has a live session")
    visitor.press("Send to its leader")
    page.wait_for_url("**/s/*")
    expect(page.locator(".need .pill")).to_have_text("held")
    visitor.confirm("Stop session")
    expect(page.locator(".titled .pill")).to_have_text("closed")
    assert sum("help me build it" in text for text in prompts(world, "none")) == 1

    page.get_by_role("link", name="Review", exact=True).click()
    visitor.press("Land")
    visitor.sees("Landed on main")
    page.get_by_label("A comment on the whole change").fill("Again, please.")
    visitor.press("Resume and send to rw1")
    visitor.sees("Held for main")
    assert (world.repo / "app.py").read_text() == "a = 1\n"

    page.locator(".crumbs a").click()
    visitor.sees("Stop session")
    for pid in (*world.running("neta.launch.started"), only_session(world)["pid"]):
        os.kill(pid, signal.SIGKILL)
    visitor.press("Resume")
    visitor.sees("Stop session")


def test_the_demo_has_a_question_a_change_to_mend_and_land_and_takes_a_task(world, visit):
    with PageServer(world, command=("demo", "--web")) as demo:
        visitor = visit(demo, "phone")
        page = visitor.page
        visitor.press("Allow")
        page.get_by_role("link", name="Review", exact=True).click()
        page.locator("[data-path='discounts.py']").get_by_label("Comment on added line 9").tap()
        page.keyboard.type("Refuse an unknown code.")
        visitor.press("Send to rw2")
        expect(page.locator("#moved")).to_be_visible()
        visitor.sees("Held for main")
        page.get_by_role("link", name="Show what changed").click()
        visitor.sees("raise ValueError")
        visitor.press("Land")
        visitor.sees("Landed on main")
        page.get_by_role("link", name="New task").click()
        page.get_by_label("What is to be done?").fill("Paint it $(red)")
        visitor.press("Start")
        page.get_by_role("link", name="Review", exact=True).click()
        expect(page.locator(".line.add code")).to_have_text("Paint it $(red)")
        assert not visitor.complaints
    assert demo.process.returncode == 0 and not list((world.root / "tmp").iterdir())
    assert not (world.home / ".neta/web").exists()
