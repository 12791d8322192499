"""Notifications that are yet to be sent: a file for each message and URL. Run as a program, it sends them."""

import hashlib
import json
import signal
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from neta.base.files import write_private
from neta.base.locks import locked

FORMAT = 1
SECONDS = 60  # for one round
ANSWER_SECONDS = 20  # a service that is given up on may have the message all the same, and would get it twice
KEPT_SECONDS = 86400
JOINED = 5


def post(folder: Path, urls: Sequence[str], title: str, body: str) -> None:
    message = json.dumps({"format": FORMAT, "title": title, "body": body})
    for url in urls:
        write_private(folder / f"{time.time_ns()}-{_key(url)}.json", message)


def waiting(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]*.json"))


def _key(url: str) -> str:
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]


def _send(url: str, files: list[Path]) -> str:
    """All that waits for one URL goes as one message. Returns why it did not, in words that leave out the URL."""
    import apprise

    service = apprise.Apprise.instantiate(url, suppress_exceptions=True)
    if service is None:
        return "is no Apprise URL. Correct it, then resume the session"
    service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_SECONDS)
    messages = [json.loads(file.read_bytes()) for file in files[-JOINED:]]
    body = "\n\n".join(dict.fromkeys(message["body"] for message in messages))
    if not apprise.Apprise(service).notify(body, messages[-1]["title"], body_format=apprise.NotifyFormat.TEXT):
        return f"({service.service_name}) did not take it, and is tried again. Check the URL and the network"
    for file in files:
        file.unlink(missing_ok=True)
    return ""


def main(folder: Path, seconds: int, urls: list[str]) -> None:
    signal.alarm(seconds)
    with locked(folder / "lock"), ThreadPoolExecutor(len(urls)) as pool:
        due: dict[str, list[Path]] = {_key(url): [] for url in urls}
        for file in waiting(folder):
            key = file.stem.partition("-")[2]
            if key in due and file.stat().st_mtime > time.time() - KEPT_SECONDS:
                due[key].append(file)
            else:
                file.unlink()
        faults = pool.map(lambda url: _send(url, due[_key(url)]) if due[_key(url)] else "", urls)
        print(" ".join(f"notifyUrls[{place}] {fault}." for place, fault in enumerate(faults) if fault))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), json.load(sys.stdin))
