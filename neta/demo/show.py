"""Sets the demo's scene, runs `neta run` in it, and shows what came of it."""

import json
import os
import shutil
import site
import subprocess
import tempfile
from pathlib import Path

from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.home import own_command
from neta.base.tiers import TIERS
from neta.demo.model import scripted_model
from neta.demo.script import CHECK, FILES, TASK

INTRODUCTION = f"""\
This is a demo. The model is SCRIPTED: its words were written in advance, and no account or network is used.
The rest is real: the hub, the Neo processes, the read-only rules, the checks and the commits, in a scratch repository.
Watch the leader fail to edit a file, and the host catch a worker's false claim of success.

The task: {TASK}
"""
# Nothing else of the user's environment comes along: no key, no proxy, no multiplexer.
_CARRIED = ("PATH", "LANG", "LC_ALL", "TERM", "PYTHONPATH", "LD_LIBRARY_PATH")


def run_demo() -> int:
    if not shutil.which("git"):
        raise Refused("The demo needs git. Install it, then run the demo again.")
    print(INTRODUCTION, flush=True)
    with tempfile.TemporaryDirectory(prefix="neta-demo-") as folder, scripted_model() as url:
        home, repository = Path(folder, "home"), Path(folder, "leap")
        _set_scene(home, repository, url)
        env = {name: os.environ[name] for name in _CARRIED if name in os.environ}
        env |= {
            "HOME": str(home),
            "TMPDIR": str(private_folder(Path(folder, "tmp"))),
            "PYTHONUSERBASE": site.getuserbase(),
        }

        def run(*argv: str) -> int:
            return subprocess.call(argv, cwd=repository, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)

        if run("sh", "-c", "git init -q && git add . && git commit -qm 'Add is_leap'"):
            raise Refused("git could not make the demo's repository. Its own words are above.")
        if code := run(*own_command("run", TASK, "--leader", "neo", "--verify", CHECK)):
            return code
        for line, argv in (
            ("git log --oneline", ["git", "--no-pager", "log", "--oneline"]),
            ("neta diff rw2", own_command("diff", "rw2")),
        ):
            print(f"\n$ {line}", flush=True)
            code |= run(*argv)
    print("\nThe scratch repository is gone again. To lead a real team, type `neta` in a repository of yours.")
    return code


def _set_scene(home: Path, repository: Path, url: str) -> None:
    for name, text in FILES.items():
        write_private(repository / name, text)
    write_private(home / ".gitconfig", "[user]\nname = neta demo\nemail = demo@example.invalid\n")
    write_private(
        home / ".neo/config.json", json.dumps({"provider": "custom-openai", "model": "scripted", "base_url": url})
    )
    settings = {"mux": {"mode": "none"}, "notifications": False, "tiers": {tier: {"backend": "neo"} for tier in TIERS}}
    write_private(home / ".neta/settings.json", json.dumps(settings))
