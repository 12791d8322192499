"""The shell and the full screen in a real terminal."""

import json
import os
import random
import signal

import pytest

from fixtures.model import call
from fixtures.needs import needs
from fixtures.neo import configure
from fixtures.rig import until
from fixtures.terminal import Terminal
from neta.neo.chat.markdown import Blocks

REPLY = "# Title\n\nOne\nparagraph.\n\n```py\na = 1\n\n# b\n```\n\n1. x\n\n2. y\n\n| a |\n|---|\n| b |\n\nEnd."


@pytest.fixture
def start(world, models):
    needs("tmux")

    def run(plays, command="neo", **config):
        model = models(plays)
        configure(world, model, **config)
        screen = Terminal(world, command)
        screen.see("context")
        return screen, model

    return run


def prompts(model):
    return [text for role, text in model.requests[-1].turns if role == "user"]


def at_the_prompt(screen, after):
    until(
        lambda: after in (text := screen.text()) and "neo>" in text.rpartition(after)[2], f"a prompt after {after}", 40
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_is_parted_only_between_blocks_wherever_it_is_cut(seed):
    cuts = sorted(random.Random(seed).sample(range(len(REPLY)), 25))
    blocks = Blocks()
    parts = [blocks.feed(REPLY[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    parts = [part for part in (*parts, blocks.finish()) if part]
    assert "\n".join(parts) == REPLY and len(parts) > 2
    for whole in ("One\nparagraph.", "```py\na = 1\n\n# b\n```", "1. x\n\n2. y", "| a |\n|---|\n| b |"):
        assert any(whole in part for part in parts)


def test_an_edit_is_approved_from_its_diff_and_what_was_typed_ahead_is_no_answer(start, world):
    wait = call("shell", command="cat gate")
    edit = call("edit_file", path="README.md", old="hello", new="bye")
    screen, model = start({"TASK": [wait], "yes": [edit, REPLY]})
    os.mkfifo(world.repo / "gate")
    screen.type("TASK")
    screen.see("cat gate")
    screen.type("yes")
    screen.press("-l", "a draft")
    screen.see("a draft")
    (world.repo / "gate").write_text("open")
    screen.see("Allow?")
    assert "1 + bye" in screen.text() and (world.repo / "README.md").read_text() == "hello\n"
    screen.type("y")
    screen.see("neo> a draft")
    assert (world.repo / "README.md").read_text() == "bye\n" and prompts(model) == ["TASK", "yes"]
    assert screen.text().count("Title") == 1 and "```" not in screen.text()


def test_a_refusal_carries_its_reason_and_an_unclear_answer_allows_nothing(start, world):
    screen, model = start({"TASK": [call("shell", command="rm README.md"), "understood"]})
    screen.type("TASK")
    screen.see("Allow?")
    screen.type("yes but not that file")
    screen.see("Answer with one letter")
    screen.press("C-u")
    screen.type("n keep the readme")
    screen.see("understood")
    assert model.requests[-1].results[0].endswith("said: keep the readme") and (world.repo / "README.md").exists()


def test_output_is_live_and_expands_and_esc_gives_back_all_that_was_typed(start, world):
    screen, model = start({"TASK": [call("shell", command="seq -f 'unit %g.' 12; sleep 980")]}, "neo --yes TASK")
    screen.see("unit 12.")
    assert "unit 1." not in screen.text()
    screen.type("first thought")
    screen.press("-l", "second thought")
    screen.press("M-b", "C-o")
    screen.see("unit 1.")
    assert world.running("sleep 980")
    screen.press("C-o", "Escape")
    screen.see("neo> first thought")
    assert "second thought" in screen.text().rpartition("neo>")[2]
    assert "unit 1." not in screen.text() and not world.running("sleep 980") and len(model.requests) == 1
    screen.press("C-o")
    screen.see("unit 1.")


def test_a_mention_is_completed_from_anywhere_and_a_session_is_picked_by_number(start, world):
    world.sh("mkdir -p src/deep; echo tusks > 'src/deep/my walrus.py'")
    screen, model = start({})
    screen.press("-l", "explain @walr")
    screen.see("walrus.py")
    screen.press("Tab", "Enter")
    at_the_prompt(screen, "◆ ok")
    screen.type("/clear")
    screen.type("/resume")
    screen.see("Which number?")
    screen.type("1")
    screen.see("2 messages")
    screen.type("more")
    until(lambda: len(model.requests) == 2, "the second prompt")
    assert "tusks" in prompts(model)[0]


def test_a_password_typed_ahead_of_its_question_is_no_prompt(start, world):
    world.run("neo", stdin="/vault init hunter2\n")
    screen, model = start({})
    screen.press("/vault unlock", "Enter", "hunter2", "Enter")
    screen.see("is unlocked")
    assert not model.requests and "hunter2" not in (world.home / ".neo/history-1.jsonl").read_text() + screen.text()


def test_a_line_from_the_editor_is_sent_and_the_prompt_comes_back(start, world):
    (world.root / "bin/ed").write_text('#!/bin/sh\necho "$(cat "$1") and more" > "$1"\n')
    (world.root / "bin/ed").chmod(0o755)
    screen, model = start({}, "VISUAL=ed neo")
    screen.press("some", "C-x", "C-e")
    at_the_prompt(screen, "◆ ok")
    assert prompts(model) == ["some and more"]


def test_ctrl_c_stops_a_turn_or_a_command_and_the_session_goes_on(start, world):
    screen, model = start({"SLOW": [call("shell", command="sleep 987")], "again": ["back"]}, permissions="auto")
    for line, sleeping, ending in (("SLOW", "sleep 987", "Stopped"), ("!sleep 986", "sleep 986", "signal 2")):
        screen.type(line)
        until(lambda sleeping=sleeping: world.running(sleeping), "the command", 40)
        screen.press("C-c")
        at_the_prompt(screen, ending)
        assert not world.running(sleeping)
    screen.tmux("set-buffer", "again\n/exit\nthree", ";", "paste-buffer", "-p")
    screen.press("C-j")
    screen.type("four")
    at_the_prompt(screen, "back")
    screen.press("C-d")
    screen.see("exited with 0")
    assert prompts(model) == ["SLOW", "again\n/exit\nthree\nfour"] and "--resume-session" in screen.text()


def test_the_vault_is_offered_when_it_holds_the_key_and_history_keeps_no_secret(start, world):
    world.run("neo", stdin="/vault init hunter2\n/vault set custom-openai stored-key\n")
    (world.home / ".neo/history-1.jsonl").write_text('"from yesterday"\n{torn\n')
    screen, model = start({}, api_key_env="UNSET")
    screen.press("Up")
    screen.see("from yesterday")
    screen.press("Enter")
    screen.see("Its password")
    screen.type("hunter2")
    at_the_prompt(screen, "◆ ok")
    screen.type("/vault set openai another-key")
    at_the_prompt(screen, "Stored")
    assert model.requests[0].headers["authorization"] == "Bearer stored-key"
    assert "hunter2" not in screen.text() and "another-key" not in screen.text()
    assert world.run("grep", "-rlE", "hunter2|another-key", str(world.root)).stdout == ""


def test_login_codex_runs_codex_in_the_terminal_and_switches(start, world):
    (world.root / "bin/codex").write_text(
        '#!/bin/sh\nprintf "$1 code: "; read c; mkdir ~/.codex; echo $c > ~/.codex/auth.json\n'
    )
    (world.root / "bin/codex").chmod(0o755)
    screen, _ = start({})
    screen.type("/login codex")
    screen.see("login code:")
    screen.type("{}")
    screen.see("logged in through Codex")
    assert json.loads((world.home / ".codex/auth.json").read_text()) == {}


def test_the_full_screen_lends_the_terminal_is_woken_and_ends_cleanly(start, world):
    idle = "sh -c 'until rm go 2>/dev/null; do sleep 0.1; done; echo WAKE >&2; exit 2'"
    plays = {"FIRST": ["noted"], "WAKE": ["collected", "x"], "half": [call("shell", command="sleep 985")]}
    screen, _ = start(plays, f'neo --tui --yes --prompt FIRST --idle-command "{idle}"')
    screen.see("noted")
    screen.type("/terminal printf 'na%s' me:; read name; echo $name > answer; exit 3")
    screen.see("name:")
    screen.type("Zed")
    screen.see("Exit code 3")
    assert (world.repo / "answer").read_text() == "Zed\n"
    screen.press("-l", "half typed")
    world.sh("touch go")
    screen.see("collected")
    screen.see("half typed")
    screen.press("Enter")
    until(lambda: world.running("sleep 985"), "the command", 40)
    os.kill(world.running("bin/neo --tui")[0], signal.SIGTERM)
    screen.see("exited with 130")
    assert not world.running("sleep 985") and "Ctrl-J" not in screen.text() and "Traceback" not in screen.text()
