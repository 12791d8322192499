"""`neta places`: its findings, its cures, and the installation."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from fixtures.far.apart import write_script
from fixtures.far.places import ssh_place
from fixtures.panes import without_vendors
from fixtures.rig import HERE, until
from neta import __version__
from neta.places.wheel import pack

pytestmark = pytest.mark.slow
SECONDS = 200


def examine(world, *arguments, code=1):
    """{place: {subject: "verdict: detail"}}"""
    done = world.run("neta", "places", *arguments, "--json", seconds=SECONDS)
    assert done.returncode == code, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert found["ok"] == (code == 0)
    return {
        place["name"]: {check["subject"]: f"{check['verdict']}: {check['detail']}" for check in place["checks"]}
        for place in found["places"]
    }


def elsewhere(world, name, path):
    """A place on this machine with a home and a PATH of its own."""
    (home := world.root / name).mkdir()
    world.settings.setdefault("places", {})[name] = {"command": ["env", "-i", f"HOME={home}", f"PATH={path}"]}
    world.save_settings()
    return home


def test_without_places_it_says_how_to_add_one_and_a_wrong_name_is_refused(world):
    assert examine(world, code=0) == {} and '"ssh": "HOST"' in world.sh("neta places")
    world.settings["places"] = {"big": {"container": "image", "engine": "podman"}, "own": {"ssh": "a", "program": "/b"}}
    world.save_settings()
    for arguments, cure in {
        "bug": "Did you mean 'big'?",
        "--install": "neta places NAME --install",
        "big --install": "`podman build -f Containerfile -t image .`",
        "own --install": "Correct places.own.program",
    }.items():
        done = world.run("neta", "places", *arguments.split())
        assert done.returncode == 1 and cure in done.stderr and "Installing" not in done.stderr


def test_each_place_is_reported_by_itself_and_what_it_prints_cannot_drive_the_terminal(world):
    without_vendors(world)
    elsewhere(world, "good", world.env["PATH"])
    elsewhere(world, "bare", "/usr/bin:/bin")
    older = "import neta; neta.__version__ = '0.0.1'; from neta.entry import main; main()"
    write_script(world.root / "older/neta", f'exec {sys.executable} -c "{older}" "$@"')
    elsewhere(world, "old", f"{world.root / 'older'}:/usr/bin:/bin")
    world.settings["places"]["rude"] = {"command": ["sh", "-c", r"printf '\033[2Jgo away' >&2; exit 3"]}
    world.settings["places"]["mute"] = {"command": ["sh", "-c", "exec sleep 600"], "startSeconds": 0.5}
    world.settings["places"]["good"]["env"] = ["NOT_SET"]
    world.save_settings()

    done = world.run("neta", "places", seconds=SECONDS)
    said = {part.split()[0]: part for part in done.stdout.split("\n\n")}
    assert done.returncode == 1 and done.stdout.endswith("4 faults to mend.\n") and "\x1b" not in done.stdout
    for subject in ("link", "neta", "storage", "git", "sandbox", "scripted"):
        assert f"✓ {subject} " in said["good"]
    assert "places.good.env names NOT_SET" in said["good"]
    assert "`neta places bare --install`" in said["bare"]
    assert "has neta 0.0.1" in said["old"] and "`neta places old --install`" in said["old"]
    assert "code 3. It said: go away" in said["rude"] and "startSeconds" in said["mute"]
    assert not world.running("sleep 600")


def test_agents_are_checked_there_with_the_variables_that_a_worker_gets(world):
    there = world.root / "there"
    write_script(there / "claude", """echo '9.9.9 {"loggedIn": 0}'; test -n "$KEY" """)
    write_script(there / "node", "echo v24.0.0")
    write_script(there / "npx", "")
    with ssh_place(world, path=f"{there}:{Path(sys.executable).parent}:/usr/bin:/bin") as place:
        world.settings["tiers"]["expert"] = {"backend": "codex", "place": "far"}
        place.set(backends=["claude"])
        found = examine(world)["far"]
        assert found["claude"].startswith("fault: Claude Code 9.9.9 is not logged in. Log in with `ssh -F ")
        assert found["claude"].endswith("claude auth login") and "scripted" not in found
        assert found["codex"].startswith("fault: Codex is not installed. Run: npm install")
        assert found["agents"].startswith("fault: No agent is ready")

        world.env["KEY"] = "dummy"
        del world.settings["tiers"]["expert"]
        place.set(env=["KEY"])
        assert "; logged in;" in examine(world, "far", code=0)["far"]["claude"]


def test_work_that_has_not_come_home_is_named_and_kept(world):
    with ssh_place(world) as place:
        place.set(backends=["scripted"])
        world.script("rw1", ["sh", "echo precious > file"], ["gate", "never"])
        world.lead().delegate({"writer": True, "place": "far"})
        world.saw("at:never", seconds=80)
        place.server.link.cut()
        until(place.is_empty, "the far side's end")
        said = examine(world, code=0)["far"]["work"]
        assert said.startswith("warning: ") and Path(said.split()[1], "file").read_text() == "precious\n"


@pytest.mark.parametrize(
    ("kind", "wrong", "cure"),
    [
        ("container", {"container": "localhost/absent", "containerArgs": ["--pull=never"]}, "Correct the image's name"),
        ("container", {"program": "/opt/neta"}, "build -f Containerfile -t localhost/worker:test ."),
        ("slurm", {"slurm": ["--partition=absent"]}, "correct places.far.slurm"),
        ("slurm", {"slurm": ["--partition=closed"], "startSeconds": 10}, "Its job stayed in the queue"),
    ],
)
def test_a_place_that_does_not_answer_is_given_its_cure_and_keeps_nothing(world, place, wrong, cure):
    place.set(**wrong)
    assert cure in examine(world)["far"]["link"]
    until(place.is_empty, "nothing left there")


def contents(wheel):
    with zipfile.ZipFile(wheel) as packed:
        names = [name for name in packed.namelist() if name.startswith("neta/") or name.endswith("entry_points.txt")]
        return {name: hashlib.sha256(packed.read(name)).hexdigest() for name in names}


def test_the_wheel_has_what_a_built_one_has(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=HERE.parent, check=True)
    assert contents(io.BytesIO(pack())) == contents(next(tmp_path.glob("*.whl")))


def borrowed_dependencies(world):
    """A folder for PYTHONPATH with all that this installation has but neta, since tests have no index."""
    (folder := world.root / "dependencies").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("neta", "_neta", "pip", "setuptools")):
            (folder / entry.name).symlink_to(entry)
    return folder


@pytest.mark.timeout(600)
def test_install_puts_this_neta_where_links_find_it_and_that_one_can_install_itself(world):
    write_script(world.root / "there/python3", f'exec {Path(sys.executable).resolve()} "$@"')
    write_script(world.root / "there/neta", "echo 'Error: No such command' >&2; exit 2")
    path = f"{world.root / 'there'}:/usr/bin:/bin"
    offline = f"PIP_NO_INDEX=1 PYTHONPATH={borrowed_dependencies(world)}"
    with ssh_place(world, path=f"{path} {offline}") as place:
        place.set(backends=["scripted"])
        assert "`neta places far --install`" in examine(world)["far"]["link"]
        assert examine(world, "far", "--install", code=0)["far"]["neta"].startswith(f"ok: {__version__}")
        leader = world.lead()
        assert "ro1 finished" in leader.wait(*leader.delegate({"place": "far"}).ids, seconds=80).text

    # From an ordinary installation, the same wheel comes.
    python = (place.server.home / f".neta/far/.installed/{__version__}/neta").resolve().with_name("python")
    packing = "import sys, neta.places.wheel as w; assert sys.prefix in w.__file__; sys.stdout.buffer.write(w.pack())"
    env = {"PYTHONPATH": str(world.root / "dependencies")}
    again = subprocess.run([python, "-c", packing], cwd="/", env=env, stdout=subprocess.PIPE, check=True).stdout
    assert contents(io.BytesIO(again)) == contents(io.BytesIO(pack()))


@pytest.mark.parametrize(
    ("python", "cure"),
    [
        ("exit 1", "needs Python 3.11 or newer"),
        ('[ "$1" = -c ]', "install python3-venv"),
        ('[ "$1" = -c ] || { mkdir bin && ln -s /bin/false bin/python; }', "pip must be able to fetch"),
    ],
)
def test_a_failed_install_names_its_cure_and_leaves_the_earlier_one(world, python, cure):
    there = write_script(world.root / "there/python3", python).parent
    for name in ("sh", "mkdir", "mktemp", "cat", "rm", "ln"):
        (there / name).symlink_to(shutil.which(name))
    folder = elsewhere(world, "far", there) / f".neta/far/.installed/{__version__}"
    write_script(folder / "neta", "")
    done = world.run("neta", "places", "far", "--install")
    assert done.returncode == 1 and cure in done.stderr
    assert [entry.name for entry in folder.iterdir()] == ["neta"]
