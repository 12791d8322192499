import json
import os
import threading
from contextlib import asynccontextmanager

import anyio
import PIL.Image
import pytest

from fixtures.model import call, refusal
from fixtures.neo import configure
from neta.neo.base.messages import Assistant, User
from neta.neo.chat.loop import open_for_chat
from neta.neo.core.setup import Setup
from neta.neo.tui.app import Neo
from neta.neo.tui.overlays import Overlay

pytestmark = pytest.mark.anyio


class Person:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, probe):
        with anyio.move_on_after(60):
            while not probe():
                await anyio.sleep(0.05)
            return
        pytest.fail(self.text())

    async def see(self, words):
        await self.until(lambda: words in self.text())

    async def send(self, line):
        await self.until(lambda: not isinstance(self.app.screen, Overlay))
        self.app.composer.insert(line)
        await self.press("enter")


@pytest.fixture
def model(models):
    return models({})


@pytest.fixture
def tui(inside, model):
    @asynccontextmanager
    async def start(size=(80, 24), messages=(), **config):
        configure(inside, model, **config)
        async with open_for_chat(Setup(inside.repo, "chat", personal=True)) as conversation:
            for message in messages:
                conversation.session.add(message)
            async with Neo(conversation).run_test(size=size) as pilot:
                yield Person(pilot)

    return start


async def test_a_turn_is_shown_as_text_with_its_phase_and_the_rail_only_when_wide(tui, model, world):
    steps = [{"text": "Mend [it]", "status": "active"}]
    model.plays["TASK"] = [call("workflow", steps=steps), "**Done**: [bold]x[/nope] Vec<T>\x1b[2J"]
    async with tui((140, 40)) as you:
        await you.send("/memory add a note")
        await you.send("/review TASK")
        await you.see("◆ Done: [bold]x[/nope] Vec<T>")
        await you.until(lambda: you.text().count("▸ Mend [it]") == 2 and "memory notes               1" in you.text())
        await you.until(lambda: " review " in you.text().splitlines()[0] and "workspace only · ask" in you.text())
        await you.pilot.resize_terminal(80, 24)
        await you.until(lambda: "memory notes" not in you.text())


async def test_an_edit_shows_its_diff_and_waits_for_the_answer(tui, model, world):
    model.plays["TASK"] = [call("edit_file", path="README.md", old="hello", new=new) for new in ("no", "yes")] + [
        "over"
    ]
    async with tui() as you:
        await you.send("TASK")
        await you.see("1 + no")
        await you.press("r", "a", "y", "enter")
        await you.see("1 + yes")
        assert (world.repo / "README.md").read_text() == "hello\n"
        await you.press("y")
        await you.see("◆ over")
    assert (world.repo / "README.md").read_text() == "yes\n" and model.requests[-1].results[0].endswith("said: ay")


async def test_a_sentence_typed_at_an_approval_is_a_reason_and_allows_nothing(tui, model, world, monkeypatch):
    monkeypatch.setattr("neta.neo.tui.overlays.LONE_KEY_SECONDS", 10**6)
    model.plays["TASK"] = [call("shell", command="touch a"), "over"]
    async with tui() as you:
        await you.send("TASK")
        await you.see("for this session")
        await you.press(*"pauseX", "backspace", "space", *"it", "enter")
        await you.see("◆ over")
    assert model.requests[-1].results[0].endswith("said: pause it") and not (world.repo / "a").exists()


async def test_a_prefix_is_remembered_for_the_project_and_esc_at_a_question_stops_the_turn(tui, model, world):
    model.plays["TASK"] = [call("shell", command=command) for command in ("touch a", "touch b", "rm a")]
    async with tui() as you:
        await you.send("TASK")
        await you.see("allow `touch …` for this session")
        await you.press("p")
        await you.see("this very command")
        await you.press("escape")
        await you.see("Stopped")
        await you.send("/permissions")
        await you.see("`touch …` · this project")
    assert world.sh("git status --short") == "?? a\n?? b\n" and len(model.requests) == 3


async def test_output_shows_while_it_runs_expands_and_outlasts_a_stop(tui, model):
    model.plays["TASK"] = [call("shell", command="seq -f 'unit %g.' 12; sleep 982")]
    async with tui((80, 40), permissions="auto") as you:
        await you.send("TASK")
        await you.see("unit 12.")
        assert "unit 1." not in you.text()
        await you.press("ctrl+o")
        await you.see("unit 1.")
        await you.press("ctrl+o", "escape")
        await you.see("4 more lines · Ctrl-O expands")
        await you.press("ctrl+o")
        await you.see("unit 1.")
        await you.send("!echo mine $((6 * 7)); sleep 981")
        await you.see("mine 42")


async def test_a_retrys_wait_counts_down(tui, model):
    model.plays["TASK"] = [refusal(529, "Overloaded", retry_after=50)]
    async with tui() as you:
        await you.send("TASK")
        await you.see("trying again in 4")


async def test_undo_asks_which_files_are_the_persons_and_takes_the_turn_off_the_screen(tui, model, world):
    os.mkfifo(world.root / "gate")
    model.plays["TASK"] = [call("shell", command="touch ma''de; cat ../gate"), "finished"]
    async with tui(permissions="auto") as you:
        await you.send("TASK")
        await you.until((world.repo / "made").exists)
        world.sh("echo mine > README.md; echo > ../gate")
        await you.see("finished")
        await you.send("/undo")
        await you.see("Leave only  README.md")
        await you.press("down", "down", "enter")
        await you.see("it is mine")
        await you.press("enter")
        await you.see("Took back")
        assert "finished" not in you.text()
    assert world.sh("git status --short; cat README.md") == " M README.md\nmine\n"


async def test_a_line_steers_the_turn_and_a_command_holds_back_what_follows_it(tui, model, world):
    gate = threading.Event()
    model.plays["TASK"] = [lambda request: gate.wait(60) and call("list_files")]
    model.plays["mind"] = ["minded"]
    async with tui() as you:
        await you.send("TASK")
        await you.until(lambda: model.requests)
        for line in ("/cost", "mind @README.md", "/clear", "afresh"):
            await you.send(line)
        await you.see("4 lines queued")
        gate.set()
        await you.see("◆ ok")
    _, steered, fresh = model.requests
    assert [role for role, _ in steered.turns] == ["user", "assistant", "tool", "user"]
    assert "hello" in steered.turns[-1][1] and fresh.turns == [("user", "afresh")]


async def test_typing_holds_an_approval_back_and_ctrl_c_closes_it(tui, model, world, monkeypatch):
    monkeypatch.setattr("neta.neo.chat.approval.PAUSE_SECONDS", 10**9)
    model.plays["TASK"] = [call("write_file", path="a", content="x")]
    async with tui() as you:
        await you.send("TASK")
        await you.see("when you pause")
        await you.press("y", "a")
        assert you.app.composer.text == "ya"
        await you.press("ctrl+c")
        await you.see("Stopped")
        monkeypatch.setattr("neta.neo.chat.approval.PAUSE_SECONDS", 0)
        await you.send(" TASK")
        await you.see("Allow write_file a?")
        await you.press("ctrl+c")
        await you.until(lambda: you.text().count("Stopped") == 2 and "Allow" not in you.text())
    assert not (world.repo / "a").exists()


async def test_a_line_sent_during_a_turn_waits_and_a_stop_gives_it_back(tui, model):
    gate = threading.Event()
    model.plays["SLOW"] = [lambda request: gate.wait(60) and "late"]
    model.plays["last"] = ["heard"]
    async with tui() as you:
        await you.send("SLOW")
        await you.until(lambda: model.requests)
        await you.send("next")
        await you.see("1 line queued")
        await you.press("up")
        assert you.app.composer.text == "next" and not you.app.chat.inbox.lines
        await you.press("enter")
        await you.press("escape")
        await you.see("Stopped")
        assert you.app.composer.text == "next"
        await you.send(" SLOW")
        await you.until(lambda: len(model.requests) == 2)
        await you.send("last")
        gate.set()
        await you.see("◆ heard")
    assert model.requests[-1].turns[-2:] == [("assistant", "late"), ("user", "last")]


async def test_the_model_picker_filters_and_marks_the_active_model(tui, sites):
    listing = sites({"/models": json.dumps({"data": [{"id": name} for name in ("[b]ig", "scripted", "tiny", "tin")]})})
    async with tui(base_url=listing.url) as you:
        await you.send("/models")
        await you.see("★ scripted")
        assert "[b]ig" in you.text()
        await you.press("z", "enter", "backspace", "t", "i", "down", "enter")
        await you.see("The model is now tin.")


async def test_the_session_picker_brings_a_session_back(tui, model):
    async with tui(messages=[User("about walruses"), Assistant("They have tusks.")]) as you:
        await you.send("/session new")
        await you.until(lambda: "tusks" not in you.text() and "0 messages" in you.text())
        await you.send("/session")
        await you.see("about walruses")
        await you.press("enter")
        await you.see("tusks")
        await you.send("more")
        await you.see("◆ ok")
    assert "tusks" in model.requests[0].text


async def test_the_skill_picker_toggles_and_stays_open(tui, world):
    world.sh("mkdir -p .neo/skills/tidy; echo Sweep. > .neo/skills/tidy/SKILL.md")
    async with tui() as you:
        await you.send("/skills")
        await you.see("☐ tidy")
        await you.press("t", "i", "d", "enter")
        await you.see("☒ tidy")
        await you.press("enter")
        await you.see("☐ tidy")


async def test_the_search_picker_puts_the_address_into_the_input(tui, duckduckgo):
    async with tui(search_enabled=True) as you:
        await you.send("/search x")
        await you.see("about [b]two")
        await you.press("down", "enter")
        await you.until(lambda: you.app.composer.text == "https://two.example/")


async def test_help_tab_history_and_new_lines(tui, model):
    async with tui() as you:
        await you.press("question_mark")
        await you.see("/permissions")
        await you.press("question_mark", "slash", "s", "e", "tab", "tab")
        assert you.app.composer.text == "/session"
        await you.press("ctrl+c", "R", "tab", "question_mark", "ctrl+j", "b", "backslash", "enter", "c", "enter")
        await you.see("◆ ok")
        await you.press("up")
        assert you.app.composer.text == model.requests[0].turns[0][1] == "README.md?\nb\nc"


async def test_a_password_is_asked_for_unseen_and_is_in_no_history(tui, world):
    async with tui() as you:
        await you.send("/vault init hunter2")
        await you.send("/vault set openai")
        await you.see("The key for openai")
        await you.press("q", "z", "q")
        assert "qzq" not in you.text()
        await you.press("enter")
        await you.see("Stored")
        assert you.app.chat.vault.get("openai") == "qzq" and "hunter2" not in you.text()
    assert (world.home / ".neo/history-1.jsonl").read_text() == '"/vault set openai"\n'


async def test_verdicts_and_pictures_appear_inline(tui, model, world):
    PIL.Image.new("RGB", (8, 4), "red").save(world.repo / "a.png")
    model.needs_tools = False
    verdicts = iter([{"verdict": "rejected", "reason": "Too nosy."}, {"verdict": "approved"}])
    steps = iter([call("list_files"), call("read_file", path="a.png"), "seen"])
    model.step = lambda request: next(steps) if request.tools else json.dumps(next(verdicts))
    async with tui(team_mode=True) as you:
        await you.send("TASK")
        await you.see("◆ seen")
        for words in ("team mode", "reviewer rejected: Too nosy.", "reviewer approved: read_file a.png", "▄" * 8):
            await you.see(words)


async def test_a_session_of_5000_messages_lays_out_only_what_is_in_view(tui):
    messages = [one for n in range(2500) for one in (User(f"question {n}."), Assistant(f"answer **{n}**."))]
    async with tui(messages=messages) as you:
        await you.see("answer 2499.")
        await you.press("pageup", "pageup")
        await you.until(lambda: "2499" not in you.text() and "scrolled back" in you.text())
        before = you.text().splitlines()[4:20]
        you.app.view.say("news")
        await you.pilot.pause()
        assert you.text().splitlines()[4:20] == before
        await you.press("ctrl+home")
        await you.see("question 0.")
        await you.press("ctrl+end")
        await you.see("news")
        assert sum(bool(entry.lines) for entry in you.app.transcript.entries) < 60
