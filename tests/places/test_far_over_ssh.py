"""Over a real OpenSSH server that cannot see this checkout or this home: a link's faults, and the real agents."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from fixtures import neo
from fixtures.model import call
from fixtures.needs import needs_vendor
from fixtures.real_vendors import PROGRAMS, vendor
from fixtures.rig import TIERS, until

pytestmark = pytest.mark.slow
FEATURE = "hostname > where && git add where && git commit -qm feature"


@pytest.fixture
def kind():
    return "ssh"


@pytest.mark.parametrize("fault", ["cut", "freeze", "reboot"])
def test_a_lost_link_leaves_nothing_running_and_loses_no_commit(world, lead, place, fault):
    place.set(leaseSeconds=6)
    world.script("rw1", ["sh", FEATURE], ["daemon", "sleep 600"], ["gate", "never"], on={"": [["say", "went on"]]})
    leader, server = lead(), place.server
    leader.delegate({"writer": True, "place": "far", "verify": ["test $(hostname) = far"]})
    world.saw("at:never", seconds=90)
    server.stop() if fault == "reboot" else getattr(server.link, fault)()
    report = leader.wait("rw1").text
    assert "rw1 interrupted" in report and "the link to far was lost" in report and "may still be on far" in report
    if fault == "reboot":
        assert "may still be on far. Cannot reach" in leader.call("neta_change", workerId="rw1", op="land").text
        server.start()
    else:
        until(lambda: not place.processes(), "the far side giving up")
        server.link.cut()
    if fault == "cut":
        leader.ok("neta_change", workerId="rw1", op="land")
    else:
        leader.ok("neta_send", workerId="rw1", message="go on")
        assert "may still be" not in leader.wait("rw1", seconds=90).text
    assert world.sh("cat where") == "far\n" and leader.workers()["rw1"]["verified"]


def test_an_agent_that_outruns_the_link_is_made_to_wait(world, lead, place):
    world.script("ro1", ["gate", "go"], ["flood", 300, 100_000], ["mark", "flooded"])
    leader = lead()
    leader.delegate({"place": "far"})
    world.saw("at:go", seconds=90)
    [agent] = [pid for pid, command in place.processes().items() if "agent.py" in command and "bwrap" not in command]
    place.server.link.freeze()
    world.open_gate("go")

    def written():
        return int(Path(f"/proc/{agent}/io").read_text().split()[3])

    until(lambda: written() > 1_000_000, "the flood beginning")
    until(lambda: written() == (time.sleep(0.5), written())[1], "the agent standing still")
    assert not world.events("flooded")
    place.server.link.thaw()
    assert " done " in leader.wait("ro1").text and world.events("flooded")


def test_an_unknown_host_key_is_refused_and_no_agent_is_forwarded(world, lead, place):
    place.set(sshArgs=[*place.settings["sshArgs"], "-A"])
    world.sh(f"ssh-agent -a {world.root}/agent.sock >/dev/null")
    world.env["SSH_AUTH_SOCK"] = f"{world.root}/agent.sock"
    config = place.server.config
    config.write_text(config.read_text().replace("IdentityAgent none\n", "").replace("Checking yes", "Checking ask"))
    leader = lead()
    leader.wait(*leader.delegate({"place": "far"}).ids)
    assert "SSH_AUTH_SOCK" not in world.saw("boot")["env"]
    (place.server.folder / "known_hosts").write_text("")
    assert "check the key yourself" in leader.wait(*leader.delegate({"place": "far"}).ids).text
    assert not (place.server.folder / "known_hosts").read_text()


@pytest.mark.vendor
@pytest.mark.parametrize("backend", ["claude", "codex", "opencode", "neo"])
def test_a_real_agent_lands_a_verified_change_on_its_own_login_there(world, models, place, backend):
    shell = (lambda command: call("shell", command=command)) if backend == "neo" else vendor(backend).SHELL
    steps = [shell("touch ~/.bashrc"), call("neta_progress", message="half way"), shell(FEATURE), "built"]
    model, home, env = models({"ZZFAR": steps}), place.server.home, {}
    if backend == "neo":
        neo.configure(SimpleNamespace(home=home, env=env), model)
    else:
        needs_vendor(*PROGRAMS[backend])
        env = vendor(backend).prepare(home, home, model.url)
    if backend == "claude":  # all of its login is a file of the far home
        (home / ".claude").mkdir()
        (home / ".claude/settings.json").write_text(json.dumps({"env": env}))
    else:
        world.env |= env
        place.set(env=list(env))
    world.settings |= {"writers": {"confine": True}, "tiers": {t: {"backend": backend, "place": "far"} for t in TIERS}}
    world.save_settings()
    leader = world.lead()
    leader.delegate({"writer": True, "task": "ZZFAR", "verify": ["test $(hostname) = far && test -e where"]})
    report = leader.wait("rw1", seconds=85).text
    assert "verified by the host" in report and f"writing {home}/.bashrc" in report, report
    assert world.sh("cat where") == "far\n" and world.workers()["rw1"]["progress"] == "half way"
    until(lambda: not place.processes(), "nothing left there")
