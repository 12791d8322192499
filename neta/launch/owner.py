"""Owns a session: holds its directory and its socket, and runs its hub. It imports little, so it starts at once."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.home import neta_home
from neta.confine.ancestry import LEADER, keeper_above
from neta.hub.arguments import HubArguments
from neta.launch.hub_process import start_hub
from neta.store import registry

SOCKET_PATH_LIMIT = 100
QUICK_RESTARTS_A_MINUTE = 10
PAUSE_SECONDS = 3
START_TRIES = 10  # in a row, before the session is left without a hub


def refuse_workers(what: str) -> None:
    """For what a command does by itself, where no hub checks who is asking."""
    above = keeper_above(os.getpid(), neta_home() / "sessions")
    if worker := os.environ.get("NETA_WORKER_ID") or (above and above[1] != LEADER and above[1]):
        raise Refused(f"You are the worker {worker}, and only the user can {what}. Ask with `neta blocked`.")


class Owner:
    """The socket stays open here while a crashed hub is restarted, so callers wait instead of failing."""

    def __init__(
        self,
        directory: Path,
        resume: str | None = None,
        mux: tuple[str, str | None] | None = None,
        bare: bool = False,
        confines: bool = True,
        holds: bool = False,
        new_id: str = "",
        settings: str = "",
    ) -> None:
        """With `settings`, as JSON, the hub reads no settings file."""
        refuse_workers("lead a session")
        self.id = resume or new_id or os.urandom(6).hex()
        self.directory, self._mux = directory, mux or (None, None)
        self._lock = registry.lock_directory(directory)
        self.folder = private_folder(registry.session_folder(self.id))
        self.keep = resume is not None  # a new session that never came to be led is not worth listing
        self.failure = ""  # why the hub could not be restarted
        self._listener, self.socket = _listen(self.folder)
        self._leader: int | None = None
        self._turn = threading.Lock()
        self._bare, self._confines, self._closing = bare, confines, False
        self._holds = holds
        self._settings = settings  # as the first hub read them; kept in memory, since they may hold keys
        self._supervisor: threading.Thread | None = None
        self._hub = self._start_hub(restarted=bool(settings))

    def __enter__(self) -> "Owner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_hub(self, restarted: bool) -> subprocess.Popen[bytes]:
        listener, mux = self._listener.fileno(), self._mux[0]
        given = HubArguments(
            self.id, str(self.directory), self.socket, listener, self._lock, restarted, self._bare, mux, self._confines
        )
        given = replace(given, holds=self._holds)
        with open(self._open_log(), "wb") as log:
            hub = start_hub(given, log.fileno())
        if restarted:
            _tell(hub, self._settings)
        if not self._closing:
            registry.publish(registry.Live(self.id, str(self.directory), self.socket, hub.pid, *self._mux))
        return hub

    def _open_log(self) -> int:
        return os.open(self.folder / "hub.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def await_hub(self) -> list[str]:
        """Returns the hub's warnings."""
        if self._hub.stderr:  # what it said before it was given its log
            with self._hub.stderr as early, open(self._open_log(), "wb") as log:
                log.write(early.read())
        assert self._hub.stdout
        line = self._hub.stdout.readline()
        self._hub.stdout.close()
        answer = json.loads(line) if line else {"error": f"The hub did not start. See {self.folder / 'hub.log'}."}
        self.keep |= not line
        if "error" in answer:
            raise Refused(answer["error"])
        self._settings = answer["settings"]
        return list(answer["warnings"])

    @property
    def ended(self) -> bool:
        """Whether the hub has gone for good."""
        return self._hub.poll() == 0 or (self._supervisor is not None and not self._supervisor.is_alive())

    def await_end(self) -> None:
        assert self._supervisor
        self._supervisor.join()

    def name_leader(self, pid: int) -> None:
        with self._turn:
            self._leader = pid
            self._tell_leader()

    def _tell_leader(self) -> None:
        if self._leader:
            _tell(self._hub, str(self._leader))

    def restart_on_crash(self) -> None:
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()

    def _supervise(self) -> None:
        crashes: list[float] = []
        failed_starts = 0
        while self._hub.wait() != 0:
            crashes = [*(moment for moment in crashes if moment > time.monotonic() - 60), time.monotonic()]
            if failed_starts >= START_TRIES:
                break
            time.sleep(0 if len(crashes) <= QUICK_RESTARTS_A_MINUTE else PAUSE_SECONDS)
            try:
                with self._turn:
                    if self._closing:
                        break
                    self._end_hub()
                    self._hub = self._start_hub(restarted=True)
                    self._tell_leader()
                self.await_hub()
                self.failure, failed_starts = "", 0
            except (Refused, OSError) as error:
                self.failure, failed_starts = str(error), failed_starts + 1
                time.sleep(1)
        self._listener.close()

    def _end_hub(self) -> None:
        if self._hub.stdin:
            self._hub.stdin.close()

    def _settle(self) -> None:
        """After a crash, one more hub ends what is left and records the writer's changes, while the lock is ours."""
        self._listener, _ = _bind(Path(self.socket).parent)
        with self._listener:
            self._start_hub(restarted=True).communicate()

    def close(self) -> int:
        """End the session, and return the hub's exit code."""
        with self._turn:
            first, self._closing = not self._closing, True
            self._end_hub()
        if first and not self.keep:
            self._hub.kill()
        code = self._hub.wait()
        if first:
            if self._supervisor:
                self._supervisor.join()
            self._listener.close()
            with suppress(OSError):
                registry.withdraw(self.directory)
                if code != 0 and self._settings and self.keep:
                    self._settle()
            Path(self.socket).unlink(missing_ok=True)
            if Path(self.socket).parent != self.folder:
                shutil.rmtree(Path(self.socket).parent, ignore_errors=True)
            if not self.keep:
                shutil.rmtree(self.folder, ignore_errors=True)
            os.close(self._lock)
        return code


def _tell(hub: subprocess.Popen[bytes], line: str) -> None:
    with suppress(OSError, ValueError):  # it has gone, which its supervisor will notice
        if hub.stdin:
            hub.stdin.write(line.encode() + b"\n")


def _listen(folder: Path) -> tuple[socket.socket, str]:
    """In the session's own folder, unless that path is too long for a socket or its disk cannot hold one."""
    with suppress(OSError):
        return _bind(folder)
    import tempfile

    base = tempfile.gettempdir()
    return _bind(Path(tempfile.mkdtemp(prefix="neta-", dir=base if len(os.fsencode(base)) < 70 else "/tmp")))


def _bind(folder: Path) -> tuple[socket.socket, str]:
    path = folder / "hub.sock"
    if len(os.fsencode(path)) > SOCKET_PATH_LIMIT:
        raise OSError(f"{path} is too long for a socket")
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(512)
    path.chmod(0o600)
    return listener, str(path)
