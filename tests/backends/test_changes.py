"""With each real agent, a writer's work is told from a person's, and a reviewer's verdict arrives."""

import time

import pytest

from fixtures.model import call
from fixtures.neo import configure
from fixtures.real_vendors import configure_vendors, vendor
from fixtures.rig import TIERS
from neta.repo.observer import SLACK


@pytest.mark.vendor
@pytest.mark.parametrize("backend", ["claude", "codex", "opencode", "neo"])
def test_its_commit_and_file_are_its_own_and_a_review_lands_a_change(world, models, backend):
    shell = (lambda command: call("shell", command=command)) if backend == "neo" else vendor(backend).SHELL

    def think_while_the_person_works(_):
        time.sleep(SLACK + 1)  # the slack on each side of a call is a span of time, so it has to pass
        world.sh("echo mine > notes; echo c > c; git add c; git commit -qm mine c")
        time.sleep(SLACK + 0.3)
        return shell("touch loose")

    commit = "touch {0} && git add {0} && git commit -qm {0} {0}"
    plays = {
        "neta_verdict": [shell("ls"), call("neta_verdict", approve=True), "fine"],
        "ZZPLAIN": [shell(commit.format("built")), think_while_the_person_works, "done"],
        "ZZAPART": [shell(commit.format("reviewed")), "done"],
    }
    model = models(plays)
    if backend == "neo":
        configure(world, model)
        world.settings["tiers"] = {tier: {"backend": "neo"} for tier in TIERS}
        world.save_settings()
    else:
        configure_vendors(world, model, backend)
    leader = world.lead()
    leader.delegate({"writer": True, "task": "ZZPLAIN"})
    report = leader.wait("rw1", seconds=80).text
    change = world.workers()["rw1"]["change"]
    assert (len(change["commits"]), change["files"], change["unsure"]) == (1, ["built", "loose"], []), report
    leader.delegate({"writer": True, "task": "ZZAPART", "review": {}})
    assert "approved by ro3" in leader.wait("rw2", seconds=80).text
    leader.ok("neta_change", workerId="rw1", op="undo")
    assert world.sh("ls").split() == ["README.md", "c", "notes", "reviewed"]
