"""Runs one program and outlives every process that it starts. A script of its own: it imports nothing of neta.

usage: python -I -S keeper.py LABEL FD
       python -I -S keeper.py --fork FD

FD is a socket to the starter, which writes its orders on it and closes it to end the tree; a starter that dies closes
it too. The keeper answers `exit CODE` or `error TEXT`, then `gone` once the whole tree is.

With --fork, each message on FD carries stdin, stdout, stderr and such a socket, for a keeper that was forked ahead.
Starting Python afresh takes several times as long as a short command.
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

# Every process of a tree inherits this variable: a word, OWNER/RANDOM, for each tree that it is in.
MARK = "NETA_TREE"
# The hub has this variable, and so have its own helpers, such as git. No process of a tree does.
HUB_MARK = "NETA_HUB"
COPY = "bin/keeper.py"  # in a session's folder
FORK = "--fork"
# Names a file that is to bear the time at which the tree was gone, for when the hub is gone too.
END_STAMP = "NETA_END_STAMP"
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
    """(id, parent, session) of every living process."""
    found = []
    if not os.path.exists("/proc/self/stat"):
        import subprocess

        listing = subprocess.run(["/bin/ps", "-axo", "pid=,ppid=,stat=,comm="], capture_output=True).stdout
        for row in (line.split(None, 3) for line in listing.splitlines()):
            try:
                if row[2][:1] != b"Z":
                    found.append((int(row[0]), int(row[1]), os.getsid(int(row[0]))))
            except OSError:  # it has gone, as `ps` itself has
                continue
        return found
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                _, parent, _, session = file.read().rpartition(b")")[2].split()[:4]
        except (OSError, ValueError):
            continue
        found.append((int(name), int(parent), int(session)))
    return found


def spawn(argv: list[str], env: dict[str, str]) -> int:
    """In a session of its own."""
    os.environ["PATH"] = env.get("PATH", os.defpath)  # where posix_spawnp looks
    try:
        return os.posix_spawnp(argv[0], argv, env, setsid=True, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except NotImplementedError:  # a Python built for an older libc, which must pay for a slow import
        import subprocess

        process = subprocess.Popen(argv, env=env, start_new_session=True)
        process.returncode = 0  # or it would collect the exit, which is the keeper's to report
        return process.pid


class Keeper:
    def __init__(self, control: int, adopts: bool = False) -> None:
        self.control = control
        self.adopts = adopts or adopt_orphans()
        self.child = 0
        self.child_ended = False
        self.told_to_end = False
        self.sessions: set[int] = set()  # without adoption, an orphan is known by its session
        self.wakeups, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def start(self, argv: list[str], env: dict[str, str], directory: str, converses: bool) -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        if not converses:
            os.dup2(nothing, 0)
            os.dup2(1, 2)
        os.chdir(directory)
        self.child = spawn(argv, env)
        self.sessions.add(self.child)
        os.chdir("/")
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
        found = {os.getpid()} | {pid for pid, _, session in table if not self.adopts and session in self.sessions}
        while more := {pid for pid, parent, _ in table if parent in found} - found:
            found |= more
        found.remove(os.getpid())
        self.sessions = {session for pid, _, session in table if pid in found} - {os.getsid(0)}
        return found

    def keep(self, lingers: bool) -> None:
        while self.reap() and not ((self.child_ended and not lingers) or self.told_to_end):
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

    def obey(self) -> bool:
        """Whether nothing is left."""
        try:
            with open(self.control, "rb", closefd=False) as orders:
                argv, env, directory, grace, converses, lingers = marshal.load(orders)
        except (EOFError, OSError):
            return True
        # Only now, so that one which was started ahead dies of a signal, and is not taken for a sound one.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "told_to_end", True))
        stamp = env.pop(END_STAMP, None)
        try:
            self.start(argv, env, directory, converses)
        except (OSError, ValueError) as error:
            name = getattr(error, "filename", None) or argv[0]
            self.tell(f"error {name!r}: {getattr(error, 'strerror', None) or error}")
            return True
        self.keep(lingers)
        if (gone := self.end(grace)) and stamp:
            try:
                os.close(os.open(stamp, os.O_WRONLY | os.O_CREAT, 0o600))
                os.utime(stamp, (time.time(),) * 2)
            except OSError:
                return gone  # without it, later changes are only less sure
        return gone


def fork_on_request(descriptor: int) -> tuple[int, bool]:
    """Returns only in a forked keeper, with its socket and whether it adopts."""
    import _socket

    try:  # a rehearsal, so that what these two import is imported once for all the forks
        adopt_orphans()
        spawn(["/"], {})
    except OSError:
        pass  # a folder cannot be run
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = _socket.socket(fileno=descriptor)
    while True:
        taken, tell_taken = os.pipe()
        if os.fork() == 0:
            break
        os.close(tell_taken)
        if not os.read(taken, 1):
            os._exit(0)
        os.close(taken)
    adopts = adopt_orphans()  # while nobody waits for it
    if not (attached := requests.recvmsg(1, _socket.CMSG_SPACE(16))[1]):
        os._exit(0)
    requests.send(b".")
    requests.close()
    os.write(tell_taken, b".")
    *streams, control = memoryview(attached[0][2]).cast("i")
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    for spent in (*streams, taken, tell_taken):
        os.close(spent)
    return control, adopts


def main() -> None:
    forked = sys.argv[1] == FORK
    given, adopts = fork_on_request(int(sys.argv[2])) if forked else (int(sys.argv[2]), False)
    control = os.dup(given)  # a low number, for select, and not inherited
    os.close(given)
    keeper = Keeper(control, adopts)
    if keeper.obey():
        keeper.tell("gone")
    if forked:
        os.close(control)  # its starter need not wait for the exit, which is slow, as another collects it
    os._exit(0)


if __name__ == "__main__":
    main()
