"""Runs one program and outlives every process that it starts. A script of its own: it imports nothing of neta.

usage: python -I -S keeper.py LABEL FD

FD is a socket to the hub. The hub writes (argv, directory, grace) on it, and closes it to end the tree; a hub that
dies closes it too. The keeper answers `exit CODE` or `error TEXT`, and exits once the whole tree is gone.
"""

import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same, less the enums, whose import would double our start-up time

PR_SET_CHILD_SUBREAPER = 36
TERM_SECONDS = 2.0
KILL_SECONDS = 10.0


def adopt_orphans() -> bool:
    """Make this process the parent of every descendant whose own parent dies."""
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def processes() -> list[tuple[int, int, int]]:
    """(id, parent, group) of every living process."""
    if not os.path.exists("/proc/self/stat"):
        import subprocess

        listing = subprocess.run(["/bin/ps", "-axo", "pid=,ppid=,pgid=,stat=,comm="], capture_output=True).stdout
        rows = [line.split(None, 4) for line in listing.splitlines()]
        return [(int(r[0]), int(r[1]), int(r[2])) for r in rows if r[3][:1] != b"Z" and r[4:] != [b"/bin/ps"]]
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                _, parent, group = file.read().rpartition(b")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        found.append((int(name), int(parent), int(group)))
    return found


def spawn(argv: list[str]) -> int:
    """In a session of its own. Not by posix_spawn, which cannot do that in Pythons built for an older libc."""
    failures, tell_failure = os.pipe()  # closed by a successful exec
    pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execvp(argv[0], argv)
        except (OSError, ValueError) as error:
            os.write(tell_failure, str(getattr(error, "strerror", None) or error).encode())
        finally:
            os._exit(127)
    os.close(tell_failure)
    with open(failures, "rb") as pipe:
        if failure := pipe.read():
            os.waitpid(pid, 0)
            raise OSError(0, failure.decode())
    return pid


class Keeper:
    def __init__(self, control: int) -> None:
        self.control = control
        self.adopts = adopt_orphans()
        self.child = 0
        self.child_ended = False
        self.told_to_end = False
        self.groups: set[int] = set()  # without adoption, an orphan is known by its process group
        self.wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "told_to_end", True))

    def start(self, argv: list[str], directory: str) -> None:
        os.chdir(directory)
        self.child = spawn(argv)
        self.groups.add(self.child)
        os.chdir("/")
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)

    def tell(self, line: str) -> None:
        try:
            os.write(self.control, line.encode("utf-8", "replace") + b"\n")
        except OSError:
            self.told_to_end = True

    def reap(self) -> bool:
        """Collect the dead, and say whether anything of the tree is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return not self.adopts and bool(self.tree())
            if pid == 0:
                return True
            if pid == self.child:
                self.child_ended = True
                self.tell(f"exit {os.waitstatus_to_exitcode(status)}")

    def tree(self) -> set[int]:
        table = processes()
        found = {os.getpid()} | {pid for pid, _, group in table if not self.adopts and group in self.groups}
        while more := {pid for pid, parent, _ in table if parent in found} - found:
            found |= more
        found.remove(os.getpid())
        self.groups = {group for pid, _, group in table if pid in found} - {os.getpgrp()}
        return found

    def keep(self) -> None:
        while self.reap() and not (self.child_ended or self.told_to_end):
            ready = select.select([self.control, self.wakeups], [], [])[0]
            if self.control in ready:
                return
            os.read(self.wakeups, 4096)

    def outlast(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.reap():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            if select.select([self.wakeups], [], [], min(left, 0.1))[0]:
                os.read(self.wakeups, 4096)
        return True

    def signal_tree(self, *numbers: int) -> None:
        for pid in self.tree():
            for number in numbers:
                try:
                    os.kill(pid, number)
                except OSError:
                    break

    def end(self, grace: float) -> bool:
        """Gently first, so that transcripts are whole and git leaves no lock."""
        if not self.adopts:
            self.tree()
        if self.outlast(grace):
            return True
        self.signal_tree(signal.SIGTERM, signal.SIGCONT)
        if self.outlast(TERM_SECONDS):
            return True
        deadline = time.monotonic() + KILL_SECONDS
        while time.monotonic() < deadline:
            self.signal_tree(signal.SIGKILL)
            if self.outlast(0.05):
                return True
        return False


def main() -> int:
    control = os.dup(int(sys.argv[2]))  # a low number, for select, and not inherited
    os.close(int(sys.argv[2]))
    keeper = Keeper(control)
    try:
        with open(control, "rb", closefd=False) as orders:
            argv, directory, grace = marshal.load(orders)
    except (EOFError, OSError):
        return 0
    try:
        keeper.start(argv, directory)
    except (OSError, ValueError) as error:
        name = getattr(error, "filename", None) or argv[0]
        keeper.tell(f"error {name!r}: {getattr(error, 'strerror', None) or error}")
        return 0
    keeper.keep()
    return 0 if keeper.end(grace) else 1


if __name__ == "__main__":
    os._exit(main())
