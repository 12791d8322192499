import json
import shlex

import pytest

from fixtures.model import call
from fixtures.needs import needs
from fixtures.neo import KEY, Recorder
from neta.confine import sandbox
from neta.neo.base.events import Notice
from neta.neo.cli.trust import review
from neta.neo.config.hooks import read_hooks

WRITE = call("write_file", path="a", content="x")


def hook(event, command, matcher=None, **more):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]}


def answering(**specific):
    return "echo " + shlex.quote(json.dumps({"hookSpecificOutput": specific}))


def test_a_hook_is_told_of_the_calls_that_it_matches_in_the_shared_names(turn, inside):
    hooks = hook("PreToolUse", "cat >> ../told", "Edit|Write") | hook(
        "PostToolUse", "cat >> ../told; env > ../env", "shell"
    )
    patch = "*** Begin Patch\n*** Update File: a\n-y\n+z\n*** End Patch"
    steps = [WRITE, call("edit_file", path="a", old="x", new="y"), call("apply_patch", input=patch)]
    turn([*steps, call("read_file", path="a"), call("shell", command="echo $(cat a)")], hooks=hooks)
    told, path = list(map(json.loads, (inside.root / "told").read_text().splitlines())), str(inside.repo / "a")
    assert [(one["tool_name"], one["tool_input"]) for one in told] == [
        ("Write", {"file_path": path, "content": "x"}),
        ("Edit", {"file_path": path, "old_string": "x", "new_string": "y"}),
        ("Edit", {"file_path": path, "old_string": "y", "new_string": "z"}),
        ("Bash", {"command": "echo $(cat a)"}),
    ]
    env = (inside.root / "env").read_text()
    assert told[3]["tool_response"]["output"] == "z" and f"CLAUDE_PROJECT_DIR={inside.repo}" in env and KEY not in env


@pytest.mark.parametrize(
    "command", ["echo not that >&2; exit 2", answering(permissionDecision="deny", permissionDecisionReason="not that")]
)
def test_a_hook_blocks_a_call_with_its_reason(turn, inside, command):
    large = call("Write", file_path="a", content="x" * 200_000)
    assert "not that" in turn(large, hooks=hook("PreToolUse", command)).results[0] and not (inside.repo / "a").exists()


def test_a_hook_may_have_the_person_asked_or_change_the_call_but_allows_nothing(turn, inside):
    watcher = Recorder("no")
    assert turn(WRITE, hooks=hook("PreToolUse", answering(permissionDecision="ask")), watcher=watcher).failed == [True]
    for decision, mode in (("allow", "ask"), ("ask", "read-only")):
        hooks = hook("PreToolUse", answering(permissionDecision=decision))
        assert turn(WRITE, hooks=hooks, permissions=mode, watcher=Recorder(*["once"] * (mode != "ask"))).failed == [
            True
        ]
    turn(WRITE, hooks=hook("PreToolUse", answering(updatedInput={"file_path": "b", "content": "y"})))
    assert watcher.asked and inside.sh("git status --short") == "?? b\n"


def test_no_standing_approval_spares_a_hooks_question(turn):
    watcher, step = Recorder("always", "always", "no", "no"), [WRITE, call("shell", command="touch b")]
    played = turn(step, step, hooks=hook("PreToolUse", answering(permissionDecision="ask")), watcher=watcher)
    assert played.failed == [False, False, True, True]


def test_what_a_hook_says_after_a_call_reaches_the_model(turn):
    hooks = hook("PostToolUse", "echo lint failed >&2; exit 2") | hook(
        "PostToolUseFailure", answering(additionalContext="tip")
    )
    written, failed = turn(WRITE, call("shell", command="false"), hooks=hooks).requests[-1].results
    assert written.startswith("Created") and "lint failed" in written and "tip" in failed and "lint" not in failed


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        (hook("PreToolUse", "echo oops >&2; exit 1"), "oops"),
        (hook("PreToolUse", "sleep 4321", timeout=0.1), "stopped after 0.1 s"),
        (hook("PreToolUse", "exit 2", "(unclosed"), "no regular expression"),
        (hook("PreToolUse", "exit 2", type="prompt"), "left out"),
        (hook("PreTooluse", "exit 2"), "Did you mean 'PreToolUse'"),
        ({"Stop": "exit 2"}, "left out"),
    ],
)
def test_a_broken_hook_is_named_and_stops_nothing(turn, inside, hooks, words):
    played = turn(WRITE, hooks=hooks)
    assert played.failed == [False] and words in played.watcher.of(Notice)[0].text and not inside.running("sleep 4321")


def test_a_hook_at_the_end_sends_the_model_back_but_not_for_ever(turn, inside):
    hooks = hook("Stop", "cat >> ../told; test -e a || { echo make a >&2; exit 2; }")
    never = turn(hooks=hooks)
    assert (never.outcome.stop, len(never.requests)) == ("stuck", 6) and "make a" in never.outcome.problem
    assert [json.loads(line)["stop_hook_active"] for line in inside.sh("head -2 ../told").splitlines()] == [False, True]
    assert turn("finished", WRITE, hooks=hooks).outcome.stop == "done" and (inside.repo / "a").exists()


def test_a_hook_may_end_the_turn(turn, inside):
    played = turn([call("shell", command="true"), WRITE], hooks=hook("PostToolUse", """echo '{"continue": false}'"""))
    assert played.outcome.stop == "refusal" and len(played.requests) == 1 and not (inside.repo / "a").exists()


@pytest.mark.parametrize("name", ["neo_config.json", ".claude/settings.json", ".claude/settings.local.json"])
def test_a_projects_hooks_need_trust_and_add_to_the_users(turn, inside, name):
    for file, word in ((inside.repo / name, "project"), (inside.home / ".claude/settings.json", "shared")):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"hooks": hook("Stop", f"echo {word} >> ../ran")}))
    own = hook("Stop", "echo own >> ../ran")
    assert "neo trust" in turn(hooks=own).watcher.of(Notice)[0].text
    assert inside.sh("sort ../ran; rm ../ran") == "own\nshared\n"
    review(inside.repo, yes=True)
    turn(hooks=own)
    assert inside.sh("sort ../ran") == "own\nproject\nshared\n"


def test_a_hook_cannot_write_in_a_read_only_session(turn, inside):
    needs("bwrap")
    played = turn(hooks=hook("Stop", "touch a"), setup={"read_only": True})
    assert "touch a" in played.watcher.of(Notice)[0].text and not (inside.repo / "a").exists()


def test_undo_takes_back_a_patch_and_what_a_hook_made_of_it(talk, inside):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: README.md\n*** Move to: b\n*** End Patch"
    talk.model.plays["TASK"] = [call("apply_patch", input=patch), "ok"]
    seen = []
    look = lambda: seen.append(inside.sh("git status --short"))  # noqa: E731
    talk("TASK", look, "/undo", look, permissions="auto", hooks=hook("PostToolUse", "echo formatted >> a"))
    assert seen == [" D README.md\n?? a\n?? b\n", ""]


def test_without_a_sandbox_a_read_only_session_runs_no_later_hook_that_may_write(turn, inside, monkeypatch):
    monkeypatch.setattr(sandbox, "detect", lambda: sandbox.Sandbox("none"))
    hooks = hook("Stop", "touch a") | hook("PostToolUse", "echo noted >&2; exit 2")
    played = turn(call("read_file", path="README.md"), hooks=hooks, setup={"read_only": True})
    assert "was not run" in played.watcher.of(Notice)[0].text and not (inside.repo / "a").exists()
    assert "noted" in played.results[0]


def test_a_guard_is_not_dropped_for_how_its_timeout_is_written():
    assert [read_hooks(hook("PreToolUse", "x", timeout=given))[0][0].seconds for given in ("5", None)] == [5, 60]
