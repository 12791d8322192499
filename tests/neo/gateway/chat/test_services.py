"""A real daemon and the real libraries, against stand-ins."""

import contextlib
import json
import sqlite3

from fixtures.gateway import Daemon
from fixtures.model import call, refusal
from fixtures.neo import configure
from fixtures.rig import until

AUTORUN = "--gateway-autorun"


def start(world, models, service, plays, gateway=(), **config):
    model = models(plays)
    configure(world, model, gateway={service.name: service.settings(), **dict(gateway)}, **config)
    return Daemon(world, AUTORUN), model


def stored(daemon):
    return {row["session_key"]: row["messages"] for row in daemon.ok("/sessions")["sessions"]}


def test_a_listed_user_is_answered_in_place_and_once_across_a_restart(world, models, service):
    plays = {
        "ROOM": ["in the room"],
        "THREAD": ["in the thread"],
        "DIRECT": ["in private"],
        "BAD": [refusal(400, "no")],
    }
    ops = {"agent_id": "ops", "channel": service.name, "peer_kind": "group", "peer_id": service.group}
    daemon, model = start(world, models, service, plays, {"bindings": [ops]})
    direct = service.direct(service.listed)
    service.say("STRANGER", service.stranger)
    service.say("ROOM")
    service.say("THREAD", thread=service.thread)
    service.say("DIRECT", room=direct)
    service.say("BAD", room=service.other_group)
    service.say("/start", room=direct)
    places = [(one.room, one.thread) for one in map(service.saw, ("in the room", "in the thread", "in private"))]
    assert places == [(service.group, None), (service.group, service.thread), (direct, None)]
    assert service.saw("did not finish").room == service.other_group and service.saw("/stop ends")
    until(
        lambda: daemon.ok("/health")["chat"] == {service.name: {"connected": True, "problem": None, "unsent": 0}},
        "calm",
    )
    assert f"user {service.stranger} is not heard" in daemon.log
    daemon.kill()
    service.redeliver()
    daemon = Daemon(world, AUTORUN)
    service.settle()
    room = f"agent:ops:{service.name}:group:{service.group}"
    other = f"agent:main:{service.name}:group:{service.other_group}"
    assert stored(daemon) == {room: 1, f"{room}:thread:{service.thread}": 1, "agent:main:main": 1, other: 1}
    # What comes over HTTP is answered over HTTP, whatever its envelope says.
    posted = daemon.ingest("ROOM", {"channel": service.name, "peer_kind": "group", "peer_id": service.group})
    assert daemon.settled(posted)["state"] == "done"
    service.say("/stop")
    service.saw("Nothing is running")
    assert len(service.sent) == 6 and not any("STRANGER" in request.text for request in model.requests)
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0 and "Traceback" not in daemon.log and "Unclosed" not in daemon.log


def test_a_long_reply_arrives_whole_through_a_rate_limit_a_dropped_line_and_a_restart(world, models, service):
    reply = "".join(f"line {number} 😀 <&>\n" for number in range(900)).strip()
    daemon, _ = start(world, models, service, {"LONG": [reply], "LATER": ["kept for later"]})
    service.faults += ["limit", None, "drop", None, "502"]
    service.say("LONG")
    service.saw("line 899")
    assert "".join(one.text for one in service.sent) == reply and service.tries[1] - service.tries[0] >= 2
    service.down, tries = True, len(service.tries)
    service.say("LATER")
    until(lambda: len(service.tries) > tries + 1, "two failed tries")
    assert daemon.ok("/health")["chat"][service.name]["unsent"] == 1
    assert "tried again" in daemon.log and "secret-of" not in daemon.log
    daemon.kill()
    service.down = False
    Daemon(world, AUTORUN)
    service.saw("kept for later")
    assert "".join(one.text for one in service.sent) == reply + "kept for later"


def test_only_a_listed_users_first_press_in_that_room_answers_a_question(world, models, service):
    def twice(request):
        return call("shell", command="touch second \u202e" + "x" * 5000)

    plays = {"DO": [call("shell", command="env > first"), twice, "finished"], "OTHER": ["meanwhile"]}
    _, model = start(world, models, service, plays, {"max_parallel_runs": 1})
    service.say("DO")
    first = service.question()
    buttons = dict(first.buttons)
    service.press(buttons["Allow"], service.stranger)
    service.press(buttons["Allow"], room=service.other_group)
    service.press("allow:0123")
    service.say("OTHER", room=service.other_group)
    service.saw("meanwhile")  # a run that waits for a person holds up no other
    assert "env > first" in first.text and first.buttons and not (world.repo / "first").exists()
    service.press(buttons["Allow"], service.colleague)
    service.press(buttons["Deny"])
    assert service.saw(f"Allowed by user{service.colleague}.") is first
    second = service.question()
    assert "touch second \\u202e" + "x" * 5000 in "".join(one.text for one in service.sent)
    service.press(buttons["Allow"])
    service.press(second.buttons["Deny"])
    service.saw("finished")
    assert "Denied by" in second.text and "declined" in model.requests[-1].results[-1]
    assert "PATH=" in (seen := (world.repo / "first").read_text()) and "secret-of" not in seen
    assert not (world.repo / "second").exists()


def test_stop_ends_what_runs_and_waits_in_its_room_and_counts_once(world, models, service):
    plays = {"SLOW": [call("shell", command="sleep 4711")], "QUICK": ["still here"]}
    daemon, model = start(world, models, service, plays, permissions="auto")
    mine, theirs = service.direct(service.listed), service.direct(service.colleague)
    service.say("SLOW", room=mine)
    service.say("QUEUED", room=mine)
    until(lambda: world.running("4711"), "the command")
    service.stop(service.stranger, mine)
    service.stop(service.colleague, theirs)  # the same session, but not their message
    assert service.saw("Nothing is running").room == theirs and world.running("4711")
    service.say("QUICK", service.colleague, theirs)
    service.stop(room=mine)
    service.saw("Stopped: 2 messages cancelled.")
    assert not world.running("4711") and service.saw("still here").room == theirs
    service.say("SLOW", room=mine)
    until(lambda: world.running("4711"), "the second command")
    service.redeliver()
    service.settle()
    assert daemon.ok("/health")["running"] == 1 and not any("QUEUED" in one.text for one in model.requests)


def test_a_question_is_withdrawn_by_stop_by_a_restart_and_by_a_refused_part(world, models, telegram):
    touch = call("shell", command="touch made")
    long = call("shell", command="touch made #" + "x" * 5000)
    plays = {"ONE": [touch], "TWO": [touch], "THREE": [long, "gave up"], "restarted": ["carried on"]}
    daemon, _ = start(world, models, telegram, plays)
    values = []
    for word in ("ONE", "TWO"):
        telegram.say(word)
        question = telegram.question()
        values.append(question.buttons["Allow"])
        if word == "ONE":
            telegram.stop()
        else:
            until(lambda: not daemon.ok("/health")["chat"]["telegram"]["unsent"], "the send being recorded")
            daemon.kill()
            Daemon(world, AUTORUN)
        until(lambda asked=question: "Withdrawn" in asked.text, "the buttons going")
    telegram.saw("carried on")
    for value in values:
        telegram.press(value)
    telegram.faults.append("gone")
    telegram.say("THREE")
    telegram.saw("gave up")
    assert not any(one.buttons for one in telegram.sent) and not (world.repo / "made").exists()


def test_an_unanswered_question_is_a_refusal_and_its_wait_is_not_the_runs_time(world, models, telegram):
    plays = {"DO": [call("shell", command="touch made"), "went without"]}
    start(world, models, telegram, plays, {"run_timeout_seconds": 4})
    telegram.say("DO")
    telegram.saw("went without")
    assert telegram.saw("nobody answered within 4 s") and not (world.repo / "made").exists()


def test_a_models_text_stays_text_and_a_token_is_shown_nowhere(world, models, telegram, slack):
    text = "😀 @everyone <!channel> <@U1> <https://a.example|b> *c* <b>d</b> "
    configure(
        world,
        model := models({"SAY": [text + telegram.env[0][1]]}),
        gateway={"telegram": telegram.settings(), "slack": slack.settings()},
    )
    daemon = Daemon(world, AUTORUN)
    telegram.deliver({"message": {"unreadable": True}})
    telegram.say("/stop@other_bot")
    telegram.say("SAY", message_thread_id=9)  # a reply to a message, which is no topic
    slack.deliver({"type": "events_api", "payload": {"unreadable": True}})
    slack.say("EDITED", subtype="message_changed")
    slack.say("FROM A BOT", bot_id="B1")
    for kind in ("app_mention", "message"):
        slack.say("<@UBOT> SAY a &lt; b &amp;&amp; <http://c.example|c.example>", type=kind, ts="5.1")
    to_telegram, to_slack = telegram.saw("everyone"), slack.saw("everyone")
    assert to_telegram.text == to_slack.text == text + "[token]" and "parse_mode" not in to_telegram.request
    marked = [(one["type"], one["offset"], one["length"]) for one in json.loads(to_telegram.request["entities"])]
    assert marked == [("code", 3, 9), ("code", 25, 3)]
    assert json.loads(to_telegram.request["link_preview_options"])["is_disabled"]
    flags = [to_slack.request[name] for name in ("mrkdwn", "link_names", "unfurl_links", "unfurl_media")]
    assert "<" not in to_slack.request["text"] and not any(flags)
    assert stored(daemon) == {"agent:main:telegram:group:-100": 1, "agent:main:slack:group:C1": 1}
    assert any("user U7]\nSAY a < b && c.example" in request.text for request in model.requests)
    assert len(telegram.sent) == 1
    for politely in (True, False):
        before = slack.connections
        slack.hang_up(politely)
        until(lambda seen=before: slack.connections > seen, "a new connection")
    slack.say("", files=[{}], subtype="file_share")
    slack.saw("Only text")


def test_a_rejected_token_is_said_and_an_empty_list_lets_nobody_in(world, models, telegram, slack):
    configure(world, models({}), gateway={"telegram": telegram.settings(), "slack": slack.settings(allow=[])})
    daemon = Daemon(world, AUTORUN, env={"TELEGRAM_BOT_TOKEN": "123:mistyped"})
    slack.say("hello")
    slack.settle()
    until(lambda: "token was rejected" in daemon.log, "the complaint")
    health = daemon.ok("/health")["chat"]
    assert not health["telegram"]["connected"] and health["slack"]["connected"] and not stored(daemon)
    assert "allow is empty" in daemon.log and "mistyped" not in daemon.log + json.dumps(health)


def test_a_token_comes_from_the_vault(world, models, telegram):
    token = world.env.pop("TELEGRAM_BOT_TOKEN")
    configure(world, models({"HI": ["hello"]}), gateway={"telegram": telegram.settings()})
    assert (
        "Stored the key for telegram.\n"
        in world.run("neo", stdin=f"/vault init long-password\n/vault set telegram {token}\n").stdout
    )
    assert "neo unlock" in world.run("neo", "--gateway-daemon", "--gateway-bind", "127.0.0.1:0").stderr
    world.run("neo", "unlock", stdin="long-password\n")
    Daemon(world, AUTORUN)
    telegram.say("HI")
    telegram.saw("hello")


def test_records_in_the_first_format_open_with_all_their_messages(world, models, telegram):
    from neta.neo.gateway.records import MIGRATIONS
    from neta.store.database import open_to_write

    (folder := world.repo / ".git/neo/gateway").mkdir(parents=True)
    open_to_write(folder / "gateway.db", MIGRATIONS[:1]).close()
    with contextlib.closing(sqlite3.connect(folder / "gateway.db")) as database, database:
        database.execute("INSERT INTO sessions VALUES ('gw-1', 'agent:main:main', 'main', 1, 5)")
        envelope = '["telegram", "direct", "7", null, null]'
        columns = "session, number, envelope, message_id, received, state, text"
        database.execute(f"INSERT INTO messages ({columns}) VALUES ('gw-1', 1, ?, '9', 5, 'queued', 'OLD')", [envelope])
    daemon, model = start(world, models, telegram, {"OLD": ["answered"]})
    message = daemon.settled({"session_id": "gw-1", "number": 1})
    assert (message["message"], message["reply"], message["sender"]) == ("OLD", "answered", None)
    assert "[Message 1, from telegram direct 7]\nOLD" in model.requests[0].text
    assert daemon.ingest("OLD", {"channel": "telegram", "peer_kind": "direct", "peer_id": 7}, message_id=9)["duplicate"]
    assert not daemon.ok("/health")["chat"]["telegram"]["unsent"] and not telegram.sent
