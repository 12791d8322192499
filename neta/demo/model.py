"""Serves a script as a Chat Completions model, on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from neta.demo.script import Conversation, Step

CHARACTERS_A_TOKEN = 4


def _reply(step: Step, messages: Conversation) -> dict[str, Any]:
    choice: dict[str, Any] = {"message": {"role": "assistant", "content": step}, "finish_reason": "stop"}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        calls = [{"id": f"call_{len(messages)}", "type": "function", "function": function}]
        choice = {"message": {"role": "assistant", "content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}
    read, written = (len(json.dumps(part)) // CHARACTERS_A_TOKEN for part in (messages, step))
    usage = {"prompt_tokens": read, "completion_tokens": written}
    return {"model": "scripted", "choices": [{"index": 0, **choice}], "usage": usage}


@contextmanager
def scripted_model(next_step: Callable[[Conversation], Step]) -> Iterator[str]:
    """Gives the model's base URL."""

    class Scripted(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
            body = json.dumps(_reply(next_step(messages), messages)).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """The demo's output is its own."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
