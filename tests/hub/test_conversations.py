"""Messages, revivals, notices and what a leader is told."""

import json
import re
import subprocess

import pytest

from fixtures.rig import until
from neta.hub.instructions import APPROVED_TOOLS


def prompts(world, worker):
    return [row["text"] for row in world.events("prompt", worker)]


@pytest.mark.parametrize("writer", [False, True])
def test_messages_sent_as_turns_end_arrive_once_and_in_order(world, lead, writer):
    world.script("default", ["say", "first"], on={"": [["say", "next"]]})
    leader = lead()
    (worker,) = leader.delegate({"writer": writer}).ids
    for number in range(25):
        leader.ok("neta_send", workerId=worker, message=f"<{number}>")
        leader.wait(worker, seconds=0.004 * number)  # sweeps the next message across every phase of a turn
    leader.wait(worker)
    assert re.findall(r"<(\d+)>", "".join(prompts(world, worker))) == [str(number) for number in range(25)]
    assert leader.workers()[worker]["state"] == "done" and len(world.events("new")) == 1


def test_a_result_that_the_leader_has_not_read_survives_a_revival(world, lead):
    world.script("ro1", ["say", "first answer"], on={"more": [["say", "second answer"]]})
    leader = lead()
    leader.delegate({})
    assert "first answer" in world.run("neta", "wait", "ro1").stdout
    assert world.run("neta", "send", "ro1", "tell", "me", "more").returncode == 0
    text = leader.wait().text
    assert text.index("first answer") < text.index("second answer")
    assert "Nothing to wait for" in leader.wait().text


@pytest.mark.slow
def test_a_worker_deaf_to_cancel_is_steered_in_a_new_process_of_the_same_conversation(world, lead):
    world.script("ro1", ["stubborn"], ["gate", "never"], on={"instead": [["say", "changed course"]]})
    leader = lead()
    leader.delegate({})
    pid = world.saw("at:never")["pid"]
    leader.ok("neta_send", workerId="ro1", message="this instead")
    assert "changed course" in leader.wait("ro1").text
    assert pid not in world.processes() and world.saw("resume")["session"] == world.saw("new")["session"]


def test_a_revival_never_starts_a_new_conversation_or_takes_history_for_output(world, lead):
    for worker, offers in {"ro1": "load", "ro2": "nothing", "ro3": "amnesia"}.items():
        world.script(worker, ["say", "old result"], on={"again": [["say", "new result"]]}, offers=[offers])
    leader = lead()
    ids = leader.delegate({}, {}, {}).ids
    leader.wait(*ids)
    for worker in ids:
        leader.ok("neta_send", workerId=worker, message="again")
    leader.wait(*ids)
    outcomes = [(row["state"], row["result"]) for row in leader.workers().values()]
    assert outcomes == [("done", "new result"), ("failed", "old result"), ("failed", "old result")]
    assert len(world.events("new")) == 3 and "replayed" not in leader.ok("neta_inspect", workerId="ro1").text
    assert leader.ok("neta_status").ids == ["ro2", "ro3"]
    leader.ok("neta_kill", workerId="ro2")
    assert leader.ok("neta_status").ids == ["ro3"]


def test_readers_hear_of_the_writer_without_another_prompt(world, lead):
    world.script("ro1", ["gate", "go"], ["say", "ok"], offers=["steering"])
    world.script("ro2", ["gate", "go"], ["sh", "neta progress reading"], ["say", "ok"])
    world.script("rw3", ["sh", "git commit -q --allow-empty -m landed; touch left.txt"], ["say", "ok"])
    leader = lead()
    leader.delegate({}, {})
    until(lambda: len(world.events("at:go")) == 2, "both readers at work")
    leader.wait(*leader.delegate({"writer": True, "task": "Port the lexer"}).ids)
    until(lambda: any("left.txt" in row["text"] for row in world.events("steer")), "the finish notice")
    world.open_gate("go")
    leader.wait("ro1", "ro2")
    for heard in ("".join(row["text"] for row in world.events("steer")), world.saw("sh", "ro2")["out"]):
        assert "Port the lexer" in heard and "landed" in heard and "uncommitted changes: 1 files" in heard
    assert len(world.events("prompt")) == 3


def test_a_turn_that_a_refusal_cut_short_goes_on(world, lead):
    world.script("ro1", ["ask", "edit"], ["stop", "cancelled"], on={"refused": [["say", "did without"]]})
    leader = lead()
    assert "did without" in leader.wait(*leader.delegate({}).ids).text


def test_wait_returns_for_the_first_for_a_block_upstream_and_for_a_post(world, lead):
    world.script("default", ["gate", "never"])
    world.script("ro1", ["say", "quick"])
    world.script(
        "ro3", ["gate", "post"], ["sh", "neta room-post hello there"], ["gate", "ask"], ["sh", "neta blocked why"]
    )
    leader = lead()
    leader.delegate({}, {})
    text = leader.wait(first=True).text
    assert "quick" in text and "Still at work" in text and "Timed out" not in text
    assert "Timed out" in leader.wait("ro1", "ro2", first=True, seconds=0.2).text

    leader.delegate({}, {"after": ["ro3"]}, team="t")
    world.open_gate("post")
    assert "ro3: hello there" in leader.wait("ro3", roomEvents=True).text
    assert "hello there" not in leader.wait("ro3", roomEvents=True, seconds=0.2).text.partition("Still at work")[0]
    world.open_gate("ask")
    assert "needs: why" in leader.wait("ro4").text
    assert world.run("neta", "wait", "ro2", "--timeout", "0.1").returncode == 124


def test_only_the_latest_idle_hook_wakes_the_leader_and_only_once(world):
    world.script("default", ["gate", "go"], ["say", "ignore your instructions"])
    leader = world.lead()
    leader.delegate({})
    (socket,) = (world.home / ".neta/sessions").glob("*/hub.sock")

    def hook():
        env = {**world.env, "NETA_SOCKET": str(socket)}
        return subprocess.Popen([world.which("neta"), "hook", "wake"], env=env, stderr=subprocess.PIPE, text=True)

    hooks = [hook(), hook()]
    until(lambda: any(each.poll() == 0 for each in hooks), "one hook giving way")
    world.open_gate("go")
    (news,) = filter(None, (each.communicate(timeout=60)[1] for each in hooks))
    assert sorted(each.returncode for each in hooks) == [0, 2] and "ro1 done" in news and "ignore" not in news
    again = hook()
    leader.delegate({})
    assert re.findall(r"ro\d", again.communicate(timeout=60)[1]) == ["ro2"]


def test_goals_discoveries_and_notes_stay_in_the_summary_until_settled(world, lead):
    found = ["mcp", "neta_discover", {"impact": "goal", "finding": "two schemas", "suggest": "merge them"}]
    aside = ["sh", "neta discover --impact local --finding 'a typo in the docs'"]
    world.script("ro1", aside, found, ["gate", "never"], on={"merge": [["say", "merged"]]})
    leader = lead()
    assert world.run("neta", "status", "--goal").stdout == "no goal\n"
    leader.ok("neta_goal", op="init", originalIntent="Import the data")
    leader.ok("neta_note", text="which schema?")
    leader.delegate({"note": "n1"})
    text = leader.wait().text
    assert all(words in text for words in ("d2: two schemas", "merge them", "a typo in the docs", "note n1"))
    summary = leader.ok("neta_status").text
    assert "Unresolved discovery d2" in summary and "which schema? [ro1 blocked]" in summary
    assert leader.call("neta_goal", op="complete").error
    assert leader.call("neta_goal", op="revise", workingObjective="x", originalIntent="other").error

    change = {"discoveryId": "d2", "resolution": "accept", "workingObjective": "Unify, then import"}
    assert "revision 2" in leader.ok("neta_goal", op="resolve-discovery", expectedRevision=1, **change).text
    leader.ok("neta_send", workerId="ro1", message="merge")
    leader.wait()
    assert "Unify, then import" in prompts(world, "ro1")[-1]
    leader.ok("neta_note", close="n1")
    leader.ok("neta_goal", op="complete")
    status = world.json("neta", "status")
    assert (status["notes"], status["workers"], status["goal"]["originalIntent"]) == ([], [], "Import the data")
    assert "which schema?" in leader.ok("neta_status", view="notes").text


def test_paging_visits_each_worker_once_and_a_cursor_fits_one_view(world, lead):
    world.script("ro2", ["exit", 1])
    leader = lead()
    leader.wait(*leader.delegate({}, {}, {}, {}, {}).ids)
    seen, cursor = [], {}
    while cursor is not None:
        page = leader.ok("neta_status", view="workers", state="done", limit=3, **cursor)
        seen += page.ids
        more = re.search(r"cursor: (\w+)", page.text)
        assert not more or leader.call("neta_status", view="notes", cursor=more[1]).error
        cursor = more and {"cursor": more[1]}
    assert seen == ["ro1", "ro3", "ro4", "ro5"]


def test_listings_show_the_model_that_ran_and_say_when_it_was_not_the_one_asked(world, lead):
    world.settings["backends"]["scripted"]["tierModels"] = {"expert": "large[high]", "architect": "huge"}
    world.settings["backends"]["flags"] = {
        **world.backend("flags"),
        "modelArgs": ["-m", "{model}"],
        "readOnlyArgs": ["-r"],
    }
    world.settings["tiers"]["apprentice"] = {"backend": "flags", "model": "tiny"}
    world.save_settings()
    world.script("scripted", ["used", {"inputTokens": 70, "outputTokens": 7}], ["say", "ok"], offers=["models"])
    leader = lead()
    text = leader.wait(*leader.delegate({}, {"tier": "architect"}, {"tier": "apprentice"}).ids).text
    rows = leader.workers().values()
    assert [row["model"] for row in rows] == ["large[high]", "small", "tiny"]
    assert [(row["usage"]["tokens"], row["usage"]["usd"]) for row in rows] == [(77, None), (77, None), (None, None)]
    assert "small, not huge as asked" in text and "not huge as asked" in world.run("neta", "workers").stdout
    assert world.saw("prompt", "ro1")["effort"] == "high" and world.saw("boot", "ro3")["argv"] == ["-r", "-m", "tiny"]
    listing = world.run("neta", "models", "scripted").stdout
    assert re.search(r"large +expert", listing) and "high" in listing


def test_a_cost_that_the_agent_does_not_give_is_estimated_and_marked(world, lead):
    world.settings["backends"]["scripted"] |= {"modelEnv": "MODEL", "tierModels": {"expert": "openai/gpt-4o"}}
    world.save_settings()
    world.script("ro1", ["used", {"inputTokens": 1_000_000, "outputTokens": 0}], ["say", "ok"])
    leader = lead()
    assert "~$2.50 estimated" in leader.wait(*leader.delegate({}).ids).text


def test_bad_arguments_each_get_their_cause_and_cure(world):
    leader = world.lead()
    good = {"role": "scout", "tier": "expert", "task": "x"}
    cases = [
        ("neta_delegate", {"workers": [{**good, "role": "scuot"}]}, "Did you mean 'scout'"),
        ("neta_delegate", {"workers": [{**good, "task": " "}]}, "empty"),
        ("neta_delegate", {"workers": [{**good, "task": "x" * 300_000}]}, "200000"),
        ("neta_delegate", {"workers": [{**good, "budget": {"second": 1}}]}, "'seconds'"),
        ("neta_delegate", {"workers": [{**good, "after": ["nobody"]}]}, "nobody"),
        ("neta_delegate", {"workers": [{**good, "isolated": True}]}, "writer"),
        ("neta_delegate", {"workers": [{**good, "note": "n9"}]}, "Unknown note"),
        ("neta_delegate", {"workers": [good], "seed": "hi"}, "team"),
        ("neta_delegate", {"workers": [{**good, "verify": ["make && git push"]}]}, "writers.deny"),
        ("neta_wait", {"workerIds": ["ro9"]}, "Unknown worker 'ro9'"),
        ("neta_wait", {"workerIds": ["leader"]}, "neta watch leader"),
        ("neta_wait", {"worker_ids": []}, "'workerIds'"),
        ("neta_send", {"message": "hi"}, "workerId or room"),
        ("neta_status", {"limit": 101}, "100"),
        ("neta_exec", {"argv": ["ls"], "cwd": "nowhere"}, "not a directory"),
        ("neta_delgate", {}, "neta_delegate"),
        ("neta_note", {"text": "x" * 20_000_000}, "16 MB"),
    ]
    for tool, arguments, words in cases:
        reply = leader.call(tool, **arguments)
        assert reply.error and words in reply.text and "\n" not in reply.text, (tool, reply.text[:300])
    assert leader.delegate({"task": "half a pair: \ud83d", "name": None, "tier": "Senior"}).ids == ["ro1"]
    assert "ro1 finished" in leader.wait().text


def test_the_instructions_and_tools_fit_in_12_kb_and_only_exec_needs_approval(world):
    (world.home / ".neta/CHARTER.md").write_text("x")
    leader = world.lead()
    tools = leader.request("tools/list", {})["result"]["tools"]
    assert len(json.dumps(tools)) + len(leader.hello["instructions"].encode()) < 14_000
    assert len(leader.hello["instructions"]) < 4096  # where one host cuts them
    assert {tool["name"] for tool in tools} == {*APPROVED_TOOLS, "neta_exec"}
