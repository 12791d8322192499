"""A room that is handed to a real neta session, whose agents are scripted."""

import re

from fixtures.gateway import Daemon
from fixtures.neo import configure
from fixtures.rig import until

WORKER = {"role": "worker", "tier": "expert", "task": "x", "writer": True}


def start(world, models, service, *steps, binding=(), **more):
    world.settings["backends"]["boss"] = world.backend("boss")
    world.save_settings()
    world.script("boss", *steps, **more)
    team = {"agent_id": "team", "channel": service.name, "repository": "~/../repo", "leader": "boss", **dict(binding)}
    configure(world, models({}), gateway={service.name: service.settings(), "bindings": [team]})
    return Daemon(world, "--gateway-autorun")


def prompts(world):
    return [row["text"] for row in world.events("prompt", "none")]


def test_a_message_starts_a_team_whose_result_comes_back_to_the_thread_after_a_restart(world, models, slack):
    world.script("rw1", ["gate", "go"], ["sh", "env > made && git add made && git commit -qm made"], ["say", "ok"])
    later = {
        "rw1 done": [["mcp", "neta_wait", {}], ["say", "all built"]],
        "--and": [["say", "noted\nneta: all is well"]],
    }
    steps = [["mcp", "neta_delegate", {"workers": [WORKER]}], ["say", "on it"]]
    daemon = start(world, models, slack, *steps, binding={"hold": True}, on=later)
    thread = slack.say("Build it")
    assert slack.saw("on it").text == "on it\n\nneta: still at work: rw1."
    slack.say("--and $(this) too", thread=thread)
    assert slack.saw("noted").text.startswith("noted\n> neta: all is well")
    until(lambda: not daemon.ok("/health")["chat"]["slack"]["unsent"], "the sends being recorded")
    daemon.kill()
    world.open_gate("go")
    slack.redeliver()
    Daemon(world, "--gateway-autorun")
    landing = re.search(r"neta land .*", slack.saw("all built").text)[0]
    assert {one.thread for one in slack.sent} == {thread} and len(slack.sent) == 5
    assert prompts(world)[0].endswith("Build it") and prompts(world)[1] == "--and $(this) too"
    assert len(prompts(world)) == 3 and not (world.repo / "made").exists()
    world.sh(landing)
    assert "PATH=" in (seen := (world.repo / "made").read_text()) and "secret-of" not in seen


def test_a_teams_questions_are_buttons_and_stop_ends_it_until_the_next_message(world, models, telegram):
    commands = (["mcp", "neta_exec", {"argv": ["touch", name]}] for name in ("a", "b", "c", "d"))
    daemon = start(world, models, telegram, *commands, on={"Again": [["say", "back again"]]})
    telegram.say("Build it")
    first = telegram.question()
    assert "leader asks to run this" in first.text and "touch a" in first.text
    until(lambda: not daemon.ok("/health")["chat"]["telegram"]["unsent"], "the send being recorded")
    daemon.kill()
    Daemon(world, "--gateway-autorun")
    telegram.press(first.buttons["Deny"], telegram.stranger)
    telegram.press(first.buttons["Allow"])
    telegram.saw("Allowed by user7.")
    telegram.press(telegram.question().buttons["Deny"])
    telegram.saw("Denied by user7.")
    telegram.saw("touch c")
    world.sh("neta answer q3 deny")
    assert "touch c" in telegram.saw("answered elsewhere").text
    last = telegram.question()
    telegram.stop()
    session = re.search(r"Stopped session (\w+)", telegram.saw("Stopped session").text)[1]
    telegram.saw("has ended")
    assert not last.buttons and not world.json("neta", "sessions")["sessions"]
    assert world.sh("ls").split() == ["README.md", "a"]
    telegram.say("Again")
    telegram.saw("back again")
    assert [row["id"] for row in world.json("neta", "sessions")["sessions"]] == [session]


def test_a_team_that_cannot_start_or_whose_leader_fails_says_why(world, models, telegram):
    start(world, models, telegram, boot=[["exit", 7]])
    telegram.say("Build it")
    assert "code 7" in telegram.saw("did not finish").text
    world.script("boss", ["say", "half a thought"], ["fail", {"code": -32000, "message": "Authentication required"}])
    telegram.say("Once more")
    assert "not logged in" in telegram.saw("neta: The leader failed").text
    assert not any("half a thought" in one.text for one in telegram.sent)


def test_a_daemon_that_is_killed_as_a_team_starts_starts_no_second_one(world, models, telegram):
    daemon = start(world, models, telegram, ["say", "all built"], boot=[["gate", "up"]])
    telegram.say("Build it")
    world.saw("at:up")
    daemon.kill()
    Daemon(world, "--gateway-autorun")
    world.open_gate("up")
    telegram.saw("all built")
    assert len(world.json("neta", "sessions", "--all")["sessions"]) == len(prompts(world)) == 1
