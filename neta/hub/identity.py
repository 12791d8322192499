"""Who is on the other end of a connection."""

import secrets
import socket
import struct
import sys

import psutil

from neta.base.errors import Refused
from neta.confine.ancestry import LEADER, keeper_above
from neta.hub.operations.kinds import Call, Caller, Hub

_MACOS_PEER_PID = (0, 2)  # SOL_LOCAL, LOCAL_PEERPID


def identify(hub: Hub, connection: socket.socket, token: str, otherwise: Caller) -> Call:
    """Ancestry decides, since a process can change its environment. A token can only narrow what is left open."""
    try:
        pid = _peer_pid(connection)
        above = keeper_above(pid, hub.session.folder.parent)
    except (psutil.Error, OSError) as error:
        raise Refused("The hub cannot tell which process is calling. Try again.") from error
    holder = next((i for i, run in hub.supervisor.runs.items() if _same(run.controls.token, token)), None)
    if above and above[1] != LEADER:
        session, worker_id = above
        if session != hub.session.id:
            raise Refused("A worker cannot reach another session. Ask your leader, with `neta blocked`.")
        if token and holder != worker_id:
            raise Refused(f"NETA_WORKER_TOKEN is not {worker_id}'s own. Leave the NETA_ variables as they were.")
        return Call(hub, Caller.WORKER, worker_id)
    if token and holder is None:
        raise Refused("NETA_WORKER_TOKEN belongs to no running worker. If you are not a worker, unset it.")
    return Call(hub, Caller.WORKER, holder) if holder else Call(hub, otherwise, pid=pid)


def _same(token: str, given: str) -> bool:
    return secrets.compare_digest(token.encode(), given.encode("utf-8", "replace"))


def _peer_pid(connection: socket.socket) -> int:
    if sys.platform == "linux":
        return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return connection.getsockopt(*_MACOS_PEER_PID)
