"""What reaches the person's terminal when a worker needs them."""

import shlex

from fixtures.panes import Tmux, configure, eventually, launch, tools_of_leader

BLOCKS = [["sh", "neta blocked secret words"], ["gate", "never"]]


def listen(world, screen):
    heard = world.root / "heard"
    heard.touch()
    screen.tmux("pipe-pane", f"cat >> {shlex.quote(str(heard))}")
    return lambda: [part.partition(b"\a")[0].decode() for part in heard.read_bytes().split(b"\x1b]9;")[1:]]


def test_a_block_and_the_last_end_are_told_through_tmux_and_other_ends_are_not(world):
    Tmux(world)
    world.script("ro2", ["gate", "ask"], *BLOCKS)
    world.script("ro3", ["gate", "go"], ["say", "ok"])
    heard = listen(world, launch(world, "--mux tmux"))
    leader = tools_of_leader(world)
    leader.delegate({}, {}, {})
    leader.wait("ro1")
    world.open_gate("ask")
    eventually(heard, "the first notification")
    world.open_gate("go")
    eventually(lambda: len(heard()) > 1, "the second")
    assert heard() == ["neta: ro2 blocked", "neta: ro3 done; no worker is at work"]


def test_they_need_no_multiplexer_and_can_be_turned_off(world):
    Tmux(world)
    configure(world, notifications=False)
    screen = launch(world)
    heard, leader = listen(world, screen), tools_of_leader(world)
    leader.wait(*leader.delegate({}).ids)
    screen.type("exit")
    screen.see("exited with")
    assert heard() == []

    configure(world, notifications=True)
    heard = listen(world, launch(world, name="two"))
    tools_of_leader(world).delegate({})
    assert eventually(heard, "a notification") == ["neta: ro1 done; no worker is at work"]
