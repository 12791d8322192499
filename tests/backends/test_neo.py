"""Neo under neta, as leader and as worker, with only the model scripted."""

import json
import sys
from pathlib import Path

import pytest

from fixtures.model import call, refusal
from fixtures.needs import needs
from fixtures.neo import configure
from fixtures.real_vendors import delegate, only_session
from fixtures.rig import TIERS, until
from fixtures.terminal import Terminal


def staff_with_neo(world, model, **config):
    configure(world, model, **config)
    world.settings["tiers"] = {tier: {"backend": "neo"} for tier in TIERS}
    world.save_settings()


def take_every_tier(screen):
    screen.see("apprentice", 90)
    screen.press("Enter")
    screen.see("neo>", 90)


def test_the_leader_delegates_cannot_write_asks_before_exec_is_woken_and_resumes(world, models):
    needs("tmux")
    attempts = [call("write_file", path="typed", content="x"), call("shell", command="touch shell")]
    model = models(
        {
            "ZZGO": [attempts, call("neta_exec", argv=["touch", "by-exec"]), delegate("Look."), "left it running"],
            "ro1 done": [call("neta_wait"), "collected it"],
            "ZZFRESH": ["a clean slate"],
            "ZZBACK": [call("neta_status"), "back again"],
        }
    )
    # A config made for working alone must neither free the leader, nor move it, nor stop it.
    configure(world, model, autonomous=True, ralph=True, workspace=str(world.scripts))
    world.script("ro1", ["gate", "go"], ["say", "found it"])
    screen = Terminal(world, "neta --leader neo")
    take_every_tier(screen)
    screen.type("ZZGO")
    screen.see("Allow?", 90)
    assert "by-exec" in screen.text() and world.sh("git status --short") == ""
    screen.type("y")
    screen.see("left it running", 90)
    last = model.requests[-1]
    assert world.sh("git status --short") == "?? by-exec\n" and all("read-only" in one for one in last.results[:2])
    assert f"Working directory: {world.repo}\n" in last.system and not {"agent", "playwright_cli"} & set(last.tools)

    world.open_gate("go")
    screen.see("collected it", 90)
    assert "found it" in model.requests[-1].results[-1]

    first = only_session(world)["conversationId"]
    screen.type("/session new")
    screen.see("0 messages")
    screen.type("ZZFRESH")
    screen.see("a clean slate", 90)
    until(lambda: only_session(world)["conversationId"] != first, "the new conversation's id", 60)
    screen.type("/exit")
    screen.see("exited with 0", 60)
    until(lambda: not world.running("neta.hub") and not world.running("hook wake"), "the session's processes ending")

    screen = Terminal(world, f"neta resume {only_session(world)['id']}", "two")
    screen.see("a clean slate", 90)
    screen.see("neo>")
    screen.type("ZZBACK")
    screen.see("back again", 90)
    last = model.requests[-1]
    assert "ZZFRESH" in last.text and "ZZGO" not in last.text and "1 done" in last.results[-1]


def test_with_nothing_installed_neta_walks_through_choosing_a_provider(world, models):
    needs("tmux")
    model = models({"ZZHELLO": ["at your service"]})
    for name in ("tmux", "git", "sh", "bash", "sleep"):
        (world.root / "bin" / name).symlink_to(world.which(name))
    world.env |= {"PATH": f"{world.root}/bin:{Path(sys.executable).parent}", "OLLAMA_HOST": f"{model.url}/none"}
    (world.home / ".neta/settings.json").write_text('{"mux": {"mode": "none"}}')
    screen = Terminal(world, "neta")
    screen.see("Any OpenAI-compatible server", 90)
    assert "No agent CLI was found" in screen.text()
    screen.press("Up", "Enter")
    screen.see("Its address")
    screen.type(f"{model.url}/v1")
    screen.see("Which model?")
    screen.press("Enter")
    take_every_tier(screen)
    screen.type("ZZHELLO")
    screen.see("at your service", 90)
    assert "neta_delegate" in model.requests[-1].tools
    assert json.loads((world.home / ".neo/config.json").read_text())["provider"] == "custom-openai"


def test_a_writer_cannot_push_and_attach_opens_its_conversation(world, models):
    needs("tmux")
    commands = ("touch built && git add . && git commit -qm built", "git push origin main", "git -C . push origin main")
    model = models({"ZZBUILD": [*(call("shell", command=one) for one in commands), "built it"], "ZZMINE": ["yours"]})
    staff_with_neo(world, model, autonomous=True, workspace=str(world.scripts))
    world.sh("git init -q --bare ../remote && git remote add origin ../remote")
    leader = world.lead()
    leader.delegate({"task": "ZZBUILD", "writer": True})
    assert "built it" in leader.wait("rw1", seconds=80).text
    assert "built" in world.sh("git log --oneline") and world.sh("git -C ../remote for-each-ref") == ""
    assert all("Not run" in result for result in model.requests[-1].results[1:])

    screen = Terminal(world, "neta attach rw1")
    screen.see("built it", 90)
    screen.see("neo>")
    screen.type("ZZMINE")
    screen.see("yours", 90)
    assert "ZZBUILD" in model.requests[-1].text and "agent" not in model.requests[-1].tools


@pytest.mark.parametrize("wait", [0, 3600], ids=["after-its-retries", "at-once"])
def test_a_rate_limit_moves_the_work_to_the_fallback(world, models, wait):
    staff_with_neo(world, models({"ZZLIMIT": [refusal(429, "slow down", retry_after=wait)]}))
    world.settings["tiers"]["expert"]["fallback"] = ["scripted"]
    world.save_settings()
    leader = world.lead()
    leader.delegate({"task": "ZZLIMIT"})
    leader.wait("ro1", seconds=85)
    row = world.workers()["ro1"]
    assert (row["state"], row["backend"]) == ("done", "scripted")


def test_an_isolated_writer_has_the_provider_that_the_checkouts_trusted_config_names(world, models):
    commit = call("shell", command="touch built && git add built && git commit -qm built")
    staff_with_neo(world, models({"ZZBUILD": [commit, "built it"]}), workspace=".")
    (world.home / ".neo/config.json").rename(world.repo / "neo_config.json")
    world.sh("git add . && git commit -qm config && neo trust --yes")
    leader = world.lead()
    leader.delegate({"task": "ZZBUILD", "writer": True, "isolated": True})
    assert "built it" in leader.wait("rw1", seconds=80).text and (world.repo / "built").exists()


def test_a_dollar_cap_on_a_model_with_no_price_warns(world, lead, models):
    staff_with_neo(world, models({"ZZLOOK": ["looked"]}))
    leader = lead()
    assert "scripted has no known price" in leader.delegate({"task": "ZZLOOK", "budget": {"usd": 1}}).text
    assert "no usd cap can stop it" in leader.wait("ro1", seconds=60).text
    assert "price" not in leader.delegate({"task": "ZZLOOK"}).text + leader.wait("ro2", seconds=60).text

    file = world.home / ".neo/config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"prices": {"scripted": {"input": 1, "output": 1}}}))
    text = leader.delegate({"task": "ZZLOOK", "budget": {"usd": 1}}).text + leader.wait("ro3", seconds=60).text
    assert "price" not in text and leader.workers()["ro3"]["usage"]["usd"] > 0
