"""Each real vendor leads a writer of another, with only the model scripted."""

import pytest

from fixtures.existing_setup import ExistingVendorSetup
from fixtures.model import call
from fixtures.real_vendors import configure_vendors, delegate, launch, vendor, wait


@pytest.mark.parametrize(("leader", "writer"), [("claude", "codex"), ("codex", "opencode"), ("opencode", "claude")])
def test_a_leader_gets_a_commit_from_another_vendors_writer(world, models, leader, writer):
    lead = [delegate("ZZBUILD", writer=True), wait("rw1"), call("neta_exec", argv=["git", "log", "--oneline"])]
    build = [vendor(writer).SHELL("touch built.txt && git add . && git commit -qm mixed"), "built it"]
    model = models({"ZZLEAD": [*lead, "all set"], "ZZBUILD": build})
    if leader != "claude":
        ExistingVendorSetup(world, model, leader)
    configure_vendors(world, model, writer, *(["claude"] if leader == "claude" else []))
    world.settings["leader"] = {"strictMcp": True, "exec": "allow"}
    world.save_settings()

    screen = launch(world, leader)
    screen.type("ZZLEAD")
    screen.see("all set", 180)
    last = model.asked("ZZLEAD")[-1]
    assert "built it" in last.results[1] and "mixed" in last.results[2]
    assert world.workers()["rw1"]["backend"] == writer and world.sh("git status --short") == ""
    assert not world.running("mine.py"), "strictMcp leaves the user's own server unstarted"
    # Codex's sandbox keeps its shell from the hub.
    assert ("`neta progress" in model.asked("ZZBUILD")[0].text) == (writer != "codex")
