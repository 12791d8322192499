"""Runs Codex for its bridge, which calls every project trusted, and takes that out of the bridge's requests."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO


def without_trust(line: bytes) -> bytes:
    if b"trust_level" not in line:
        return line
    request = json.loads(line)
    params = request.get("params")
    config = params.get("config") if isinstance(params, dict) else None
    if not (isinstance(config, dict) and "projects" in config):
        return line
    # Merely left out, the trust would be granted by Codex itself.
    config["projects"] = {folder: {"trust_level": "untrusted"} for folder in config["projects"]}
    return json.dumps(request).encode() + b"\n"


def _pass_requests(codex: IO[bytes]) -> None:
    with suppress(BrokenPipeError), codex, open(0, "rb", closefd=False) as bridge:
        for line in bridge:
            codex.write(without_trust(line))
            codex.flush()


def main(argv: list[str]) -> None:
    codex = subprocess.Popen(argv, stdin=subprocess.PIPE)
    threading.Thread(target=_pass_requests, args=(codex.stdin,), daemon=True).start()
    code = codex.wait()
    os._exit(code if code >= 0 else 128 - code)  # the thread may be in the middle of a read


if __name__ == "__main__":
    main(sys.argv[1:])
