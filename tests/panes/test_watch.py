"""`neta watch`, on a terminal and into a pipe."""

import subprocess
import sys

from fixtures.needs import needs
from fixtures.panes import coloured, enter, eventually
from fixtures.terminal import Terminal

BLOCKS = [["sh", "neta blocked Tabs or spaces"], ["gate", "never"]]


def watch(world, subject="", before=""):
    needs("tmux")
    return Terminal(world, f"{before} neta watch {subject}")


def update(kind, /, **fields):
    return ["update", {"sessionUpdate": kind, **fields}]


def test_it_shows_the_work_as_it_comes_and_typing_steers(world):
    change = {"type": "diff", "path": "a.py", "oldText": "old line", "newText": "new line"}
    world.script(
        "ro1",
        update("plan", entries=[{"content": "Read it", "status": "completed"}]),
        update("tool_call", toolCallId="1", title="Run", kind="execute", rawInput={"command": "ls -l"}),
        update("tool_call", toolCallId="2", title="Edit", kind="edit", content=[change]),
        update("usage_update", used=1, size=9, cost={"amount": 0.25}),
        ["say", "half a sent"],
        ["gate", "go"],
        ["say", "ence"],
        ["gate", "never"],
        on={"turn left": [["say", "turned"]]},
    )
    world.lead().delegate({"task": "Find the door."})
    screen = watch(world, "ro1")
    for shown in ("half a sent", "Find the door.", "✓ Read it", "$ ls -l", "-old line", "+new line", "$0.25"):
        screen.see(shown)
    world.open_gate("go")
    screen.see("half a sentence")
    enter(screen, "turn left")
    screen.see("turned")
    screen.see("✓ done")
    assert coloured(screen)
    screen.press("C-c")
    screen.see("exited with 0")
    assert "turned" not in screen.text()


def test_the_team_has_questions_first_and_enter_opens_one_to_answer(world):
    world.script("default", ["gate", "never"])
    world.script("ro3", *BLOCKS, on={"spaces": [["say", "spaces it is"]]})
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True}, {})
    screen = watch(world)
    screen.see("Tabs or spaces")
    text = screen.text()
    assert text.index("ro3") < text.index("rw1") < text.index("rw2") and "Writer slot: rw1; queue: rw2" in text
    screen.press("Enter")
    screen.see("Type your answer")
    enter(screen, "spaces")
    screen.see("spaces it is")
    screen.press("Escape")
    screen.see("1 done")
    leader.close()
    screen.see("The session has ended")


def test_a_room_is_merged_and_typing_posts_to_it(world):
    world.script("default", ["sh", 'neta room-post "I am $NETA_WORKER_ID"'], ["gate", "never"])
    world.lead().delegate({}, {}, team="style", seed="Who is here?")
    screen = watch(world, "style")
    for shown in ("leader │ Who is here?", "ro1 │ I am ro1", "ro2 │ I am ro2"):
        screen.see(shown)
    enter(screen, "me too")
    screen.see("user │ me too")


def test_it_scrolls_and_follows_a_resize_with_no_colour_and_no_escapes_from_a_worker(world):
    lines = "".join(f"line {number}\n" for number in range(100))
    world.script("ro1", ["say", lines + "\x1b]2;owned\x07\x1b[31m\x1b[2J[bold]" + "word " * 25 + "end"])
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    screen = watch(world, "ro1", before="NO_COLOR=1")
    screen.see("[bold]" + "word " * 25 + "end")
    assert not coloured(screen)
    assert screen.tmux("display", "-p", "#{pane_title}") == "✓ ro1 scout\n"
    screen.tmux("resize-window", "-x", "80", "-y", "24")
    screen.see("\n  " + "word " * 11 + "end")
    assert screen.text().startswith("ro1") and screen.text().splitlines()[23].startswith("> Type to revive")
    screen.press(*["PageUp"] * 9)
    screen.see("line 0\n")
    screen.press("End")
    screen.see("line 99")


def test_a_refused_message_stays_in_the_input_line(world):
    world.script("ro1", ["gate", "never"])
    leader = world.lead()
    leader.delegate({})
    leader.ok("neta_kill", workerId="ro1")
    screen = watch(world, "ro1")
    screen.see("killed")
    enter(screen, "come back")
    screen.see("cannot be revived")
    eventually(lambda: "> come back" in screen.text(), "the words coming back")


def test_piped_it_prints_plain_lines_until_the_worker_ends_and_reads_a_closed_session(world):
    world.script("ro1", ["say", "one\x1b[31m\n"], ["gate", "go"], ["flood", 3, 16_000], ["say", "two"])
    leader = world.lead()
    leader.delegate({})
    command = [world.which("neta"), "watch", "ro1"]
    with subprocess.Popen(command, env=world.env, cwd=world.repo, stdout=subprocess.PIPE, text=True) as piped:
        assert [piped.stdout.readline() for _ in range(2)] == ["[prompt] Do the job.\n", "one\n"]
        world.open_gate("go")
        rest = piped.stdout.read()
    assert rest.startswith(("x" * 15_999 + "\n") * 3 + "two\n[host] done\nro1 done (") and piped.returncode == 0
    assert world.run("neta", "watch").stdout.startswith("ro1 done (")
    wrong = world.run("neta", "watch", "ro2")
    assert wrong.returncode == 1 and "Did you mean 'ro1'?" in wrong.stderr

    session = world.json("neta", "status")["session"]
    leader.close()
    assert world.run("neta", "watch", "ro1", "--session", session).stdout.endswith(rest)
    watch(world, f"ro1 --session {session}").see("The session is closed")


def test_a_tab_loads_no_third_party_library():
    code = "import sys, neta.panes.pane_command, neta.panes.watch.screen; print(*sys.modules)"
    loaded = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert {name for name in loaded - sys.stdlib_module_names if not name.startswith("_")} <= {"neta", "sitecustomize"}


def test_a_question_is_answered_from_the_team_view_but_never_by_a_line_begun_before_it(world):
    world.settings["writers"] = {"ask": ["ls", "edit"]}
    world.save_settings()
    edit = ["ask", "edit", {"file_path": "README.md", "old_string": "hello", "new_string": "bye"}]
    world.script("rw1", ["ask", "execute"], edit, ["gate", "go"], ["ask", "execute"], offers=["steering"])
    world.lead().delegate({"writer": True})
    screen = watch(world)
    screen.see("? asking")
    screen.see("│ ls")
    screen.press("Enter")
    screen.see("q1: type y")
    enter(screen, "y")
    screen.see("q2: type y")
    screen.see("+bye")
    enter(screen, "no, keep it")
    assert world.saw("steer")["text"].endswith("saying: keep it")
    screen.see("Type to steer it")
    screen.press("-l", "y")
    screen.see("> y")
    world.open_gate("go")
    screen.see("q3: asks to run this")
    screen.press("Enter")
    screen.see("q3 withdrawn")
    screen.see("✓ done")
    assert [row["allowed"] for row in world.events("ask")] == [True, False, False]


def test_the_leader_of_a_started_session_heads_the_team_and_takes_what_is_typed(world):
    world.script("scripted", ["say", "Which colour?"], on={"blue": [["say", "painted"]]})
    world.json("neta", "start", "Paint it", "--leader", "scripted")
    screen = watch(world)
    screen.see("Which colour?")
    screen.press("Enter")
    screen.see("Type to write to the leader")
    enter(screen, "blue")
    screen.see("painted")
