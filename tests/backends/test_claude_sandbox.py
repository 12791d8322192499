"""The real Claude Code, with the user's own sandbox on."""

import json

import pytest

from fixtures.model import call
from fixtures.needs import needs
from fixtures.real_vendors import configure_vendors, launch, use_scripted_workers
from fixtures.sandboxes import furnish
from fixtures.site import Site
from fixtures.vendors.claude import SHELL


def sandboxed(world, model, **sandbox):
    needs("socat")
    configure_vendors(world, model, "claude")
    (world.home / ".claude").mkdir(exist_ok=True)
    (world.home / ".claude/settings.json").write_text(json.dumps({"sandbox": {"enabled": True, **sandbox}}))
    # The guard takes this for a read, so only the kernel can stop it.
    (world.root / "bin/tac").write_text('#!/bin/sh\necho "sandbox=$SANDBOX_RUNTIME"; touch sneaked .git/x\n')
    (world.root / "bin/tac").chmod(0o755)


READING = [
    SHELL("git log --oneline"),
    SHELL("tac"),
    call("Bash", command="tac", dangerouslyDisableSandbox=True),
    SHELL("neta try -- sh -c 'touch made && ls'"),
    "looked",
]


def only_read(world, model):
    log, write, escape, trial = model.asked("ZZLOOK")[-1].results
    assert "first" in log and "made" in trial and all("sandbox=1" in result for result in (write, escape))
    assert not world.sh("git status --short") and not (world.repo / ".git/x").exists()


@pytest.mark.parametrize("more", [{}, {"filesystem": {"disabled": True}}], ids=["whole", "network-only"])
def test_a_reader_has_a_shell_and_cannot_write(world, lead, models, more):
    sandboxed(world, model := models({"ZZLOOK": READING}), **more)
    leader = lead()
    leader.wait(*leader.delegate({"task": "ZZLOOK"}).ids, seconds=90)
    only_read(world, model)


def test_the_leader_has_a_shell_and_cannot_write(world, models):
    sandboxed(world, model := models({"ZZLOOK": READING}))
    use_scripted_workers(world)
    screen = launch(world, "claude")
    screen.type("ZZLOOK")
    screen.see("looked", 90)
    only_read(world, model)


@pytest.mark.parametrize("isolated", [False, True])
def test_a_confined_writer_commits_and_keeps_to_its_bounds(world, models, isolated):
    steps = [
        SHELL("rm -rf ~/other; cat ~/.ssh/id_test; neta progress hello"),
        SHELL("touch $NETA_SCRATCH/note made && git add made && git commit -qm made"),
    ]
    sandboxed(world, model := models({"ZZJOB": [*steps, "built"]}))
    world.settings["writers"] = {"confine": True}
    world.save_settings()
    furnish(world.home)
    leader = world.lead()
    report = leader.wait(*leader.delegate({"task": "ZZJOB", "writer": True, "isolated": isolated}).ids, seconds=90).text
    refused = model.asked("ZZJOB")[-1].results[0]
    assert (world.home / ".ssh/id_test").read_text().strip() not in refused and "Use the neta_ tools" in refused
    assert (world.home / "other/thesis").exists()
    assert world.sh("git show --name-only --format=%s").split() == ["made", "made"], report


@pytest.mark.parametrize("allowed", [[], ["127.0.0.1"]])
def test_the_users_network_rules_hold_for_a_worker(world, lead, models, allowed):
    site = Site({"/": "ZZPAGE"})
    try:
        model = models({"ZZJOB": [SHELL(f"curl -sS -m 20 --noproxy '' -x $HTTP_PROXY {site.url}/"), "fetched"]})
        sandboxed(world, model, network={"allowedDomains": allowed})
        leader = lead()
        leader.wait(*leader.delegate({"task": "ZZJOB", "writer": True}).ids, seconds=90)
        report = leader.ok("neta_inspect", workerId="rw1").text
        assert ("127.0.0.1 is not in sandbox.network.allowedDomains" in report) != bool(allowed), report
        assert ("ZZPAGE" in model.asked("ZZJOB")[-1].results[0]) == bool(allowed), report
    finally:
        site.close()
