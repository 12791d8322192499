import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.rig import World
from fixtures.sandboxes import bubblewrap, landlock
from neta.confine.sandbox import Sandbox

WRITES = [
    "echo x > new",
    "echo x >> README.md",
    "rm README.md",
    "mv README.md ../moved",
    "mkdir build",
    "ln -s README.md link",
    "mkfifo pipe",
    "git branch side",
    "echo x > ../../tmp/link-in/new",
    f"{shlex.quote(sys.executable)} -c 'import os; os.truncate(\"README.md\", 0)'",
]


@pytest.fixture
def world():
    world = World(repo="work/it's a $repo\n--")
    yield world
    world.close()


def detected(world, **env):
    script = "from neta.confine.sandbox import detect; print(detect().kind)"
    return world.run(sys.executable, "-c", script, env=env).stdout.strip()


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request, world):
    return landlock() if request.param == "landlock" else bubblewrap(world)


def confined(world, sandbox, command, protected=None, writable=(), **options):
    return world.run(*sandbox.wrap(["sh", "-c", command], protected or [world.repo], writable), **options)


def test_nothing_in_a_protected_folder_can_be_changed(world, sandbox):
    (world.root / "tmp/link-in").symlink_to(world.repo)
    look = "ls -A; cat README.md; git for-each-ref"
    before = world.sh(look)
    assert [command for command in WRITES if confined(world, sandbox, command).returncode == 0] == []
    assert world.sh(look) == before


def test_everything_else_works_as_usual(world, sandbox):
    command = (
        'git status -s && cat && pwd && cd && mkdir -p a/b && echo "$GIVEN" > a/f && mv a/f a/b; echo e >&2; exit 7'
    )
    done = confined(world, sandbox, command, stdin="fed\n", env={"GIVEN": "kept"})
    assert (done.returncode, done.stdout, done.stderr) == (7, f"fed\n{world.repo}\n", "e\n")
    assert (world.home / "a/b/f").read_text() == "kept\n"


def test_the_command_gets_the_same_environment_and_signals(world, sandbox):
    def seen(*argv):
        env = {"PATH": world.env["PATH"], "TMPDIR": world.env["TMPDIR"], "PWD": str(world.repo)}
        return sorted(subprocess.check_output(sandbox.wrap(argv, [world.repo]), env=env, cwd=world.repo).split(b"\0"))

    assert [entry.partition(b"=")[0] for entry in seen("env", "-0")] == [b"", b"PATH", b"PWD", b"TMPDIR"]
    ignored = int(seen("grep", "SigIgn", "/proc/self/status")[0].split()[1], 16)
    assert not ignored & (1 << signal.SIGPIPE - 1)


def test_a_writable_folder_inside_stays_writable_and_one_outside_opens_nothing(world, sandbox):
    scratch = world.repo / "scratch"
    scratch.mkdir()
    writable = [scratch, world.root, world.repo, world.repo / "missing"]
    assert confined(world, sandbox, "touch scratch/ok && ! touch no", writable=writable).returncode == 0


def test_a_folder_given_by_a_link_is_protected(world, sandbox):
    (world.root / "tmp/alias").symlink_to(world.repo)
    assert confined(world, sandbox, "! touch no", [world.root / "tmp/alias"]).returncode == 0


def test_a_unix_socket_can_be_reached_even_inside_a_protected_folder(world, sandbox):
    path = str(world.home / "hub")
    script = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({path!r}); s.send(b'hi')"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        assert world.run(*sandbox.wrap([sys.executable, "-c", script], [world.home])).returncode == 0
        with server.accept()[0] as connection:
            assert connection.recv(2) == b"hi"


def test_temporary_files_work_and_last_when_the_repository_is_in_the_temporary_folder(world, sandbox):
    env = {"TMPDIR": str(world.root)}
    made = confined(world, sandbox, "mktemp", env=env).stdout.strip()
    assert confined(world, sandbox, f'echo x > "$TMPDIR/{os.path.basename(made)}"', env=env).returncode == 0
    assert Path(made).read_text() == "x\n"


def test_the_cache_folder_works_when_the_repository_is_under_home(world, sandbox):
    assert confined(world, sandbox, "mkdir -p ~/.cache/tool", env={"HOME": str(world.repo.parent)}).returncode == 0


def test_a_saved_command_line_covers_folders_that_appear_later(world, sandbox):
    script = world.root / "bin/prefix"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(sandbox.wrap(["sh", "-c"], [world.repo]))} "$1"\n')
    (world.root / "later").mkdir()
    assert world.run("sh", str(script), "touch ../../later/ok && ! touch no").returncode == 0


def test_nothing_runs_when_the_protected_folder_is_gone(world, sandbox):
    done = confined(world, sandbox, "echo ran", [world.root / "gone"])
    assert (done.returncode != 0, done.stdout) == (True, "")


def test_bubblewrap_is_preferred(world):
    bubblewrap(world)
    assert detected(world) == "bubblewrap"


@pytest.mark.parametrize("fake", ["exit 1", "exit 0", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'])
def test_a_bubblewrap_that_fails_or_confines_nothing_gives_way_to_landlock(world, fake):
    landlock()
    (world.root / "bin/bwrap").write_text(f"#!/bin/sh\n{fake}\n")
    (world.root / "bin/bwrap").chmod(0o755)
    assert detected(world) == "landlock"


def test_without_a_sandbox_the_command_is_unchanged(tmp_path):
    assert (Sandbox("none").enforced, Sandbox("none").wrap(["ls"], [tmp_path])) == (False, ["ls"])


def test_the_macos_profile_holds_no_path_and_ends_with_the_exception(tmp_path):
    repo = tmp_path.resolve() / 'odd") name'
    *head, profile, dashes, command = Sandbox("sandbox-exec", "/x").wrap(["ls"], [repo], [repo / "scratch"])
    assert head == ["/x", "-D", f"PATH0={repo}", "-D", f"PATH1={repo}/scratch", "-p"]
    assert profile.endswith('(deny file-write* (subpath (param "PATH0")))(allow file-write* (subpath (param "PATH1")))')
    assert (dashes, command) == ("--", "ls")
