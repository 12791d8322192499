"""Which calls wait for the person, and that each real agent waits and hears the answer."""

import time
from types import SimpleNamespace

import pytest

from fixtures.model import call
from fixtures.neo import configure
from fixtures.real_vendors import configure_vendors, vendor
from fixtures.rig import TIERS
from neta.acp.calls import ToolCall
from neta.backends.asking import call_in_hook, needs_person
from neta.repo.observer import SLACK

PATCH = "*** Begin Patch\n*** Update File: a.py\n*** Move to: db/b.py\n+x\n*** End Patch"


@pytest.mark.parametrize(
    ("rule", "asking", "shown"),
    [
        ("npm publish", ToolCall("execute", input={"command": "cd app && npm -w x publish"}), "cd app && npm -w x"),
        ("npm publish", ToolCall("execute", input={"command": ["bash", "-lc", "npm publish"]}), "bash -lc 'npm"),
        ("npm publish", ToolCall("execute", "`npm publish`"), "npm publish"),
        ("npm publish", ToolCall("execute", input={"command": "echo npm publish"}), None),
        ("edit", ToolCall("read", input={"path": "a.py"}), None),
        ("edit db", ToolCall("delete", input={"path": "src/../db/1.sql"}), "db/1.sql"),
        ("edit db/", ToolCall("edit", input={"path": "dbx/1.sql"}), None),
        ("edit db", ToolCall("edit", "Some edit"), "Some edit"),
        ("edit *.sql", ToolCall("edit", diffs=[{"path": "a/1.sql", "oldText": "a", "newText": "b"}]), "-a\n+b"),
        ("edit db", call_in_hook("apply_patch", {"command": PATCH}), PATCH),
        ("edit", call_in_hook("edit", {"filePath": "a", "oldString": "x", "newString": ""}), "\n-x"),
        ("edit", ToolCall("edit", input={"path": "a", "before": "x", "after": "y"}), "-x\n+y"),
        ("edit", ToolCall("edit", input={"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}), "-x\n+y"),
        ("edit kept", call_in_hook("Write", {"file_path": "link", "content": "new\n"}), "-old\n+new"),
    ],
)
def test_a_rule_covers_a_call_however_it_is_spelt(tmp_path, rule, asking, shown):
    (tmp_path / "kept").write_text("old\n")
    (tmp_path / "link").symlink_to("kept")
    asked = needs_person(asking, SimpleNamespace(ask=["other", rule], directory=tmp_path))
    assert asked is None if shown is None else asked.rule == rule and shown in asked.text


@pytest.mark.vendor
@pytest.mark.parametrize("backend", ["claude", "codex", "opencode", "neo"])
def test_a_real_writer_is_asked_about_once_and_reads_why_it_was_denied(world, models, backend):
    if backend == "neo":
        shell, write = (
            (lambda line: call("shell", command=line)),
            lambda p, t: call("write_file", path=str(p), content=t),
        )
    else:
        shell, write = vendor(backend).SHELL, vendor(backend).WRITE
    steps = [shell("mkdir free"), shell("touch allowed"), shell("touch denied"), write(world.repo / "plain", "a\n")]
    model = models({"ZZTASK": [*steps, write(world.repo / "x.sql", "drop all\n"), "done"]})
    if backend == "neo":
        configure(world, model)
        world.settings["tiers"] = {tier: {"backend": "neo"} for tier in TIERS}
    else:
        configure_vendors(world, model, backend)
    world.settings["writers"] = {"ask": ["touch", "edit *.sql"], "confine": True}
    world.save_settings()
    leader = world.lead()
    leader.delegate({"writer": True, "task": "ZZTASK"})
    assert world.question(90)["text"] == "touch allowed" and world.sh("ls").split() == ["README.md", "free"]
    time.sleep(SLACK + 1)  # the slack on each side of a call is a span of time, so it has to pass
    world.sh("echo mine > notes")
    time.sleep(SLACK + 0.3)
    world.sh("neta answer q1 allow")
    assert world.question()["text"] == "touch denied"
    world.sh("neta answer q2 deny --message 'QQ use the other'")
    assert "+drop all" in world.question()["text"] and model.asked("QQ use the other")
    world.sh("neta answer q3 deny")
    report = leader.wait("rw1", seconds=80).text
    assert " done " in report and "QQ use the other" in report
    assert world.sh("ls").split() == ["README.md", "allowed", "free", "notes", "plain"]
    assert world.workers()["rw1"]["change"]["files"] == ["allowed", "plain"]
