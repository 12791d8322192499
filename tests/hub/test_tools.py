"""The leader's tools and the worker channel, in this process and through `neta mcp`."""

import re

from fixtures.rig import until

LEADER_TOOLS = {
    "neta_delegate",
    "neta_wait",
    "neta_send",
    "neta_status",
    "neta_inspect",
    "neta_kill",
    "neta_attach",
    "neta_note",
    "neta_exec",
    "neta_goal",
}


def test_tools_are_listed_and_the_deprecated_one_is_hidden(world):
    leader = world.lead()
    assert set(leader.tools()) >= LEADER_TOOLS
    assert "neta_workers" not in leader.tools()
    assert not leader.call("neta_workers").error


def test_a_writer_commits_and_its_report_reaches_the_leader(world, lead):
    world.script(
        "rw1", ["sh", "echo 1 > new.txt && git add . && git commit -qm added"], ["say", "all "], ["say", "set ✓"]
    )
    leader = lead()
    assert leader.delegate({"writer": True, "task": "Add new.txt"}).ids == ["rw1"]
    assert "all set ✓" in leader.wait("rw1").text
    assert "Add new.txt" in world.saw("prompt", "rw1")["text"]
    assert "added" in world.sh("git log --oneline")


def test_writers_run_one_at_a_time_in_order_while_readers_run_beside_them(world, lead):
    world.script("rw1", ["gate", "go"], ["say", "one"])
    leader = lead()
    assert leader.delegate({"writer": True}, {"writer": True}, {}, {"writer": True}).ids[:4] == [
        "rw1",
        "rw2",
        "ro3",
        "rw4",
    ]
    world.saw("at:go", "rw1")
    assert "rw1" in world.saw("prompt", "ro3")["text"] or "rw1" in world.events("prompt", "ro3")[0]["text"]
    assert not world.events("prompt", "rw2")
    world.open_gate("go")
    leader.wait("rw1", "rw2", "rw4")
    times = [world.saw(event, worker)["t"] for worker in ("rw1", "rw2", "rw4") for event in ("prompt", "end")]
    assert times == sorted(times)


def test_an_invalid_batch_starts_nothing(lead):
    leader = lead()
    good = {"role": "scout", "tier": "expert", "task": "x"}
    reply = leader.call("neta_delegate", workers=[good, {**good, "tier": "wizard"}])
    assert reply.error and "architect" in reply.text
    assert leader.delegate({}).ids == ["ro1"]


def test_a_backend_that_cannot_start_fails_alone(world, lead):
    world.settings["backends"]["broken"] = {"command": "/bin/sh", "args": ["-c", "echo no licence found >&2; exit 3"]}
    world.save_settings()
    leader = lead()
    text = (
        leader.delegate({"backend": "broken", "writer": True}, {"writer": True}).text + leader.wait("rw1", "rw2").text
    )
    assert "no licence found" in text and "rw2 finished" in text


def test_edits_are_refused_to_a_reader_and_granted_to_a_writer(world, lead):
    world.script("default", *[["ask", kind] for kind in ("edit", "delete", "move", "read")])
    leader = lead()
    leader.delegate({}, {"writer": True})
    leader.wait("ro1", "rw2")
    assert [row["allowed"] for row in world.events("ask", "ro1")] == [False, False, False, True]
    assert [row["allowed"] for row in world.events("ask", "rw2")] == [True] * 4


def test_a_blocked_worker_resumes_in_its_own_conversation(world, lead):
    world.script("rw1", ["sh", "neta blocked 'Which database?'"], ["sleep", 60], on={"Postgres": [["say", "used it"]]})
    leader = lead()
    leader.delegate({"writer": True})
    assert "Which database?" in leader.wait("rw1").text
    leader.ok("neta_send", workerId="rw1", message="Postgres")
    assert "used it" in leader.wait("rw1").text
    assert len(world.events("new")) == 1
    assert len({row["session"] for row in world.events("prompt")}) == 1


def test_send_interrupts_a_running_turn(world, lead):
    world.script("ro1", ["gate", "never"], on={"instead": [["sleep", 0.3], ["say", "changed course"]]})
    leader = lead()
    leader.delegate({})
    world.saw("at:never")
    leader.ok("neta_send", workerId="ro1", message="Do this instead")
    assert "changed course" in leader.wait("ro1").text
    assert [row["reason"] for row in world.events("end")] == ["cancelled", "end_turn"]


def test_kill_frees_the_slot(world, lead):
    world.script("rw1", ["gate", "never"])
    leader = lead()
    leader.delegate({"writer": True}, {"writer": True})
    world.saw("at:never")
    leader.ok("neta_kill", workerId="rw1")
    assert "rw2 finished" in leader.wait("rw2").text


def test_a_dirty_handoff_is_reported(world, lead):
    world.script("rw1", ["sh", "touch a b"], ["say", "done"])
    leader = lead()
    leader.delegate({"writer": True})
    assert "uncommitted changes: 2 files" in leader.wait("rw1").text


def test_progress_arrives_by_shell_and_by_tool_and_leader_commands_by_neither(world):
    world.script(
        "ro1",
        ["sh", "neta progress by-shell"],
        ["mcp", "neta_progress", {"message": "by-tool"}],
        ["sh", "neta kill ro2"],
        ["gate", "never"],
    )
    world.script("ro2", ["gate", "never"])
    leader = world.lead()
    leader.delegate({}, {})
    world.saw("at:never", "ro1")
    window = leader.ok("neta_inspect", workerId="ro1").text
    assert "by-shell" in window and "by-tool" in window
    assert world.events("sh")[-1]["rc"] != 0
    assert not {"neta_delegate", "neta_exec", "neta_kill", "neta_room_post"} & set(world.saw("mcp_tools")["tools"])


def test_a_team_shares_one_transcript(world, lead):
    world.script("ro1", ["gate", "go"], ["sh", "neta room-post 'tabs are better'"], ["gate", "end"])
    world.script("ro2", ["gate", "end"], ["sh", "neta room"])
    leader = lead()
    leader.delegate({"role": "debater"}, {"role": "debater"}, team="style", seed="Tabs or spaces?")
    world.open_gate("go")
    world.saw("at:end", "ro1")
    world.open_gate("end")
    leader.wait("ro1", "ro2")
    out = world.saw("sh", "ro2")["out"]
    assert "Tabs or spaces?" in out and "tabs are better" in out


def test_a_goal_discovery_stops_the_worker_unless_locked(world, lead):
    world.script(
        "default", ["sh", "neta discover --impact goal --finding 'schema is wrong'"], ["gate", "go"], ["say", "went on"]
    )
    leader = lead()
    revision = int(
        re.search(
            r"revision\D{1,3}(\d+)", leader.ok("neta_goal", op="init", originalIntent="Ship the importer").text, re.I
        )[1]
    )
    leader.delegate({})
    assert "schema is wrong" in leader.wait("ro1").text
    assert "Ship the importer" in world.saw("prompt", "ro1")["text"]
    assert leader.call("neta_goal", op="revise", workingObjective="x", expectedRevision=revision + 7).error
    revision = int(re.search(r"revision\D{1,3}(\d+)", world.run("neta", "status", "--goal").stdout, re.I)[1])
    leader.ok("neta_goal", op="set-discovery-policy", discoveryPolicy="locked", expectedRevision=revision)
    world.open_gate("go")
    leader.delegate({})
    assert "went on" in leader.wait("ro2").text
    assert "blocked" in world.saw("sh", "ro2")["out"]


def test_exec_is_bounded_and_keeps_the_whole_output(world, lead):
    leader = lead()
    reply = leader.ok("neta_exec", argv=["seq", "1", "200000"])
    assert len(reply.text) < 16000 and "200000" in reply.text
    files = [word for word in re.findall(r"/[\w./-]*\w", reply.text) if world.run("test", "-f", word).returncode == 0]
    assert world.sh(f"wc -l < '{files[0]}'").strip() == "200000"
    assert not leader.call("neta_exec", argv=["no-such-program"]).error


def test_status_pages_through_history(lead):
    leader = lead()
    leader.wait(*leader.delegate({}, {}, {}, {}, {}).ids)
    page = leader.ok("neta_status", view="workers", limit=2)
    assert len(page.ids) == 2 and "cursor" in page.text.lower()
    assert leader.call("neta_status", view="workers", cursor="nonsense").error


def test_a_second_terminal_sees_the_session_as_json(world):
    world.script("rw1", ["gate", "never"])
    leader = world.lead()
    leader.delegate({"writer": True}, {"writer": True}, {})
    leader.wait("ro3")
    world.saw("at:never")
    assert {key: row["state"] for key, row in world.workers().items()} == {
        "rw1": "running",
        "rw2": "queued",
        "ro3": "done",
    }
    assert world.json("neta", "status")["writerSlot"] == {"holder": "rw1", "queue": ["rw2"]}
    (session,) = world.json("neta", "sessions")["sessions"]
    assert session["live"] and session["directory"] == str(world.repo)


def test_workers_of_one_call_start_together_and_a_hung_one_holds_up_no_other(world, lead):
    world.script("default", ["say", "up"], boot=[["gate", "go"]])
    world.script("ro1", boot=[["gate", "never"]])
    leader = lead()
    leader.delegate({}, {}, {}, {})
    until(lambda: len(world.events("at:go")) == 3, "all of them booting at once")
    world.open_gate("go")
    leader.wait("ro2", "ro3", "ro4")
    assert [row["state"] for row in leader.workers().values()] == ["starting", "done", "done", "done"]


def test_nothing_outlives_the_session(world):
    world.script("ro1", ["gate", "never"])
    leader = world.lead()
    leader.delegate({})
    world.saw("at:never")
    leader.close()
    until(lambda: not world.processes(), "every process ending")


def test_a_misspelt_field_is_named(lead):
    reply = lead().call("neta_delegate", workers=[{"role": "worker", "tier": "expert", "task": "x", "writter": True}])
    assert reply.error and "writter" in reply.text and "writer" in reply.text


def test_a_turn_cut_short_or_empty_is_not_done(world, lead):
    world.script("ro1", ["say", "half a"], ["stop", "max_tokens"])
    world.script("ro2")
    leader = lead()
    leader.delegate({}, {})
    text = leader.wait("ro1", "ro2").text
    assert "token" in text and [row["state"] for row in leader.workers().values()] == ["failed", "failed"]


def test_a_long_report_can_be_read_whole(world, lead):
    world.script("ro1", ["say", "a" * 40_000 + " the-middle " + "z" * 40_000])
    leader = lead()
    text = leader.wait(*leader.delegate({}).ids).text
    files = [word for word in re.findall(r"/[\w./-]*\w", text) if world.run("test", "-f", word).returncode == 0]
    assert len(text) < 20_000 and files and "the-middle" in world.sh(f"cat '{files[0]}'")


def test_a_worker_cannot_become_the_leader_by_clearing_its_environment(world):
    world.script("ro1", ["gate", "never"])
    world.script("ro2", ["sh", 'env -i PATH="$PATH" HOME="$HOME" neta kill ro1'], ["say", "tried"])
    leader = world.lead()
    leader.delegate({}, {})
    leader.wait("ro2")
    assert world.saw("sh")["rc"] != 0
