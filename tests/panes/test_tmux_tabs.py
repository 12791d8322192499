"""Workers' tabs in a person's own tmux session."""

import os
import signal

import pytest

from fixtures.panes import Tmux, configure, eventually, install
from neta.panes.tabs import FINISHED_KEPT


@pytest.fixture
def tmux(world):
    return Tmux(world).surround()


def test_each_worker_streams_in_a_tab_that_is_marked_and_takes_no_focus(world, tmux):
    world.script("ro1", ["say", "thinking aloud"], ["gate", "go"])
    world.script("ro2", ["exit", 1])
    world.script("ro3", ["gate", "never"])
    world.script("ro4", ["sh", "neta blocked which one"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({"name": "reader"}, {}, {}, {})
    tmux.see("ro1 reader", "thinking aloud")
    world.open_gate("go")
    leader.ok("neta_kill", workerId="ro3")
    marked = ["leader", "✓ ro1 reader", "✗ ro2 scout", "⊘ ro3 scout", "? ro4 scout"]
    eventually(lambda: tmux.tabs() == marked, "the marks")
    assert tmux.focused() == "leader"
    leader.close()
    eventually(lambda: tmux.tabs() == ["leader"], "the tabs leaving with the session")


def test_a_name_is_never_a_tmux_format_or_command(world, tmux):
    names = ["#(touch ~/run)", "#{pid} a;", "-t x"]
    world.lead().delegate(*({"name": name} for name in names))
    eventually(lambda: tmux.tabs()[1:] == [f"✓ ro{n} {name}" for n, name in enumerate(names, 1)], "the names as given")
    assert not (world.home / "run").exists()


def test_a_revived_worker_uses_its_tab_again_or_gets_a_new_one(world, tmux):
    world.script("ro1", ["say", "first"], on={"more": [["say", "second"], ["gate", "go"]]})
    leader = world.lead()
    leader.delegate({})
    window = tmux.window("✓ ro1")
    leader.ok("neta_send", workerId="ro1", message="more")
    tmux.see("ro1", "second")
    eventually(lambda: tmux.tabs() == ["leader", "ro1 scout"], "the mark going")
    assert tmux.window("ro1") == window

    tmux.ask("kill-window", "-t", window)
    eventually(lambda: not world.running("neta.panes.watch"), "the tab's process ending")
    world.open_gate("go")
    assert "done" in leader.wait("ro1").text
    assert tmux.tabs() == ["leader"]
    leader.ok("neta_send", workerId="ro1", message="again")
    tmux.see("✓ ro1", "noted")


def test_old_finished_tabs_close_but_not_the_one_in_view_or_a_blocked_one(world, tmux):
    world.script("ro2", ["sh", "neta blocked why"], ["gate", "never"])
    leader = world.lead()
    leader.delegate({}, {}, {})
    tmux.window("✓ ro3"), tmux.window("? ro2")
    tmux.ask("select-window", "-t", tmux.window("✓ ro1"))
    later = leader.delegate(*[{}] * FINISHED_KEPT).ids
    kept = ["leader", "✓ ro1 scout", "? ro2 scout", *(f"✓ {worker} scout" for worker in later)]
    eventually(lambda: tmux.tabs() == kept, "only ro3's tab closing")


def test_a_frozen_server_holds_up_no_worker(world, tmux):
    leader = world.lead()
    os.kill(tmux.pid, signal.SIGSTOP)
    assert "ro1 finished" in leader.wait(*leader.delegate({}).ids).text
    os.kill(tmux.pid, signal.SIGCONT)


def test_a_dead_server_is_a_warning_and_loses_no_conversation(world, tmux):
    world.settings["backends"]["scripted"]["resume"] = {"command": "echo", "args": ["{session}"]}
    world.save_settings()
    leader = world.lead()
    tmux.ask("kill-server")
    assert "ro1 finished" in leader.wait(*leader.delegate({}).ids).text
    eventually(lambda: "ro1 got no tab" in leader.ok("neta_status").text, "the warning")
    assert "No tab could be opened" in leader.call("neta_attach", workerId="ro1").text
    leader.ok("neta_send", workerId="ro1", message="carry on")


def test_without_panes_only_attach_opens_a_tab_and_a_failure_stays_readable(world, tmux):
    install(world, "reopen", '#!/bin/sh\necho "opened $1 as $SCRIPT_BACKEND with $COLOUR in $PWD"; exit 3')
    world.settings["backends"]["scripted"]["resume"] = {"command": "reopen", "args": ["x{session}"]}
    configure(world, mux={"panes": False})
    world.env["COLOUR"] = "red"  # the server has never seen it
    leader = world.lead()
    leader.wait(*leader.delegate({}).ids)
    leader.ok("neta_attach", workerId="ro1")
    tmux.see("ro1", "It ended with code 3")
    shown = tmux.ask("capture-pane", "-p", "-J", "-t", tmux.window("ro1"))
    assert f"opened x{world.saw('new')['session']} as scripted with red in {world.repo}" in shown
    assert (tmux.tabs(), tmux.focused()) == (["leader", "ro1 in scripted"], "leader")
    assert "taken over" in leader.call("neta_send", workerId="ro1", message="more").text
