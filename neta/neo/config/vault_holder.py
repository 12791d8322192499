"""`neo unlock`: a process that holds the vault open for the Neos that have no terminal on which to ask.

It is asked over a private socket, a line each way, so no key passes through a file, an argument or the environment.
"""

import json
import os
import socket
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neta.base.errors import Refused
from neta.base.home import own_command
from neta.base.text import one_line
from neta.neo.config.model import vault_path

if TYPE_CHECKING:  # every request looks for the socket, and most find none
    from neta.neo.config.vault import Vault

PROTOCOL = 1
IDLE_HOURS = 8
ANSWER_SECONDS = 5
LOOK_SECONDS = 10  # between the holder's looks at the clock and at its socket
_LINE_LIMIT = 200_000
_PATH_LIMIT = 100  # of a socket


def held_key(provider: str) -> str | None:
    """A source for `Keys`."""
    key = (_request({"key": provider}) or {}).get("key")
    return key if isinstance(key, str) else None


def is_held() -> bool:
    return _request({}) is not None


def let_go() -> bool:
    """Whether there was a holder."""
    return _request({"end": True}) is not None


def hold(vault: "Vault", providers: Collection[str], idle_seconds: float = IDLE_HOURS * 3600) -> None:
    """It gives out the keys of these providers, and nothing else that the vault may keep."""
    import subprocess

    orders = {"master": vault.require_unlocked().hex(), "providers": list(providers), "idle_seconds": idle_seconds}
    let_go()
    done = subprocess.run(
        own_command(module="neta.neo.config.vault_holder"),
        input=json.dumps(orders),
        env={"NEO_VAULT_PATH": str(vault.path), "TMPDIR": os.environ.get("TMPDIR", "/tmp")},
        cwd="/",
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if done.returncode:
        cause = one_line(done.stderr.strip().rpartition("\n")[2])
        raise Refused(f"The vault cannot be held open: {cause}. Check that {vault.path.parent} can be written.")


def _address() -> Path:
    return Path(f"{vault_path()}.socket")


def _request(message: dict[str, object]) -> dict[str, Any] | None:
    """None if nobody holds the vault."""
    with suppress(OSError, ValueError):
        place = os.path.realpath(_address(), strict=True)
        if os.stat(place).st_uid != os.getuid():
            return None
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(place)
            connection.sendall(json.dumps({"protocol": PROTOCOL, **message}).encode() + b"\n")
            answer = dict(json.loads(connection.makefile("rb").readline(_LINE_LIMIT)))
        if "refused" in answer:
            raise Refused(str(answer["refused"]))
        return answer
    return None


class _Holder:
    def __init__(self, orders: dict[str, Any]) -> None:
        import tempfile

        from neta.neo.config.vault import Vault

        self._vault = Vault(bytes.fromhex(orders["master"]))
        self._providers, self._idle_seconds = orders["providers"], orders["idle_seconds"]
        self._until = time.time() + self._idle_seconds  # by the wall, so that a laptop's sleep counts
        self._place = address = _address()
        address.unlink(missing_ok=True)
        if len(os.fsencode(address)) > _PATH_LIMIT:
            self._place = Path(tempfile.mkdtemp(prefix="neo-")) / "socket"
            address.symlink_to(self._place)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self._place))
        self._listener.listen(128)
        self._identity = self._at_address()

    def serve(self) -> None:
        self._listener.settimeout(min(LOOK_SECONDS, self._idle_seconds))
        while self._is_wanted():
            with suppress(OSError, ValueError, TypeError), self._listener.accept()[0] as connection:
                connection.settimeout(1)
                message = dict(json.loads(connection.makefile("rb").readline(_LINE_LIMIT)))
                if self._is_wanted():
                    connection.sendall(json.dumps(self._answer(message)).encode() + b"\n")
        self._withdraw()

    def _is_wanted(self) -> bool:
        return time.time() < self._until and self._vault.unlocked and self._at_address() == self._identity

    def _answer(self, message: dict[str, Any]) -> dict[str, object]:
        if message.get("end"):
            self._withdraw()  # before the answer, after which another holder may take the address
        elif message.get("key") in self._providers:
            try:
                key = self._vault.key_for(message["key"])
            except Refused as error:
                return {"refused": str(error)} if self._vault.unlocked else {}  # it locks itself once it is replaced
            self._until = time.time() + self._idle_seconds if key else self._until
            return {"key": key}
        return {}

    def _at_address(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = _address().stat()
            return found.st_ino, found.st_ctime_ns
        return None

    def _withdraw(self) -> None:
        self._vault.lock()
        if self._at_address() == self._identity:
            _address().unlink()
        if self._place != _address() and self._place.exists():
            self._place.unlink()
            self._place.parent.rmdir()


def main() -> None:
    os.umask(0o077)
    holder = _Holder(json.load(sys.stdin))
    if os.fork():
        os._exit(0)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nowhere, descriptor)
    holder.serve()


if __name__ == "__main__":
    main()
