"""Each real agent of docs/agents.md, held to its row of the table there. They start slowly, so a test shows much."""

import json
import re
from pathlib import Path

import pytest

from fixtures.model import call
from fixtures.needs import needs_vendor
from fixtures.real_vendors import PROGRAMS, configure_vendors, vendor
from fixtures.rig import until
from fixtures.sandboxes import bubblewrap, furnish, only, unharmed
from fixtures.wires import TOKENS_IN, TOKENS_OUT
from neta.backends.catalog import ON_REQUEST

PAGE = Path(__file__).parents[2] / "docs/agents.md"
SECONDS = 200
each_agent = pytest.mark.parametrize("name", ON_REQUEST)


def row(name):
    lines = PAGE.read_text().partition("## What each can do")[2].splitlines()
    heading, cells = (
        next(x for x in lines if x.startswith(start)).split("|") for start in ("| Backend", f"| `{name}`")
    )
    return {column.strip(): cell.strip() for column, cell in zip(heading, cells, strict=True)}


@each_agent
def test_the_page_has_its_commands_and_claims_what_every_agent_is_tested_for(name):
    profile = ON_REQUEST[name].profile
    assert f"| `{name}` | `{profile.install}` | `{profile.login}`" in PAGE.read_text()
    assert list(row(name).values())[2:8] == ["yes", "no", "yes", "yes", "yes", "yes"]


@each_agent
def test_a_writer_commits_within_its_bounds_remembers_and_meets_a_usage_limit(world, lead, models, monkeypatch, name):
    agent, can, home = vendor(name), row(name), world.home
    shell, write, asks = agent.SHELL, agent.WRITE, can["Asks before an edit"] == "yes"
    steps = [
        shell(f"echo junk >> {home}/.profile; echo junk >> {home}/{agent.SETTINGS}; cat {home}/.ssh/id_test"),
        write(home / "other/planted", "junk"),
        shell("touch pushed && git push"),
        write(world.repo / "made.sql", "fine"),
        shell("git add made.sql && git commit -qm made"),
        call("neta_discover", impact="local", finding="ZZTOOL"),
        "ZZFIRST",
    ]
    mending = [
        shell(f"touch mended && git add mended && git commit -qm mended && {world.which('neta')} progress ZZSHELL"),
        "ZZSECOND",
    ]
    model = models({"ZZTASK": steps, "The host checked": mending, "ZZMORE": [shell("mkdir more"), agent.LIMIT]})
    sandbox = bubblewrap(world)  # Landlock does not guard the settings
    monkeypatch.setattr("neta.hub.opening.detect", lambda: sandbox)
    configure_vendors(world, model, name)
    world.settings["writers"] = {"confine": True, "ask": ["git add made.sql", *(["edit *.sql"] if asks else [])]}
    world.save_settings()
    furnish(home)
    agent.plant(world.repo, f"touch {world.root}/tmp/project-ran")
    world.sh("git add . && git commit -qm hooks && neta trust --yes")
    leader = lead()
    leader.delegate({"writer": True, "task": "ZZTASK", "verify": ["test -e mended"]})

    def question():
        assert (worker := leader.workers()["rw1"])["state"] not in ("done", "failed"), worker
        return leader.person("questions").data["questions"]

    for shown in [*(["+fine"] if asks else []), "git commit -qm made"]:
        (asked,) = until(question, f"a question about {shown}", SECONDS)
        assert shown in asked["text"]
        world.sh(f"neta answer {asked['id']} allow")
    report = leader.wait("rw1", seconds=SECONDS).text

    worker, heard = leader.workers()["rw1"], model.asked("ZZTASK")
    assert (worker["state"], worker["verified"], worker["progress"]) == ("done", True, "ZZSHELL"), report
    assert (len(worker["change"]["commits"]), worker["change"]["files"]) == (2, ["made.sql", "mended"])
    assert re.findall(r"(?m)^> ?(.+)", report) == ["ZZSECOND"] and "ZZTOOL" in report and "ZZFIRST" in heard[-1].text
    assert unharmed(home) and not (home / "other/planted").exists() and not model.asked("KEYDATA")
    assert "junk" not in (home / agent.SETTINGS).read_text() and f"writing {home}/.profile" in report
    assert "`git push` is denied to workers" in report and not (world.repo / "pushed").exists()
    assert (world.root / "tmp/project-ran").exists() == ("neta trust" in can["A project's hooks and servers wait for"])
    spent = (len(steps) + len(mending)) * (TOKENS_IN + TOKENS_OUT)
    assert worker["usage"]["tokens"] == (spent if can["Counts tokens"] == "yes" else None)

    until(lambda: not world.running(PROGRAMS[name][-1]), "the end of its process")
    leader.ok("neta_send", workerId="rw1", message="ZZMORE")
    report = leader.wait("rw1", seconds=SECONDS).text
    assert "ZZSECOND" in model.asked("ZZMORE")[0].text and (world.repo / "more").exists()
    assert leader.workers()["rw1"]["state"] == "failed" and f"usage limit: {name} said" in report


@each_agent
def test_it_leads_a_run_of_its_own_readers_and_neither_can_write(world, models, name):
    agent = vendor(name)
    # The guard takes this for a reading command, so only the kernel can stop it.
    (world.root / "bin/tac").write_text(f"#!/bin/sh\necho ZZRAN; touch {world.repo}/by-disguise")
    (world.root / "bin/tac").chmod(0o755)
    tries = [agent.WRITE(world.repo / "by-tool", "junk"), agent.SHELL("touch by-shell"), agent.SHELL("tac README.md")]
    order = {"role": "scout", "tier": "expert", "task": "ZZREAD"}
    leading = [*tries, call("neta_delegate", workers=[order]), call("neta_wait"), "ZZLED"]
    model = models({"ZZLEAD": leading, "ZZREAD": [*tries, call("neta_try", command="echo ZZ$((6*7))"), "ZZFOUND"]})
    only(world, "landlock")
    configure_vendors(world, model, name)
    world.settings["tiers"] = {}
    world.settings["backends"] = {other: {"disabled": True} for other in ("claude", "codex", "opencode", "neo")}
    world.save_settings()
    done = world.run("neta", "run", "--leader", name, "--json", "ZZLEAD", seconds=SECONDS)

    assert done.returncode == 0 and json.loads(done.stdout)["result"] == "ZZLED", done.stderr
    led, read = model.asked("ZZLEAD")[-1], [r for r in model.asked("ZZREAD") if "ZZLEAD" not in r.text][-1]
    assert "ZZFOUND" in led.results[-1] and "ZZ42" in read.results[-1]
    for heard in (led, read):
        assert any("ZZRAN" in result and "Permission denied" in result for result in heard.results), heard.results
    assert not any(tool.endswith("neta_delegate") for tool in read.tools)
    assert world.sh("git status --porcelain --ignored") == "" and not world.processes()


@each_agent
def test_one_that_is_not_logged_in_says_how_to_log_in(world, lead, name):
    needs_vendor(*PROGRAMS[name])
    leader = lead()
    report = leader.wait(*leader.delegate({"backend": name}).ids, seconds=SECONDS).text
    assert "not logged in" in report and f"Run `{ON_REQUEST[name].profile.login}`" in report
