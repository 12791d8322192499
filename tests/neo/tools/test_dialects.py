import json
import random
import subprocess

import pytest

from fixtures.model import call
from fixtures.neo import Recorder, mcp_server
from neta.neo.tools.dialects import tool_named
from neta.neo.tools.patches import file_calls, patched

README = "README.md"


def envelope(*sections):
    return "\n".join(["*** Begin Patch", *sections, "*** End Patch"])


BYE = envelope(f"*** Update File: {README}", "@@", "-hello", "+bye")
PARAMETERS = f"<parameter=path>\n{README}\n</parameter>\n<parameter=content>\nbye\n</parameter>"


@pytest.mark.parametrize(
    "step",
    [
        call("Edit", file_path=README, old_string="hello", new_string="bye", replace_all=False),
        call("edit", filePath=README, edits=[{"oldText": "hello", "newText": "bye"}]),
        call("edit_file", path=README, edits=json.dumps([{"old": "hello", "new": "bye"}])),
        call("str_replace_editor", command="str_replace", path=README, old_str="hello", new_str="bye"),
        call("functions.write", file_path=README, contents="bye\n"),
        call("Bash", command=f"sleep 0.01; echo bye > {README}", timeout=30_000, description="Greet"),
        call("shell", command=["bash", "-lc", f"echo bye > ../{README}"], workdir=".git"),
        call("exec_command", cmd=["sed", "-i", "s/hello$/bye/", README]),
        call("apply_patch", input=BYE),
        call("shell", command=f"apply_patch <<'EOF'\n{BYE}\nEOF\n"),
        call("shell", command=["apply_patch", BYE]),
        call("patch", patch=f"--- a/{README}\n+++ b/{README}\n@@ -7 +7 @@\n-hello\n+bye\n"),
        call("apply_diff", path=README, diff="<<<<<<< SEARCH\nhello\n=======\nbye\n>>>>>>> REPLACE"),
        f"Changing it.\n{BYE}",
        f"Writing.\n<tool_call>\n<function=write_file>\n{PARAMETERS}\n</function>\n</tool_call>",
        json.dumps({"name": "Write", "input": {"file_path": README, "content": "bye\n"}}),
    ],
)
def test_a_call_in_another_agents_words_is_run_and_asked_about_like_any_other(turn, inside, step):
    assert turn(step, permissions="ask").failed == [True] and inside.sh("cat README.md") == "hello\n"
    assert turn(step).failed == [False] and inside.sh("cat README.md") == "bye\n"


@pytest.mark.parametrize(
    ("step", "start"),
    [
        (call("view", file_path="f", start_line=2, end_line=3), "2\n3\n[Lines"),
        (call("text_editor", command="view", path="f", view_range=[8, -1]), "8\n9"),
        (call("Grep", pattern="^[23]$", include="f", **{"-n": True}), "f:2: 2\nf:3: 3"),
        (call("grep", pattern="h.llo", type="md", output_mode="files_with_matches"), "README.md: 1 line"),
        (call("Grep", pattern="5", path="f", **{"-A": 1}), "== f\n5:5\n6-6"),
        (call("Glob", pattern="*.md"), README),
        (call("TodoWrite", todos=[{"content": "a", "status": "in_progress", "activeForm": "b"}]), "▸ a"),
        (call("echo", a=1), 'echo got {"a": 1}'),
        (call("mcp__toy__echo", description="kept"), 'echo got {"description": "kept"}'),
    ],
)
def test_other_agents_ways_to_look(turn, inside, step, start):
    inside.sh("seq 9 > f")
    servers = [mcp_server(inside)] * ("echo" in step.name)
    assert turn(step, setup={"surface": "chat"}, mcp_servers=servers).results[0].startswith(start)


def test_what_is_not_plain_is_refused(turn, inside):
    steps = [
        call("write_file", path="a", file_path="b", content=""),
        call("write_file", path=README, content="", append=True),
        call("shell", command="touch a", workdir="absent"),
        call("apply_patch", input=BYE.removesuffix("*** End Patch")),
        call("apply_patch", input=envelope("*** Add File: ../out", "+x")),
    ]
    assert turn(steps).failed == [True] * 5 and inside.sh("git status --short") == ""
    assert tool_named("look", ["mcp__a__look", "mcp__b__look"]) is None and tool_named("Bash", ["read_file"]) is None


SEVERAL = ("*** Add File: new/a", "+a", "*** Update File: run", "*** Move to: bin/run", "@@ two", "-x", "+y")


def test_a_patch_adds_moves_and_deletes_with_one_result_and_a_question_for_each_file(turn, inside):
    inside.sh(r"printf 'one\r\nx\r\ntwo\r\nx' > run; chmod 755 run")
    watcher = Recorder(*["once"] * 4)
    step = call("apply_patch", input=envelope(*SEVERAL, f"*** Delete File: {README}"))
    (result,) = turn(step, permissions="ask", watcher=watcher).requests[-1].results
    assert [action.path.name for action in watcher.asked] == ["a", "run", "run", README] and result.count("\n") == 3
    assert inside.sh("ls; cat new/a; test -x bin/run") == "bin\nnew\na\n"
    assert (inside.repo / "bin/run").read_bytes() == b"one\r\nx\r\ntwo\r\ny"


@pytest.mark.parametrize(("content", "words"), [("two\nz\n", "not found"), ("x\nx\n", "2 places")])
def test_a_patch_with_a_miss_changes_no_file(turn, inside, content, words):
    (inside.repo / "run").write_text(content)
    (result,) = turn(call("apply_patch", input=envelope(*SEVERAL))).results
    assert words in result and inside.sh("git status --short") == "?? run\n"


def test_a_patch_that_is_declined_midway_says_how_far_it_got(turn, inside):
    inside.sh("echo x > run")
    played = turn(call("apply_patch", input=envelope(*SEVERAL)), permissions="ask", watcher=Recorder("once", "no"))
    (result,) = played.requests[-1].results
    assert result.startswith("Created new/a") and "not applied" in result and inside.sh("cat run") == "x\n"


def test_any_diff_that_git_makes_is_applied_exactly(tmp_path):
    chance = random.Random(5)
    for _ in range(100):
        old, new = ("\n".join(chance.choices(["a", "b", " c", "", "-d"], k=chance.randrange(1, 14))) for _ in "ab")
        (tmp_path / "old").write_text(old)
        (tmp_path / "new").write_text(new)
        argv = ["git", "diff", "--no-index", f"-U{chance.randrange(4)}", "old", "new"]
        if diff := subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout:
            ((_, arguments),) = file_calls(diff)
            assert patched(old, arguments["patch"])[0] == new, diff


def test_a_call_for_an_absent_server_is_not_run_on_this_machine():
    offered = ["shell", "write_file", "neta_wait"]
    names = ["mcp__ssh__shell", "mcp__box__write_file", "mcp__neta__neta_wait"]
    assert [tool_named(name, offered) for name in names] == [None, None, "neta_wait"]


def test_a_patch_adds_no_file_over_one_that_the_model_has_not_read(turn, inside):
    add = call("apply_patch", input=envelope(f"*** Add File: {README}", "+bye"))
    assert "exists already" in turn(add).results[0] and inside.sh(f"cat {README}") == "hello\n"
    assert turn(call("read_file", path=README), add).failed == [False, False]


def test_a_number_past_all_bounds_is_refused(turn):
    played = turn([call("Bash", command="true", timeout=10**400), call("Read", file_path=README, end_line="inf")])
    assert ["must be a number" in result for result in played.results] == [True, True]
