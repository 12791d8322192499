"""Clients that hold a connection and do nothing with it, and a log that would not stop growing."""

import resource
import socket
from contextlib import ExitStack, suppress

import pytest

from fixtures.gateway import Daemon
from neta.neo.gateway.log import BURST, DaemonLog


def closed(connection):
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass
    return True


@pytest.mark.slow
def test_silent_connections_are_closed_and_keep_nobody_out_but_a_follower_stays(world):
    daemon = Daemon(world)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (128, 128))
    session = daemon.ingest("hello")["session_id"]
    with ExitStack() as held:
        held.callback(daemon.kill)
        follower = held.enter_context(daemon.open(f"/sessions/{session}/events"))
        silent = [held.enter_context(socket.create_connection(("127.0.0.1", daemon.port), 40)) for _ in range(300)]
        silent[-1].sendall(b"POST /ingest HTTP/1.1\r\nHost: loc")
        silent[-2].sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea")
        assert daemon.ingest("still heard")["number"] == 2
        assert all(map(closed, silent))
        assert b": still here\n" in iter(follower.readline, b"")
    assert len(daemon.log) < 10_000


def test_the_log_counts_repeats_and_a_flood_instead_of_writing_them(capsys):
    now = [0]
    log = DaemonLog(lambda: now[0])
    for _ in range(1000):
        log("the same fault")
    log("x" * 1_000_000)
    written = capsys.readouterr().err
    assert written.count("the same fault") == 1 and "999 lines left out" in written and len(written) < 5000
    for now[0] in range(86_400):
        log(f"message {now[0]} failed: {'why ' * 50}")
    assert BURST < len(capsys.readouterr().err) < BURST + 2_000_000
