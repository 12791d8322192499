"""Serves the demo's script as a Chat Completions model, on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from neta.demo.script import PARTS


def _reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    opening = str(next(message["content"] for message in messages if message["role"] == "user"))
    steps = PARTS[max(PARTS, key=opening.rfind)]
    taken = sum(message["role"] == "assistant" for message in messages)
    step = steps[min(taken, len(steps) - 1)]
    if isinstance(step, str):
        return {"message": {"role": "assistant", "content": step}, "finish_reason": "stop"}
    call = {"id": f"call_{taken}", "type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
    return {"message": {"role": "assistant", "content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps({"model": "scripted", "choices": [{"index": 0, **_reply(request["messages"])}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The demo's output is its own."""


@contextmanager
def scripted_model() -> Iterator[str]:
    """Gives the model's base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
