"""What an agent starts as its MCP server: it passes lines between stdio and the hub, and outlives a hub's crash."""

import json
import os
import socket
import sys
import threading
from contextlib import suppress
from io import BufferedReader

from neta.base.errors import Refused
from neta.quick.wire import REQUEST_LIMIT, hang_up, open_line

REPLAYED = "neta-relay-replay"
PING = "neta-relay-ping"
RECONNECT_TRIES = 5
PARTING_SECONDS = 1
LOADING_SECONDS = 30
LOST = "The session's hub stopped during this call, which may or may not have taken effect. See neta_status."


def _fields(line: bytes) -> dict[str, object]:
    try:
        message = json.loads(line.decode("utf-8", "replace"))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


class McpRelay:
    def __init__(self, path: str, reconnects: bool) -> None:
        self._path, self._reconnects = path, reconnects
        self._connection, self._lines, _ = open_line(path, "mcp")
        self._sending = threading.Lock()
        self._answered = threading.Condition()
        self._in_flight: dict[str, object] = {}  # request ids, by their JSON
        self._handshake: list[dict[str, object]] = []
        self._host_left = self._hub_serves = False

    def run(self) -> bool:
        """True if the host ended it, False if the hub did."""
        threading.Thread(target=self._pass_requests, daemon=True).start()
        while True:
            with suppress(OSError):
                self._pass_replies()
            with self._sending:
                if self._host_left:
                    return True
                self._fail_calls(LOST)
                hang_up(self._connection, self._lines)
                if not (self._reconnects and self._reconnect()):
                    return False

    def _pass_requests(self) -> None:
        with open(0, "rb", closefd=False) as stdin:
            while line := stdin.readline(REQUEST_LIMIT + 1):
                self._pass_request(line, stdin)
        if self._in_flight:
            self._await_last_replies()
        with self._sending, suppress(OSError):
            self._host_left = True
            self._connection.shutdown(socket.SHUT_WR)

    def _await_last_replies(self) -> None:
        """A script may close our stdin right after its last request. Its time runs from when the hub can serve it."""
        with self._sending, suppress(OSError):
            self._connection.sendall(json.dumps({"jsonrpc": "2.0", "id": PING, "method": "ping"}).encode() + b"\n")
        with self._answered:
            self._answered.wait_for(lambda: self._hub_serves or not self._in_flight, LOADING_SECONDS)
            self._answered.wait_for(lambda: not self._in_flight, PARTING_SECONDS)

    def _pass_request(self, line: bytes, stdin: BufferedReader) -> None:
        if len(line) > REQUEST_LIMIT:
            self._refuse_oversize(line, stdin)
            return
        message = _fields(line)
        method, params = message.get("method"), message.get("params")
        with self._sending, suppress(OSError):
            if method and "id" in message:
                self._in_flight[json.dumps(message["id"])] = message["id"]
            if method == "notifications/cancelled" and isinstance(params, dict):
                self._in_flight.pop(json.dumps(params.get("requestId")), None)
            if method in ("initialize", "notifications/initialized") and len(self._handshake) < 2:
                self._handshake.append({**message, "id": REPLAYED} if "id" in message else message)
            self._connection.sendall(line.rstrip(b"\n") + b"\n")

    def _refuse_oversize(self, start: bytes, stdin: BufferedReader) -> None:
        import re

        end = start
        while not end.endswith(b"\n") and (more := stdin.readline(1 << 20)):
            end = end[-200:] + more
        found = re.search(rb'(?<!\\)"id"\s*:\s*(\d+|"[\w.:-]*")', start[:200] + end[-200:])
        _fail(found and json.loads(found[1]), f"A request is at most {REQUEST_LIMIT >> 20} MB. Send less.")

    def _pass_replies(self) -> None:
        for line in self._lines:
            if not line.endswith(b"\n"):
                return
            message = _fields(line)
            if "jsonrpc" not in message:  # the hub gives this connection up, and says why
                refusal = str(message.get("error") or LOST)
                with self._sending:
                    self._fail_calls(refusal)
                raise Refused(refusal)
            if "method" not in message:
                self._in_flight.pop(json.dumps(message.get("id")), None)
            if message.get("id") == PING:
                self._hub_serves = True
            else:
                _emit(line)
            with self._answered:
                self._answered.notify()

    def _fail_calls(self, why: str) -> None:
        for request in self._in_flight.values():
            _fail(request, why)
        self._in_flight.clear()
        with self._answered:
            self._answered.notify()

    def _reconnect(self) -> bool:
        # The launcher keeps the socket open while it restarts the hub, so this waits for the new one.
        for _ in range(RECONNECT_TRIES):
            with suppress(Refused, OSError):
                self._connection, self._lines, _answer = open_line(self._path, "mcp")
                for message in self._handshake:
                    self._connection.sendall(json.dumps(message).encode() + b"\n")
                    if "id" in message:
                        self._lines.readline()
                return True
        return False


_writing = threading.Lock()


def _emit(line: bytes) -> None:
    with _writing:
        rest = memoryview(line)
        while rest:
            rest = rest[os.write(1, rest) :]


def _fail(request: object, message: str) -> None:
    with suppress(OSError):
        _emit(
            json.dumps({"jsonrpc": "2.0", "id": request, "error": {"code": -32603, "message": message}}).encode()
            + b"\n"
        )


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        raise Refused("`neta relay` is started by an agent, not by hand. For an MCP host of your own, use `neta mcp`.")
    if McpRelay(arguments[0], reconnects=True).run():
        return 0
    print("neta: The session has ended.", file=sys.stderr)
    return 1
