"""The launcher's own multiplexer session, in real tmux and real Zellij."""

import os
import signal

import pytest

from fixtures import real_vendors
from fixtures.panes import LEADER, Tmux, Zellij, configure, enter, eventually, install, launch, tools_of_leader
from fixtures.terminal import Terminal

KINDS = {"tmux": Tmux, "zellij": Zellij}
each_kind = pytest.mark.parametrize("kind", KINDS)


def session_id(world):
    return real_vendors.only_session(world)["id"]


@each_kind
def test_a_session_is_made_left_found_again_and_cleared_away(world, kind):
    mux = KINDS[kind](world)
    world.script("ro1", ["say", "thinking aloud"], ["gate", "go"])
    first = launch(world, f"--mux {kind}")
    leader = tools_of_leader(world)
    leader.delegate({"name": 'a "b" \\ {c}'})
    eventually(lambda: world.running("neta.panes.watch"), "the tab's process")
    eventually(lambda: mux.focused() == "leader", "the focus staying with the leader")
    assert eventually(mux.tabs, "the tabs")[1].startswith('ro1 a "b" \\')
    mux.detach(first)
    first.see("Detached; the session goes on")
    first.see("exited with 0")

    world.open_gate("go")
    leader.wait(*leader.delegate({}).ids, "ro1")
    eventually(lambda: len(mux.tabs()) == 3, "a tab opened with nobody looking")
    second = Terminal(world, "neta", "two")
    second.see("ro2 scout")
    assert len(eventually(mux.sessions, "the session")) == 1
    if kind == "zellij":
        mux.show("leader")
    second.see("leading with")
    enter(second, "echo it went wrong; exit 7")
    second.see("exited with 7")
    assert "\nit went wrong\n" in second.text() and f"neta resume {session_id(world)}" in second.text()
    eventually(lambda: not mux.sessions() and not world.running("neta."), "everything leaving")
    assert not (world.home / ".config/zellij").exists()


@each_kind
def test_real_claude_code_leads_inside_it(world, models, kind):
    mux = KINDS[kind](world)
    model = models({"Scout it": [real_vendors.delegate("Look."), real_vendors.wait("ro1"), "All scouted."]})
    real_vendors.configure_vendors(world, model, "claude")
    real_vendors.use_scripted_workers(world)
    screen = real_vendors.launch(world, "claude", f"--mux {kind}")
    screen.type("Scout it")
    screen.see("All scouted.", 90)
    eventually(lambda: len(mux.tabs()) == 2 and mux.focused() == "leader", "the worker's tab")
    screen.type("/exit")
    screen.see(f"neta resume {session_id(world)}")
    screen.see("exited with 0")


def test_a_running_server_with_odd_options_lends_nothing_and_loses_nothing(world):
    tmux = Tmux(world)
    world.sh("COLOUR=blue ONLY_THERE=1 tmux -f /dev/null new-session -d -s mine sleep 600")
    world.sh("tmux set -g remain-on-exit on \\; set -g detach-on-destroy off")
    screen = launch(world, "--mux tmux", before="COLOUR=red")
    enter(screen, 'echo "[$ONLY_THERE] on $TERM_PROGRAM"')
    screen.see("[] on tmux")
    assert "leading with [red] in repo" in screen.text()
    tools_of_leader(world).delegate({})
    tmux.window("✓ ro1")
    enter(screen, "exit 0")
    screen.see("exited with 0")
    assert tmux.sessions() == ["mine"] and tmux.ask("show", "-gv", "remain-on-exit") == "on\n"
    assert not any(b"COLOUR" in file.read_bytes() for file in (world.home / ".neta").rglob("*") if file.is_file())


def test_a_refusal_inside_reaches_the_terminal_outside(world):
    Tmux(world)
    install(world, "claude", LEADER)
    screen = Terminal(world, "neta --leader claude --mux tmux -- --continue")
    screen.see("apprentice")
    screen.press("Enter")
    screen.see("exited with 1")
    assert "cannot lead with --continue" in screen.text()


def test_cancelling_at_the_selector_leaves_nothing_behind(world):
    tmux = Tmux(world)
    install(world, "claude", LEADER)
    screen = Terminal(world, "neta --leader claude --mux tmux")
    screen.see("apprentice")
    screen.press("C-c")
    screen.see("exited with 130")
    assert tmux.sessions() == [] and world.json("neta", "sessions", "--all")["sessions"] == []


def test_killing_the_session_ends_neta_and_resume_takes_its_own_mux(world):
    tmux = Tmux(world)
    configure(world, mux={"mode": "tmux"})
    screen = launch(world)
    tmux.ask("kill-session")
    screen.see("exited with 1")
    assert f"neta resume {session_id(world)}" in screen.text()
    eventually(lambda: not world.running("neta.hub"), "the hub ending")

    Terminal(world, f"neta resume {session_id(world)} --mux none", "two").see("leading with")
    assert tmux.sessions() == []
    third = Terminal(world, "neta", "three")
    third.see("exited with 1")
    assert f"neta stop {session_id(world)}" in third.text()


def test_tabs_outlive_a_hub_crash_without_doubling(world):
    tmux = Tmux(world)
    world.script("ro1", ["say", "before"], ["gate", "never"])
    launch(world, "--mux tmux")
    leader = tools_of_leader(world)
    leader.delegate({})
    tmux.see("ro1", "before")
    window = tmux.window("ro1")
    os.kill(real_vendors.only_session(world)["pid"], signal.SIGKILL)
    tmux.see("⊘ ro1", "interrupted")
    leader.ok("neta_send", workerId="ro1", message="go on")
    tmux.see("✓ ro1", "noted")
    assert (len(tmux.tabs()), tmux.window("ro1")) == (2, window)


def test_inside_tmux_it_uses_that_session_and_a_second_neta_goes_to_the_leader(world):
    tmux = Tmux(world)
    install(world, "claude", LEADER)
    configure(world, mux={"mode": "auto"})
    screen = Terminal(world, "tmux -f /dev/null new-session -s mine -n first neta --leader claude")
    screen.see("apprentice")
    screen.press("Enter")
    screen.see("leading with")
    tools_of_leader(world).delegate({})
    tmux.window("✓ ro1")
    tmux.ask("new-window", "-n", "second", "neta; sleep 600")
    eventually(lambda: tmux.focused() == "first", "the leader's window coming to the front")
    assert tmux.sessions() == ["mine"]


def test_zellij_marks_the_frame_and_closes_old_tabs_without_moving_focus(world):
    zellij = Zellij(world)
    configure(world, mux={"mode": "auto"})
    screen = launch(world)
    leader = tools_of_leader(world)
    leader.wait(*leader.delegate({}).ids)
    eventually(lambda: "ro1 scout" in zellij.tabs(), "the first tab")
    later = [f"{worker} scout" for worker in leader.delegate(*[{}] * 6).ids]
    eventually(lambda: zellij.tabs() == ["leader", *later] and zellij.focused() == "leader", "the oldest closing")
    zellij.show("ro2 scout")
    screen.see("┌ ✓ ro2 scout")
    screen.see("ro2 finished")
    world.run("neta", "stop")
    screen.see("neta resume")


def test_a_piped_launch_makes_no_session(world):
    tmux = Tmux(world)
    install(world, "claude", LEADER)
    done = world.run("neta", "--leader", "claude", "--mux", "tmux", stdin='echo "[$TMUX]"; exit 4\n')
    assert (done.returncode, done.stdout.splitlines()[-1], tmux.sessions()) == (4, "[]", [])


def test_a_missing_multiplexer_is_one_line_if_named_and_only_a_warning_to_an_mcp_host(world):
    world.env["PATH"] = f"{world.root / 'bin'}:{os.path.dirname(world.which('neta'))}"
    done = world.run("neta", "--mux", "zellij")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "zellij is not installed" in done.stderr
    configure(world, mux={"mode": "zellij"})
    assert "zellij is not installed" in world.lead().ok("neta_status").text


def test_auto_goes_on_without_a_multiplexer_that_does_not_start(world):
    Tmux(world)
    install(world, "zellij", "#!/bin/sh\nexit 1")
    configure(world, mux={"mode": "auto"})
    assert "zellij did not start" in launch(world).text()
